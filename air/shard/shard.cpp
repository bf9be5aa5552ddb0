// Writes each phase once for each shard, with every tensor cut down to what NEED_FINDER says that the shard needs.
//
//   TP  A `depth` product sums its part of the depth, and an AllReduce follows. A `table` is looked up in the shard's
//       own rows, with an AllReduce; the `head` computes its own columns, with an AllGather.
//   SP  In the prefill each shard takes a span of the tokens. What reads them all, which is a write to the cache,
//       a recurrence and the choice of rows for logits, gets an AllGather.
//   EP  The first shard routes. All get the small `expert_routes` and `expert_shares`, and each the rows of the
//       `expert_input` that it has an expert for. It sums its experts, and those rows of the `expert_sum` are gathered.
//       That sum is linear, so TP's AllReduce of the `expert_depth` product waits until then too.
//   PP  A layer's output goes by Send and Recv where a stage ends. So do keys and values whose last reader is in a
//       later stage, which keeps a cache of its own for them.
//   DP  Replicas run the same shards, so there is nothing to rewrite.
#include <algorithm>
#include <map>

#include "air/base/text.h"
#include "air/dag/dag.h"
#include "air/decoder/interface.h"
#include "air/format/format.h"
#include "air/ir/field_views.h"
#include "air/ir/launch_kind.h"
#include "air/ir/verify.h"
#include "air/tensor/builder.h"
#include "air/tensor/region.h"

namespace air::dag {
namespace {

// What one shard does with a node. Its spans are constant, or else the whole of an axis of symbolic size.
struct NEED {
  REGION region;             // The part of its value that the shard has.
  ITERATION iteration = {};  // The part of its body that the shard computes.
  bool is_received = false;  // It comes from another shard instead.
  bool is_sent = false;      // It goes to the next stage.
};
using NEEDS = ID_MAP<NODE_ID, std::optional<NEED>>;

// Works backwards from the outputs that a shard must produce to the regions that it must have. Only the nodes with a
// role are cut by choice; the heads, columns and cache that a shard holds follow from what those read.
class NEED_FINDER {
 public:
  // Fails if the mesh does not suit the model.
  NEED_FINDER(const FUNC_SCOPE& func, const MESH& mesh);

  NEEDS For(int64_t shard);
  // At multiples of what a node's role cuts a size.
  int64_t Unit(NODE_PTR node, int64_t size) const;
  // Those of the node's layer. A program that marks none has every shard route for itself, from all the rows.
  NODE_PTR Routes_of(NODE_PTR node) const { return _routes[node.Id()]; }

 private:
  using STATE_REGIONS = std::map<std::string_view, REGION>;

  NEEDS For(int64_t shard, const STATE_REGIONS& recurrent);
  SPAN Part(NODE_PTR node, int64_t size, STRATEGY strategy, int64_t shard) const;
  void Choose_iteration(NODE_PTR node, NEED& need, int64_t shard) const;
  const std::vector<REGION>& Reads(NODE_PTR node, const ITERATION& iteration);

