// The experts' matrices are stacks, and each product reads the matrix that a token's route names. So only routed
// experts are computed, and the graph does not grow with their number.
#include "air/checkpoint/blocks.h"

namespace air::checkpoint {
namespace {

constexpr size_t GATE = 0;
constexpr size_t UP = 1;
constexpr size_t DOWN = 2;

// Mixtral's checkpoints keep the name that its module once had.
std::string Stored_block(const MODULE_BUILDER& build, const MODULE& layer) {
  const std::string older = layer.name + ".block_sparse_moe";
  return build.Has_weight(older + ".gate.weight") ? older : layer.name + ".mlp";
}

}  // namespace

VALUE BLOCKS::Expert_matrices(const MODULE& layer, size_t which) {
  const std::string experts = Stored_block(_build, layer) + ".experts";
  const int64_t columns = which == DOWN ? _model.hidden : _model.expert_width;
  const int64_t depth = which == DOWN ? _model.expert_width : _model.hidden;
  if (_build.Has_weight(experts + ".gate_up_proj")) {
    if (which == DOWN)
      return _build.Stack_part(experts + ".down_proj", _model.experts, columns, depth, _options.weights);
    return _build.Stack_part(experts + ".gate_up_proj", _model.experts, columns, depth, _options.weights,
                             which == UP ? 1 : 0, 2);
  }
  const auto spellings = _build.Has_weight(experts + ".0.w1.weight") ? std::array{"w1", "w3", "w2"}
                                                                     : std::array{"gate_proj", "up_proj", "down_proj"};
  std::vector<std::string> names;
  names.reserve(static_cast<size_t>(_model.experts));
  for (int64_t expert = 0; expert < _model.experts; ++expert)
    names.push_back(fmt::format("{}.{}.{}.weight", experts, expert, spellings[which]));
  return _build.Stack(names, columns, depth, _options.weights);
}

// i32[rows, routed]: the likeliest experts. An expert's rank is how many beat it, where the lower number wins a tie.
VALUE BLOCKS::Route(const MODULE& router, const VALUE& probabilities) {
  const EXPRS experts = {Int(_model.experts)};
  const auto rank = [&](BODY_BUILDER& body, const EXPRS& at) {
    const SCALAR own = body.Load(probabilities.node, at);
    return body.Fold(OPCODE::SUM, experts, [&](const EXPRS& other) {
      const SCALAR rival = body.Load(probabilities.node, {at[0], other[0]});
      const SCALAR wins = Select(Within_guard(body, {other[0] - at[1]}), own < rival, own <= rival);
      return Cast(wins, DTYPE::I32);
    });
  };
  return _build.Operation(router, "TopK", {probabilities}, [&] {
    const NODE_PTR ranks = _build.Compute(probabilities.node.Shape(), rank);
    return _build.Compute({_rows.count, Int(_model.routed_experts)}, [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Fold(OPCODE::GREATEST, experts, [&](const EXPRS& expert) {
        const SCALAR has_place = Equal(body.Load(ranks, {at[0], expert[0]}), Cast(Value_of(body, at[1]), DTYPE::I32));
        return Select(has_place, Cast(Value_of(body, expert[0]), DTYPE::I32), Literal(body, DTYPE::I32, 0));
      });
    });
  });
}

VALUE BLOCKS::Experts(const MODULE& layer, const VALUE& x) {
  const MODULE block = _build.Child(layer, {_model.mlp.name, "*SparseMoeBlock"});
  const MODULE router = _build.Child(block, {"gate", "*TopKRouter"});
  const MODULE experts = _build.Child(block, {"experts", "*Experts"});
  // A router is small, and a slight error in it picks another expert, so it is never put into blocks.
  const VALUE weights = Float_matrix(Stored_block(_build, layer) + ".gate.weight", _model.experts);
  const VALUE scores = _build.Operation(router, "Linear", {x, weights}, [&] { return Product(x.node, weights.node); });
  const VALUE probabilities =
      _build.Operation(router, "Softmax", {scores}, [&] { return _build.Softmax(scores.node, {1}); });
  const VALUE routes = Route(router, probabilities);
  const auto expert = [&](BODY_BUILDER& body, EXPR row, EXPR route) {
    return body.Checked(body.Load(routes.node, {row, route}), Int(_model.experts));
  };

  const auto product = [&](const std::string& name, size_t which, const VALUE& input) {
    const VALUE stack = Expert_matrices(layer, which);
    const auto element = [&](BODY_BUILDER& body, const EXPRS& at) {
      const AXES k = body.New_axes(EXPRS{stack.node.Shape()[2]});
      const SCALAR left =
          body.Load(input.node, which == DOWN ? EXPRS{at[0], at[1], k.index[0]} : EXPRS{at[0], k.index[0]});
      return body.Fold(OPCODE::DOT, {left, body.Load(stack.node, {expert(body, at[0], at[1]), at[2], k.index[0]})},
                       k.nodes);
    };
    const EXPRS shape = {_rows.count, Int(_model.routed_experts), stack.node.Shape()[1]};
    return _build.Operation(
        experts, name, {input, routes, stack}, [&] { return _build.Compute(shape, element); }, "ExpertFFN");
  };
  const VALUE gate = Activate(experts, product("Linear_gate", GATE, x));
  const VALUE outputs = product("Linear_down", DOWN, Multiply(experts, gate, product("Linear_up", UP, x)));

  const auto mixed = [&](BODY_BUILDER& body, const EXPRS& at) {
    const auto over_routes = [&](const std::function<SCALAR(SCALAR, EXPR)>& term) {
      return body.Fold(OPCODE::SUM, EXPRS{Int(_model.routed_experts)}, [&](const EXPRS& route) {
        return term(body.Load(probabilities.node, {at[0], expert(body, at[0], route[0])}), route[0]);
      });
    };
    const SCALAR sum = over_routes([&](SCALAR share, EXPR route) {
      return share * body.Load(outputs.node, {at[0], route, at[1]});
    });
    return _model.renormalises_routes ? sum / over_routes([](SCALAR share, EXPR) { return share; }) : sum;
  };
  x.node.Set_attr(sharding::ROLE_KEY, sharding::EXPERT_INPUT);
  outputs.node.Set_attr(sharding::ROLE_KEY, sharding::EXPERT_DEPTH);
  VALUE mix = _build.Operation(experts, "Mix", {outputs, probabilities, routes},
                               [&] { return _build.Compute(x.node.Shape(), mixed); });
  mix.node.Set_attr(sharding::ROLE_KEY, sharding::EXPERT_SUM);
  return mix;
}

}  // namespace air::checkpoint
