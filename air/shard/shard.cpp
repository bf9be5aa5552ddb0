// Writes each phase once for each shard, with every tensor cut down to what NEED_FINDER says that the shard needs.
//
//   TP  A `depth` product sums its part of the depth, and an AllReduce follows. A `table` is looked up in the shard's
//       own rows, with an AllReduce; the `head` computes its own columns, with an AllGather.
//   SP  In the prefill each shard takes a span of the tokens. What reads them all, which is a write to the cache and
//   the
//       choice of rows for logits, gets an AllGather.
//   EP  The `expert_input` is scattered. Each shard sums the experts that it has, and the `expert_sum` is gathered.
//       That sum is linear, so TP's AllReduce of the `expert_depth` product waits until then too.
//   PP  A layer's output goes by Send and Recv where a stage ends.
//   DP  Replicas run the same shards, so there is nothing to rewrite.
#include <algorithm>

#include "air/dag/dag.h"
#include "air/decoder/interface.h"
#include "air/ir/field_views.h"
#include "air/ir/launch_kind.h"
#include "air/shard/shard_needs.h"
#include "air/tensor/builder.h"

namespace air::dag {
namespace {

class SHARD_BUILDER {
 public:
  SHARD_BUILDER(TENSOR_BUILDER& build, const NEED_FINDER& finder, const NEEDS& needs, std::vector<int64_t> shards,
                const ID_MAP<NODE_ID, NODE_PTR>& params)
      : _build(build),
        _glob(build.Glob()),
        _mesh(MESH::Of(_glob)),
        _finder(finder),
        _needs(needs),
        _shards(std::move(shards)),
        _params(params) {}

  void Add(NODE_PTR node) {
    if (node.Is(OPCODE::BEGIN_PHASE)) {
      const PHASE_START phase = node.As<PHASE_START>();
      _split_tokens = _mesh[STRATEGY::SP] > 1 && phase.name == decoding::PREFILL ? phase.size : EXPR();
      _build.Make(node.Opcode(), node.Type(), {}, _build.Fields().Str(phase.name).Expr(phase.size).Ints(_shards));
    }
    if (node.Is(OPCODE::END_PHASE)) _build.Copy(node, {}, {});
    if (!_needs[node.Id()]) return;
    _build.Bind(node);
    const NODE_PTR image = Image(node, *_needs[node.Id()]);
    _images[node.Id()] = image;
  }

 private:
  int64_t Place(STRATEGY strategy) const { return _mesh.Place(_shards[0], strategy); }
  bool Is_split(NODE_PTR node) const {
    return _split_tokens && node.Meta().Has(PROP_BODY) && node.Rank() > 0 && node.Shape()[0] == _split_tokens;
  }
  // With the first axis cut down to this shard's tokens, as Cut has it.
  REGION Own_tokens(REGION region) const {
    const int64_t parts = _mesh[STRATEGY::SP];
    const int64_t place = Place(STRATEGY::SP);
    const EXPR first = _split_tokens / parts * place + Min(_split_tokens % parts, place);
    region[0] = {first, (_split_tokens + (parts - 1 - place)) / parts};
    return region;
  }

  TYPE_PTR Own_type(NODE_PTR node, const EXPRS& shape) const {
    return _glob.Tensor_type(node.Dtype(), shape)
        .With({.encoding = node.Type().Encoding(),
               .device = fmt::format("shard:{}", _shards[0]),
               .is_distributed = shape != node.Shape()});
  }

  NODE_PTR Exchange(NODE_PTR old, EXCHANGE exchange, const NODES& sent, const EXPRS& shape) const {
    if (_mesh[exchange.strategy] == 1) return sent[0];
    // A node has at most one exchange along each axis.
    exchange.id = int64_t{old.Id().Value()} * std::ssize(STRATEGIES) + static_cast<int64_t>(exchange.strategy);
    return _build.Make(OPCODE::EXCHANGE, Own_type(old, shape), sent,
                       _build.Fields().Str(exchange.kind).Ints(exchange.Link()));
  }

