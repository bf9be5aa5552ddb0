#include "air/shard/shard_needs.h"

#include <algorithm>

#include "air/base/text.h"
#include "air/ir/verify.h"
#include "air/tensor/builder.h"

namespace air::dag {
namespace {

void Widen(std::optional<NEED>& need, const REGION& region) { need = NEED{need ? Hull(need->region, region) : region}; }

bool Is_stack(NODE_PTR node) { return node.Type().Is_encoded() && node.Rank() == 3; }

}  // namespace

std::string_view Role_of(NODE_PTR node) {
  const char* role = node.Meta().Has(PROP_BODY) ? node.Attr(sharding::ROLE_KEY) : nullptr;
  return role == nullptr ? "" : role;
}

NEED_FINDER::NEED_FINDER(const FUNC_SCOPE& func, const MESH& mesh) : _func(func), _mesh(mesh) {
  int64_t layer = 0;
  bool has_experts = false;
  for (const NODE_PTR node : func.Nodes()) {
    if (node.Is(OPCODE::BEGIN_PHASE)) layer = 0;
    _layer[node.Id()] = layer;
    if (node.Meta().Has(PROP_BODY) && node.Has_attr(sharding::LAYER_KEY)) _layers = std::max(_layers, ++layer);
    has_experts = has_experts || Role_of(node) == sharding::EXPERT_SUM;
  }
  if (_layers == 0) Fail("{} needs a decoder; only checkpoints can be spread over devices", mesh.Text());
  if (mesh[STRATEGY::PP] > _layers)
    Fail("--pp {} is more stages than the model's {} layer(s)", mesh[STRATEGY::PP], _layers);
  if (mesh[STRATEGY::EP] > 1 && !has_experts)
    Fail("--ep {} needs experts, and this model is dense", mesh[STRATEGY::EP]);
}

int64_t NEED_FINDER::Unit(NODE_PTR node, int64_t size) const {
  if (node.Has_attr(sharding::UNIT_KEY)) return std::max<int64_t>(node.Attr<int64_t>(sharding::UNIT_KEY), 1);
  // Whole panels and blocks, so that quantised weights are those of one device.
  return size >= encoding::BLOCK * _mesh[STRATEGY::TP] ? encoding::BLOCK : 1;
}

SPAN NEED_FINDER::Part(NODE_PTR node, int64_t size, STRATEGY strategy, int64_t shard) const {
  const int64_t parts = _mesh[strategy];
  const int64_t unit = strategy == STRATEGY::TP ? Unit(node, size) : 1;
  if (size < unit * parts) {
    const char* what = strategy == STRATEGY::EP            ? "expert(s)"
                       : node.Has_attr(sharding::UNIT_KEY) ? "head(s)"
                                                           : "feature(s)";
    Fail("--{} {} is more ranks than the {} {} of {}", Name_of(strategy), parts, size / unit, what,
         Printable(Join(node.Tags())));
  }
  const int64_t place = _mesh.Place(shard, strategy);
  return SPAN::Between(node.Glob().Int(Cut(size, parts, unit, place)),
                       node.Glob().Int(Cut(size, parts, unit, place + 1)));
}

void NEED_FINDER::Choose_iteration(NODE_PTR node, NEED& need, int64_t shard) const {
  REGION& points = need.iteration.points = need.region;
  const std::string_view role = Role_of(node);
  if (role == sharding::HEAD) points.back() = Part(node, need.region.back().End().Evaluate({}), STRATEGY::TP, shard);
  if (role == sharding::DEPTH || role == sharding::EXPERT_DEPTH) {
    const NODE_PTR dot = node.Func().Last().Operand(0);
    if (!dot.Is(OPCODE::DOT) || dot.Operand_count() != 3) Fail("only a plain product can be cut along its depth");
    need.iteration.reduction = Part(node, dot.As<FOLD>().axes[0].Type().Bound().Evaluate({}), STRATEGY::TP, shard);
  }
  if (!node.Is(OPCODE::SCATTER)) return;
  // It writes all of each axis of the state but those that one of its own axes runs along.
  const BODY body(node.Func());
  const EXPRS index = body.Value().As<PLACE>().target.As<LOAD>().index;
  points = Whole(Extents(body.Axes()));
  for (size_t own = 0; own < points.size(); ++own) {
    const auto at = std::ranges::find(index, body.Axes()[own].Var());
    if (at != index.end() && *at != 0) points[own] = need.region[static_cast<size_t>(at - index.begin())];
  }
}

const std::vector<REGION>& NEED_FINDER::Reads(NODE_PTR node, const ITERATION& iteration) {
  std::vector<EXPR_ID> ends;
  for (const SPAN span : iteration.points) ends.insert(ends.end(), {span.from.Id(), span.size.Id()});
  if (const auto span = iteration.reduction) ends.insert(ends.end(), {span->from.Id(), span->size.Id()});
  const auto [entry, is_new] = _reads.try_emplace({node.Func().Id(), ends});
  if (!is_new) return entry->second;
  entry->second = Read_regions(BODY(node.Func()), iteration);
  // What a shard holds cannot depend on the sizes of a call.
  for (size_t i = 0; i < node.Operand_count(); ++i) {
    for (size_t axis = 0; const EXPR size : node.Operand(i).Shape()) {
      SPAN& span = entry->second[i][axis++];
      span = size.Constant() ? SPAN::Between(size.Lift(span.from.Range().min), size.Lift(span.End().Range().max))
                             : SPAN{size.Lift(0), size};
    }
  }
  return entry->second;
}

NEEDS NEED_FINDER::For(int64_t shard) {
  const int64_t stage = _mesh.Place(shard, STRATEGY::PP);
  const int64_t first_layer = Cut(_layers, _mesh[STRATEGY::PP], 1, stage);
  const int64_t end_layer = Cut(_layers, _mesh[STRATEGY::PP], 1, stage + 1);
  const bool is_last = end_layer == _layers;
  // Along EP the first rank runs the model, and the others only their experts.
  const bool leads = _mesh.Place(shard, STRATEGY::EP) == 0;
  NEEDS needs;
  const NODES nodes = _func.Nodes();
  for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
    const NODE_PTR node = *next;
    const std::string_view role = Role_of(node);
    const int64_t layer = _layer[node.Id()];
    const bool ends_layer = node.Meta().Has(PROP_BODY) && node.Has_attr(sharding::LAYER_KEY);
    const bool is_sent = leads && !is_last && ends_layer && layer == end_layer - 1;
    const bool is_output = leads ? is_sent || (is_last && node.Is(OPCODE::RESULT))
                                 : role == sharding::EXPERT_SUM && layer >= first_layer && layer < end_layer;
    if (is_output) Widen(needs[node.Id()], Whole(node.Shape()));
    if (!needs[node.Id()]) continue;

    NEED need = *needs[node.Id()];
    need.is_sent = is_sent;
    need.is_received = leads ? ends_layer && layer == first_layer - 1 : role == sharding::EXPERT_INPUT;
    // All who meet in an exchange must agree on its size.
    if (ends_layer || !role.empty()) need.region = Whole(node.Shape());
    if (node.Meta().Has(PROP_BODY) && !need.is_received) Choose_iteration(node, need, shard);
    needs[node.Id()] = need;
    if (need.is_received) continue;

    const NODE_PTR base = node.Is(OPCODE::SCATTER) ? Scatter_base(node.Func(), node.Operands()) : NODE_PTR();
    for (size_t i = 0; i < node.Operand_count(); ++i) {
      const NODE_PTR operand = node.Operand(i);
      if (Is_stack(node) && (std::cmp_less(i, need.region[0].from.Evaluate({})) ||
                             std::cmp_greater_equal(i, need.region[0].End().Evaluate({}))))
        continue;
      REGION region = operand == base              ? need.region
                      : node.Meta().Has(PROP_BODY) ? Reads(node, need.iteration)[i]
                                                   : Whole(operand.Shape());
      // Data picks among these, and a shard answers only for its own.
      if (Is_stack(operand)) region[0] = Part(node, operand.Shape()[0].Evaluate({}), STRATEGY::EP, shard);
      if (role == sharding::TABLE && operand.Type().Is_encoded())
        region[0] = Part(node, operand.Shape()[0].Evaluate({}), STRATEGY::TP, shard);
      if (!operand.Is(OPCODE::ENCODE) && !operand.Is(OPCODE::STATE) && !operand.Meta().Has(PROP_BODY) &&
          operand.Rank() != 1)
        region = Whole(operand.Shape());
      Widen(needs[operand.Id()], operand.Is(OPCODE::PARAM) ? Whole(operand.Shape()) : region);
    }
  }
  return needs;
}

}  // namespace air::dag