  const FUNC_SCOPE& _func;
  MESH _mesh;
  int64_t _layers = 0;
  ID_MAP<NODE_ID, int64_t> _layer;
  ID_MAP<NODE_ID, NODE_PTR> _routes;
  // Layers repeat, so few bodies are ever analysed.
  std::map<std::pair<FUNC_ID, std::vector<EXPR_ID>>, std::vector<REGION>> _reads;
};

void Widen(std::optional<NEED>& need, const REGION& region) { need = NEED{need ? Hull(need->region, region) : region}; }

bool Is_stack(NODE_PTR node) { return node.Type().Is_encoded() && node.Rank() == 3; }

// Another stack has a matrix for each head, and is cut with the heads.
bool Is_stack_of_experts(NODE_PTR user, NODE_PTR operand) {
  return Is_stack(operand) && std::ranges::count(Roles(user), Name_of(LAUNCH_KIND::EXPERT_FFN)) != 0;
}

// The name of the recurrent state that a node is or writes, if any.
std::string_view Recurrent_state_of(NODE_PTR node) {
  while (node.Is(OPCODE::SCATTER)) node = Scatter_base(node.Func(), node.Operands());
  return node.Is(OPCODE::STATE) && decoding::Is_recurrent(node.As<STATE>().name) ? node.As<STATE>().name : "";
}

// Whether each row of a node reads only the same row of this operand.
bool Reads_own_row(NODE_PTR node, NODE_PTR operand) {
  const BODY body(node.Func());
  return std::ranges::all_of(body.Loads(), [&](NODE_PTR access) {
    const LOAD load = access.As<LOAD>();
    return node.Operand(body.Position(load.tensor)) != operand || load.index[0] == body.Axes()[0].Var();
  });
}

std::string_view Role_of(NODE_PTR node) {
  const char* role = node.Meta().Has(PROP_BODY) ? node.Attr(sharding::ROLE_KEY) : nullptr;
  return role == nullptr ? "" : role;
}

bool Is_scattered(std::string_view role) {
  return role == sharding::EXPERT_INPUT || role == sharding::EXPERT_ROUTES || role == sharding::EXPERT_SHARES;
}

NEED_FINDER::NEED_FINDER(const FUNC_SCOPE& func, const MESH& mesh) : _func(func), _mesh(mesh) {
  int64_t layer = 0;
  bool has_experts = false;
  NODE_PTR input;
  NODE_PTR routes;
  for (const NODE_PTR node : func.Nodes()) {
    if (node.Is(OPCODE::BEGIN_PHASE)) layer = 0;
    _layer[node.Id()] = layer;
    if (node.Meta().Has(PROP_BODY) && node.Has_attr(sharding::LAYER_KEY)) _layers = std::max(_layers, ++layer);
    if (Role_of(node) == sharding::EXPERT_INPUT) input = node;
    if (Role_of(node) == sharding::EXPERT_ROUTES) routes = node;
    if (Role_of(node) != sharding::EXPERT_SUM) continue;
    has_experts = true;
    if (input) _routes[input.Id()] = _routes[node.Id()] = std::exchange(routes, {});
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
  for (const NODE_PTR operand : Role_of(node) == sharding::HEAD ? NODES() : node.Operands()) {
    const int64_t block = Format_of(operand.Type().Encoding()).block;
    if (block > encoding::BLOCK && operand.Shape().back() == size && size >= 2 * block * _mesh[STRATEGY::TP])
      return block;
  }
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

// Only a later phase reads what is written to a recurrent state, so each write must cover what any phase reads.
NEEDS NEED_FINDER::For(int64_t shard) {
  for (STATE_REGIONS recurrent;;) {
    NEEDS needs = For(shard, recurrent);
    const STATE_REGIONS before = recurrent;
    for (const NODE_PTR state : _func.Nodes(OPCODE::STATE)) {
      if (!needs[state.Id()] || Recurrent_state_of(state).empty()) continue;
      REGION& region = recurrent.try_emplace(Recurrent_state_of(state), needs[state.Id()]->region).first->second;
      region = Hull(region, needs[state.Id()]->region);
    }
    if (recurrent == before) return needs;
  }
}

NEEDS NEED_FINDER::For(int64_t shard, const STATE_REGIONS& recurrent) {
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
    const bool is_shared = node.Meta().Has(PROP_BODY) && node.Has_attr(decoding::LAST_READER_KEY);
    const int64_t last_reader = is_shared    ? node.Attr<int64_t>(decoding::LAST_READER_KEY)
                                : ends_layer ? layer + 1
                                             : layer;
    const auto enters = [&](int64_t next_layer) { return layer < next_layer && last_reader >= next_layer; };
    const bool is_sent = leads && !is_last && enters(end_layer);
    const bool is_output = leads ? is_sent || (is_last && node.Is(OPCODE::RESULT))
                                 : role == sharding::EXPERT_SUM && layer >= first_layer && layer < end_layer;
    if (is_output) Widen(needs[node.Id()], Whole(node.Shape()));
    if (const auto held = recurrent.find(Recurrent_state_of(node)); held != recurrent.end())
      Widen(needs[node.Id()], held->second);
    if (!needs[node.Id()]) continue;

    NEED need = *needs[node.Id()];
    need.is_sent = is_sent;
    need.is_received = leads ? enters(first_layer) : Is_scattered(role);
    // All who meet in an exchange must agree on its size.
    if (ends_layer || is_sent || need.is_received || !role.empty()) need.region = Whole(node.Shape());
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
      if (Is_stack_of_experts(node, operand))
        region[0] = Part(node, operand.Shape()[0].Evaluate({}), STRATEGY::EP, shard);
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
    if (Role_of(node) == sharding::EXPERT_INPUT && _mesh[STRATEGY::EP] > 1) _unscattered = node;
    // The router reads the experts' input, so its Scatter has to wait for the routes.
    const NODE_PTR routes = _unscattered ? _finder.Routes_of(_unscattered) : NODE_PTR();
    if (_unscattered && (!routes || _images[routes.Id()])) {
      const NODE_PTR input = std::exchange(_unscattered, {});
      _build.Bind(input);
      _images[input.Id()] = Along_ep(input, LAUNCH_KIND::SCATTER, _images[input.Id()]);
    }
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

  EXPRS Own_shape(NODE_PTR node) const {
    const REGION& region = _needs[node.Id()]->region;
    return Shape_of(Is_split(node) ? Own_tokens(region) : region);
  }

  // A shard that only receives has no `value`.
  NODE_PTR Along_ep(NODE_PTR old, LAUNCH_KIND kind, NODE_PTR value) const {
    NODES operands = value ? NODES{value} : NODES();
    EXCHANGE exchange{Name_of(kind), STRATEGY::EP, 0};
    if (const NODE_PTR routes = _finder.Routes_of(old); routes && _images[routes.Id()]) {
      operands.push_back(_images[routes.Id()]);
      exchange.experts = routes.Attr<int64_t>(sharding::EXPERTS_KEY);
    }
    return Exchange(old, exchange, operands, Own_shape(old));
  }

  NODE_PTR Image(NODE_PTR node, const NEED& need) {
    const EXPRS shape = Own_shape(node);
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
    NODE_PTR value = !need.is_received    ? Computed(node, need.iteration, shape)
                     : Is_scattered(role) ? NODE_PTR()
                                          : exchange(LAUNCH_KIND::RECV, STRATEGY::PP, {});
    if (role == sharding::EXPERT_ROUTES || role == sharding::EXPERT_SHARES)
      value = Along_ep(node, LAUNCH_KIND::SCATTER, value);
    if (role == sharding::EXPERT_SUM) value = Along_ep(node, LAUNCH_KIND::GATHER, value);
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
      if (Is_split(operand) && !(is_split && Reads_own_row(node, operand))) return {All_tokens(operand), region};
      // What data picks may be another shard's.
      const bool is_picked =
          Is_stack_of_experts(node, operand) || (operand.Type().Is_encoded() && Role_of(node) == sharding::TABLE);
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
  NODE_PTR _unscattered;  // An `expert_input`.
  EXPR _split_tokens;     // The phase's count, if SP cuts it.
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