  NODE_PTR Image(NODE_PTR node, const NEED& need) {
    const EXPRS shape = Shape_of(Is_split(node) ? Own_tokens(need.region) : need.region);
    if (node.Is(OPCODE::CONSTANT) && shape != node.Shape()) {
      const auto bytes = [&](int64_t elements) { return static_cast<size_t>(elements * Size_of(node.Dtype())); };
      const int64_t from = need.region[0].from.Evaluate({});
      const int64_t to = need.region[0].End().Evaluate({});
      return _build.Constant({node.Dtype(), {to - from}, node.Constant().Slice(bytes(from), bytes(to - from))});
    }
    if (node.Is(OPCODE::PARAM)) return _params[node.Id()];
    if (node.Is(OPCODE::STATE)) {
      const TYPE_PTR type = Own_type(node, shape);
      const auto [entry, is_new] = _state_offsets.emplace(node.As<STATE>().name, _state_bytes);
      if (is_new) _state_bytes += Round_up(type.Bytes(), ALIGNMENT).Evaluate({});
      return _build.State(entry->first, type, entry->second);
    }
    NODES operands = Mapped(node.Operands(), [&](NODE_PTR operand) { return _images[operand.Id()]; });
    if (node.Is(OPCODE::ENCODE)) {
      const auto first = Mapped(need.region, [](SPAN span) { return span.from.Evaluate({}); });
      if (node.Rank() == 3)
        operands = {operands.begin() + first[0], operands.begin() + need.region[0].End().Evaluate({})};
      return _build.Encode_part(node, operands, first, Own_type(node, shape));
    }
    if (!node.Meta().Has(PROP_BODY)) return _build.Copy(node, operands, {});

    const std::string_view role = Role_of(node);
    const auto exchange = [&](LAUNCH_KIND kind, STRATEGY strategy, const NODES& sent) {
      return Exchange(node, {Name_of(kind), strategy, 0}, sent, shape);
    };
    if (need.is_received)
      return role == sharding::EXPERT_INPUT ? exchange(LAUNCH_KIND::SCATTER, STRATEGY::EP, {})
                                            : exchange(LAUNCH_KIND::RECV, STRATEGY::PP, {});
    NODE_PTR value = Computed(node, need.iteration, shape);
    if (role == sharding::EXPERT_INPUT) value = exchange(LAUNCH_KIND::SCATTER, STRATEGY::EP, {value});
    if (role == sharding::EXPERT_SUM) value = exchange(LAUNCH_KIND::GATHER, STRATEGY::EP, {value});
    if (role == sharding::DEPTH || role == sharding::TABLE ||
        (role == sharding::EXPERT_SUM && Place(STRATEGY::EP) == 0))
      value = exchange(LAUNCH_KIND::ALL_REDUCE, STRATEGY::TP, {value});
    if (role == sharding::HEAD) {
      const int64_t unit = _finder.Unit(node, need.region.back().End().Evaluate({}));
      value = Exchange(node, {Name_of(LAUNCH_KIND::ALL_GATHER), STRATEGY::TP, 0, std::ssize(shape) - 1, unit}, {value},
                       shape);
    }
    if (need.is_sent) exchange(LAUNCH_KIND::SEND, STRATEGY::PP, {value});
    return value;
  }

  NODE_PTR All_tokens(NODE_PTR old) {
    if (!_gathered[old.Id()]) {
      const EXPRS shape = Shape_of(_needs[old.Id()]->region);
      _gathered[old.Id()] =
          Exchange(old, {Name_of(LAUNCH_KIND::ALL_GATHER), STRATEGY::SP, 0}, {_images[old.Id()]}, shape);
    }
    return _gathered[old.Id()];
  }

