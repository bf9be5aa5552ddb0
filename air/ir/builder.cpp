#include "air/ir/builder.h"

#include <algorithm>
#include <bit>
#include <set>

#include "air/base/lists.h"
#include "air/ir/rewrite.h"

namespace air {
namespace {

ATTR_ID Copy_attrs(ATTR_TAB& tab, ATTR_LIST attrs) {
  ATTR_ITER first = attrs.begin();
  if (first == attrs.end()) return {};
  // Most nodes have only their origin.
  if (const ATTR_PTR only = *first; ++first == attrs.end()) return tab.Prepend({}, only.Key_id(), only.Val_id());
  ATTR_ID list;
  for (const ATTR_PTR attr : attrs.Oldest_first()) list = tab.Prepend(list, attr.Key_id(), attr.Val_id());
  return list;
}

bool Is_from_constants(NODE_PTR root) {
  std::set<NODE_ID> seen;
  for (NODES pending = {root}; !pending.empty();) {
    const NODE_PTR node = pending.back();
    pending.pop_back();
    if (!seen.insert(node.Id()).second) continue;
    if (!node.Meta().Has(PROP_EXPR) || (node.Meta().Has(PROP_BODY) && !Is_static(node.Func()))) return false;
    for (const NODE_PTR operand : node.Operands()) pending.push_back(operand);
  }
  return true;
}

}  // namespace

FIELDS& FIELDS::Int(int64_t value) {
  _words.push_back(value);
  return *this;
}

FIELDS& FIELDS::Real(double value) { return Int(std::bit_cast<int64_t>(value)); }

ATTR_ID Merge_attrs(GLOB_SCOPE& glob, ATTR_TAB& tab, ATTR_ID list, ATTR_LIST attrs) {
  if (!list) return Copy_attrs(tab, attrs);
  for (const ATTR_PTR attr : attrs.Oldest_first()) {
    const STR_ID own = tab.Find(list, attr.Key_id());
    if (own && own != attr.Val_id() && attr.Val().Type() == ORIGIN_TYPE && glob.Strings()[own].Type() == ORIGIN_TYPE) {
      const ORIGIN_ID both = glob.Sources().Union(Read_origin(glob.Strings()[own]), Read_origin(attr.Val()));
      list = tab.With(list, attr.Key_id(), Intern_origin(glob.Strings(), both));
    } else {
      list = tab.With_also(list, attr.Key_id(), attr.Val_id());
    }
  }
  return list;
}

void BUILDER::Bind(ORIGIN_ID origin) {
  STR_TAB& strings = Glob().Strings();
  _attrs = _func->Attr_tab().With({}, strings.Intern(NODE_PTR::ORIGIN_KEY), Intern_origin(strings, origin));
  _first_new = _func->Size();
  _merged.clear();
}

void BUILDER::Bind(NODE_PTR replaced) {
  _attrs = Copy_attrs(_func->Attr_tab(), replaced.Attrs());
  _first_new = _func->Size();
  _merged.clear();
}

void BUILDER::Bind_attr(std::string_view key, std::string_view value) {
  const STR_ID key_id = Glob().Strings().Intern(key);
  _attrs = _func->Attr_tab().With_also(_attrs, key_id, Glob().Strings().Intern(value));
}

NODES BUILDER::Touched() const {
  NODES touched = _merged;
  for (size_t i = _first_new; i < _func->Size(); ++i) {
    if (_func->Node(NODE_ID(i)).Meta().Has(PROP_ATTR)) touched.push_back(_func->Node(NODE_ID(i)));
  }
  return touched;
}

NODE_PTR BUILDER::Make(OPCODE opcode, TYPE_PTR type, const NODES& operands, const FIELDS& fields) {
  const META_INFO& meta = Meta_info(opcode);
  const auto fresh = static_cast<uint32_t>(_func->Size());
  uint32_t id = fresh;
  if (meta.Has(PROP_EXPR)) {
    constexpr uint64_t MIX = 0x9e3779b97f4a7c15;
    uint64_t seed = uint64_t{type.Id().Value()} << 16U | static_cast<uint64_t>(opcode);
    for (const NODE_PTR operand : operands) seed = seed * MIX + operand.Id().Value();
    id = _index.Find_or_add(Hash_bytes(std::as_bytes(fields.Words()), seed), fresh, [&](uint32_t other) {
      if (other == fresh) return false;  // Left by a node that could not be made.
      const NODE_PTR known = _func->Node(NODE_ID(other));
      if (!known.Is(opcode) || known.Type() != type || !std::ranges::equal(known.Fields(), fields.Words()) ||
          known.Operands() != operands)
        return false;
      const bool is_work = meta.Has(PROP_BODY) || opcode == OPCODE::SOFTMAX || opcode == OPCODE::LAYER_NORM;
      return other >= _first_shared || !is_work || Is_from_constants(known);
    });
  }
  const NODE_PTR node =
      id == fresh ? _func->New_node(opcode, type, operands, fields.Words()) : _func->Node(NODE_ID(id));
  if (meta.Has(PROP_ATTR)) {
    ATTR_TAB& tab = _func->Attr_tab();
    node.Set_attr_id(id == fresh ? _attrs : Merge_attrs(Glob(), tab, node.Attr_id(), {tab, _attrs}));
    if (id < _first_new) _merged.push_back(node);
  }
  // A value is out of reach once its block ends, so nothing is merged across an end.
  if (opcode == OPCODE::END) _index = {};
  // Phases share no work, and a section or what a repeat holds may not have run. Weights are computed before all.
  if (opcode == OPCODE::BEGIN_PHASE || opcode == OPCODE::BEGIN_SECTION || opcode == OPCODE::END_REPEAT)
    _first_shared = id;
  return node;
}

NODE_PTR BUILDER::Launch(const LAUNCH& launch) {
  NODES operands = {launch.destination};
  operands.insert(operands.end(), launch.inputs.begin(), launch.inputs.end());
  const SCHEDULE& schedule = launch.schedule;
  FIELDS fields = Fields();
  fields.Func(*launch.kernel).Str(launch.kind).Str(schedule.family).Ints(schedule.tile);
  fields.Expr(schedule.scratch).Expr(schedule.tasks).Int(launch.stream).Ints(launch.waits).Exprs(launch.offsets);
  fields.Exprs(launch.guard).Int(launch.is_single ? 1 : 0).Int(schedule.staged_input);
  return Make(OPCODE::LAUNCH, launch.destination.Type(), operands, fields);
}

NODE_PTR BUILDER::Copy(NODE_PTR node, const NODES& operands, const std::function<EXPR(NODE_ID)>& var) {
  FIELDS fields = Fields();
  for (size_t i = 0; i < node.Meta().fields.size(); ++i) {
    const FIELD_KIND kind = node.Meta().fields[i].kind;
    if (kind == FIELD_KIND::EXPR) {
      fields.Expr(node.Expr(i).Substitute(var));
    } else if (kind == FIELD_KIND::EXPR_LIST) {
      fields.Exprs(Mapped(node.Exprs(i), [&](EXPR expr) { return expr.Substitute(var); }));
    } else {
      fields.Int(node.Int(i));
    }
  }
  return Make(node.Opcode(), node.Type(), operands, fields);
}

FUNC_SCOPE Empty_like(const FUNC_SCOPE& func) {
  FUNC_SCOPE empty(func.Glob());
  for (size_t i = 0; i < func.Sym_count(); ++i) {
    const SYM_PTR old = func.Sym(SYM_ID(i));
    empty.New_sym(old.Name(), old.Type()).Set_attr_id(Merge_attrs(func.Glob(), empty.Attr_tab(), {}, old.Attrs()));
  }
  return empty;
}

FUNC_SCOPE Compact(FUNC_SCOPE&& func) {
  const auto is_live = func.Live_nodes();
  const bool is_compact = std::ranges::all_of(func.Nodes(), [&](NODE_PTR node) { return is_live[node.Id()]; });
  return is_compact ? std::move(func) : Compact(func);
}

FUNC_SCOPE Compact(const FUNC_SCOPE& func) {
  const auto is_live = func.Live_nodes();
  FUNC_SCOPE compact = Empty_like(func);
  BUILDER build(compact);
  ID_MAP<NODE_ID, NODE_PTR> image;
  for (const NODE_PTR node : func.Nodes()) {
    // A kernel's pointers stay, used or not: its launches pass them by position.
    if (!is_live[node.Id()] && !(node.Is(OPCODE::CAPTURE) && node.Type().Is(TYPE_KIND::POINTER))) continue;
    const NODES operands = Mapped(node.Operands(), [&](NODE_PTR operand) { return image[operand.Id()]; });
    build.Bind(node);
    const NODE_PTR copy = build.Copy(node, operands, [&](NODE_ID var) { return image[var].Var(); });
    image[node.Id()] = copy;
  }
  return compact;
}

}  // namespace air
