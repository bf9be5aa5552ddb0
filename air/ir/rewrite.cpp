#include "air/ir/rewrite.h"

#include <algorithm>
#include <map>

#include "air/base/lists.h"

namespace air {
namespace {

constexpr std::string_view FUSION_KEY = "airc_fusion";

FUSION_SCOPE Fusion_scope(GLOB_SCOPE& glob) {
  const char* name = glob.Entry_sym().Attr(FUSION_KEY);
  if (name == nullptr) return FUSION_SCOPE::MODEL;
  return std::string_view(name) == "module" ? FUSION_SCOPE::MODULE : FUSION_SCOPE::OPERATION;
}

bool Names_no_dim(NODE_PTR node) {
  const auto is_static = [](EXPR expr) { return expr.Dims().empty(); };
  return std::ranges::all_of(node.Shape(), is_static) && std::ranges::all_of(node.All_exprs(), is_static);
}

}  // namespace

void Limit_fusion(GLOB_SCOPE& glob, FUSION_SCOPE scope) {
  if (scope == FUSION_SCOPE::MODEL) return glob.Entry_sym().Erase_attr(FUSION_KEY);
  glob.Entry_sym().Set_attr(FUSION_KEY, scope == FUSION_SCOPE::MODULE ? "module" : "operation");
}

MATCH::MATCH(const FUNC_SCOPE& old) : _scope(Fusion_scope(old.Glob())), _is_live(old.Live_nodes()) {
  ID_MAP<NODE_ID, NODE_ID> last_user;
  for (const NODE_PTR node : old.Nodes()) {
    if (!_is_live[node.Id()]) continue;
    for (const NODE_PTR input : node.Inputs()) {
      if (last_user[input.Id()] == node.Id()) continue;
      last_user[input.Id()] = node.Id();
      if (_users[input.Id()]++ == 0) _first_user[input.Id()] = node.Id();
    }
  }
}

bool MATCH::May_absorb(NODE_PTR old) const {
  if (_scope == FUSION_SCOPE::MODEL || old == _node) return true;
  return _scope == FUSION_SCOPE::MODULE && old.Tags() == _node.Tags();
}

NODES MATCH::Images(NODES old) const {
  for (NODE_PTR& node : old) node = Image(node);
  return old;
}

REWRITER::REWRITER(const FUNC_SCOPE& old) : _old(&old), _target(Empty_like(old)), _match(old) {}

FUNC_SCOPE REWRITER::Run(BUILDER& build, const RULE& rule) {
  for (const NODE_PTR node : _old->Nodes()) {
    if (!_match._is_live[node.Id()]) continue;
    _match._node = node;
    build.Bind(node);
    std::optional<NODE_PTR> image = rule(_match);
    if (!image) {
      image = build.Copy(node, _match.Images(node.Operands()), [&](NODE_ID var) { return _match._image[var].Var(); });
    }
    _match._image[node.Id()] = *image;
    _made[node.Id()] = build.Touched();
  }
  Pass_on_origins();
  return Compact(std::move(_target));
}

void REWRITER::Pass_on_origins() {
  GLOB_SCOPE& glob = _target.Glob();
  ATTR_TAB& tab = _target.Attr_tab();
  const auto is_live = _target.Live_nodes();
  const auto was_constant = Constant_nodes(*_old);
  const auto is_constant = Constant_nodes(_target);
  ID_MAP<NODE_ID, ATTR_ID> inherited;
  std::map<REMOVAL, std::vector<ORIGIN_ID>> removed;

  for (const NODE_PTR node : _old->Nodes()) {
    const NODE_ID id = node.Id();
    if (!node.Meta().Has(PROP_ATTR)) continue;
    const auto all_attrs = [&] { return Merge_attrs(glob, tab, inherited[id], node.Attrs()); };
    const NODE_PTR image = _match.Image(node);
    const NODE_ID user = _match._first_user[id];
    const auto remove = [&](REMOVAL reason) {
      const ATTR_ID attrs = all_attrs();
      const STR_ID key = glob.Strings().Intern(NODE_PTR::ORIGIN_KEY);
      if (const STR_ID origin = tab.Find(attrs, key)) removed[reason].push_back(Read_origin(glob.Strings()[origin]));
      // Its other attributes stay with its value, or else with what used it.
      const ATTR_LIST rest(tab, tab.Without(attrs, key));
      if (image && is_live[image.Id()]) {
        image.Set_attr_id(Merge_attrs(glob, tab, image.Attr_id(), rest));
      } else if (user) {
        inherited[user] = Merge_attrs(glob, tab, inherited[user], rest);
      }
    };
    // The heir is the last thing built that still does the node's work; weights prepared for it do not count.
    const NODES& made = _made[id];
    const auto heir = std::find_if(made.rbegin(), made.rend(), [&](NODE_PTR candidate) {
      return is_live[candidate.Id()] && (was_constant[id] || !is_constant[candidate.Id()]);
    });
    // A write that nothing reads is live, until a pass finds that it has no effect.
    if (!_match._is_live[id] || (heir == made.rend() && !user && !is_live[image.Id()])) {
      remove(REMOVAL::DEAD);
    } else if (heir != made.rend()) {
      heir->Set_attr_id(Merge_attrs(glob, tab, heir->Attr_id(), {tab, inherited[id]}));
    } else if (was_constant[id] || is_constant[image.Id()]) {
      remove(REMOVAL::FOLDED);
    } else if (is_live[image.Id()]) {
      remove(REMOVAL::IDENTITY);
    } else {
      inherited[user] = Merge_attrs(glob, tab, inherited[user], {tab, all_attrs()});
    }
  }
  for (const auto& [reason, origins] : removed) Record_removals(_target, origins, reason);
}

void Record_removals(const FUNC_SCOPE& func, std::span<const ORIGIN_ID> origins, REMOVAL reason) {
  SOURCE_TAB& sources = func.Glob().Sources();
  const auto is_live = func.Live_nodes();
  const NODES kept = Filtered(func.Nodes(), [&](NODE_PTR node) { return is_live[node.Id()]; });
  const std::vector<SOURCE_ID> named = sources.Flatten(Mapped(kept, &NODE_PTR::Origin));
  for (const SOURCE_ID source : sources.Flatten(origins)) {
    if (sources.Removal(source) != REMOVAL::NONE || std::binary_search(named.begin(), named.end(), source)) continue;
    sources.Record_removal(source, reason);
  }
}

bool Is_static(const FUNC_SCOPE& func) { return std::ranges::all_of(func.Nodes(), Names_no_dim); }

ID_MAP<NODE_ID, bool> Constant_nodes(const FUNC_SCOPE& func) {
  ID_MAP<NODE_ID, bool> is_constant;
  for (const NODE_PTR node : func.Nodes()) {
    bool holds = node.Meta().Has(PROP_EXPR) && node.Type().Is(TYPE_KIND::TENSOR);
    for (size_t i = 0; holds && i < node.Operand_count(); ++i) holds = is_constant[node.Operand(i).Id()];
    is_constant[node.Id()] = holds && (!node.Meta().Has(PROP_BODY) || Is_static(node.Func()));
  }
  return is_constant;
}

}  // namespace air