  NODE_PTR Computed(NODE_PTR node, ITERATION iteration, const EXPRS& shape) {
    const bool is_split = Is_split(node);
    if (is_split) iteration.points = Own_tokens(iteration.points);
    const TENSOR_ATTRS attrs = Own_type(node, shape).Tensor_attrs();
    _build.Declare({.device = attrs.device, .is_distributed = attrs.is_distributed});
    return Compute_region(_build, node, iteration, [&](NODE_PTR operand) -> HELD_REGION {
      const REGION& region = _needs[operand.Id()]->region;
      if (Is_split(operand) && !is_split) return {All_tokens(operand), region};
      // What data picks may be another shard's.
      const bool is_picked = operand.Type().Is_encoded() && (operand.Rank() == 3 || Role_of(node) == sharding::TABLE);
      return {_images[operand.Id()], Is_split(operand) ? Own_tokens(region) : region, is_picked};
    });
  }

  TENSOR_BUILDER& _build;
  GLOB_SCOPE& _glob;
  MESH _mesh;
  const NEED_FINDER& _finder;
  const NEEDS& _needs;
  std::vector<int64_t> _shards;
  const ID_MAP<NODE_ID, NODE_PTR>& _params;
  ID_MAP<NODE_ID, NODE_PTR> _images;
  ID_MAP<NODE_ID, NODE_PTR> _gathered;
  EXPR _split_tokens;  // The phase's count, if SP cuts it.
  std::map<std::string_view, int64_t> _state_offsets;
  int64_t _state_bytes = 0;
};

// Equal for shards that differ only in which weights and tokens they have.
uint64_t Likeness(const FUNC_SCOPE& func, const NEEDS& needs) {
  std::vector<int64_t> words;
  for (const NODE_PTR node : func.Nodes()) {
    const std::optional<NEED>& need = needs[node.Id()];
    if (!need || node.Is(OPCODE::CONSTANT)) continue;
    words.insert(words.end(), {node.Id().Value(), need->is_received ? 1 : 0});
    for (const SPAN span : need->region) words.push_back(span.size.Id().Value());
  }
  return Hash_bytes(std::as_bytes(std::span(words)));
}

}  // namespace

FUNC_SCOPE Shard(const FUNC_SCOPE& func, SHARD_SET set) {
  const MESH mesh = MESH::Of(func.Glob());
  if (mesh.Shards() == 1) return Compact(func);
  if (std::ranges::any_of(Phases(func), [](const PHASE& phase) { return !phase.shards.empty(); }))
    Fail("it is already sharded");
  NEED_FINDER finder(func, mesh);
  std::vector<std::pair<NEEDS, std::vector<int64_t>>> groups;
  std::map<uint64_t, size_t> positions;
  std::map<int64_t, size_t> group_of;
  for (int64_t shard = 0; shard < (set == SHARD_SET::FIRST ? 1 : mesh.Shards()); ++shard) {
    // Ranks along SP need the same.
    const int64_t twin = shard - mesh.Place(shard, STRATEGY::SP) * mesh.Stride(STRATEGY::SP);
    if (set == SHARD_SET::UNLIKE && twin != shard) {
      groups[group_of[twin]].second.push_back(shard);
      continue;
    }
    NEEDS needs = finder.For(shard);
    const uint64_t key = set == SHARD_SET::UNLIKE ? Likeness(func, needs) : static_cast<uint64_t>(shard);
    const auto [entry, is_new] = positions.emplace(key, groups.size());
    if (is_new) groups.emplace_back(std::move(needs), std::vector<int64_t>());
    groups[group_of[shard] = entry->second].second.push_back(shard);
  }

  FUNC_SCOPE sharded = Empty_like(func);
  TENSOR_BUILDER build(sharded);
  ID_MAP<NODE_ID, NODE_PTR> params;
  for (const NODE_PTR param : func.Nodes(OPCODE::PARAM)) {
    build.Bind(param);
    params[param.Id()] = build.Copy(param, {}, {});
  }
  for (const auto& [needs, shards] : groups) {
    SHARD_BUILDER builder(build, finder, needs, shards, params);
    for (const NODE_PTR node : func.Nodes()) builder.Add(node);
  }
  // A shard's one element of a tensor may have become a literal.
  Record_removals(sharded, Mapped(func.Nodes(OPCODE::CONSTANT), &NODE_PTR::Origin), REMOVAL::FOLDED);
  return Compact(sharded);
}

}  // namespace air::dag
