// The experts' matrices are stacks, and each product reads the matrix that a token's route names. So only routed
// experts are computed, and the graph does not grow with their number.
#include <cmath>
#include <limits>

#include "air/checkpoint/blocks.h"

namespace air::checkpoint {
namespace {

constexpr size_t GATE = 0;
constexpr size_t UP = 1;
constexpr size_t DOWN = 2;

// i32: how many of its row beat each element, where the earlier one wins a tie.
NODE_PTR Ranks_in_rows(TENSOR_BUILDER& build, NODE_PTR values) {
  return build.Compute(values.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    const SCALAR own = body.Load(values, at);
    return body.Fold(OPCODE::SUM, EXPRS{values.Shape()[1]}, [&](const EXPRS& other) {
      const SCALAR rival = body.Load(values, {at[0], other[0]});
      const SCALAR wins = Select(Within_guard(body, {other[0] - at[1]}), own < rival, own <= rival);
      return Cast(wins, DTYPE::I32);
    });
  });
}

}  // namespace

// Mixtral's checkpoints keep the name that its module once had.
std::string BLOCKS::Stored_block(const MODULE& layer) const {
  const std::string older = layer.name + ".block_sparse_moe";
  return _build.Has_weight(older + ".gate.weight") ? older : Child_or_parent(layer, _model.expert_block).name;
}

VALUE BLOCKS::Expert_matrices(const MODULE& layer, size_t which) {
  const std::string experts = Stored_block(layer) + ".experts";
  const int64_t columns = which == DOWN ? _model.hidden : _model.expert_width;
  const int64_t depth = which == DOWN ? _model.expert_width : _model.hidden;
  if (_model.swiglu_limit != 0 && !_build.Has_weight(experts + ".0.gate_proj.weight")) {
    return _build.Stack_part(experts + (which == DOWN ? ".down_proj" : ".gate_up_proj"), _model.experts,
                             which == DOWN ? columns : 2 * columns, depth, _options.weights, 0, 1, true);
  }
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

// i32[rows, routed]: the likeliest experts. The lower number wins a tie.
VALUE BLOCKS::Route(const MODULE& router, const VALUE& probabilities) {
  const EXPRS experts = {Int(_model.experts)};
  return _build.Operation(router, "TopK", {probabilities}, [&] {
    const NODE_PTR ranks = Ranks_in_rows(_build, probabilities.node);
    return _build.Compute({_rows.count, Int(_model.routed_experts)}, [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Fold(OPCODE::GREATEST, experts, [&](const EXPRS& expert) {
        const SCALAR has_place = Equal(body.Load(ranks, {at[0], expert[0]}), Cast(Value_of(body, at[1]), DTYPE::I32));
        return Select(has_place, Cast(Value_of(body, expert[0]), DTYPE::I32), Literal(body, DTYPE::I32, 0));
      });
    });
  });
}

// [rows, experts]: each expert's share of a token that is routed to it, before any renormalisation.
VALUE BLOCKS::Router_scores(const MODULE& router, const std::string& stored, const VALUE& x) {
  const bool is_scaled = _model.routing == ROUTER::SCALED_SOFTMAX;
  VALUE input = x;
  if (is_scaled) {
    const VALUE normed = Norm_with({.epsilon = _model.epsilon, .has_weights = false}, router, {"norm", "*RMSNorm"}, x);
    const VALUE scale = _build.Vector(stored + ".scale", _model.hidden);
    input = Compute(router, "Mul", {normed, scale}, x.node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Load(normed.node, at) * body.Load(scale.node, {at[1]}) * (1 / std::sqrt(_model.hidden));
    });
  }
  // A router is small, and a slight error in it picks another expert, so it is never put into blocks.
  const VALUE weights = Float_matrix(stored + (is_scaled ? ".proj.weight" : ".weight"), _model.experts);
  VALUE logits = _build.Operation(is_scaled ? _build.Child(router, {"proj", "Linear"}) : router, "Linear",
                                  {input, weights}, [&] { return Product(input.node, weights.node); });
  if (_model.router.has_bias) {
    const VALUE bias = _build.Vector(stored + ".bias", _model.experts);
    logits = Compute(router, "Add", {logits, bias}, logits.node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Load(logits.node, at) + body.Load(bias.node, {at[1]});
    });
  }
  if (_model.routing != ROUTER::GROUPED_SIGMOID)
    return _build.Operation(router, "Softmax", {logits}, [&] { return _build.Softmax(logits.node, {1}); });
  return _build.Operation(router, "Sigmoid", {logits},
                          [&] { return Each({logits}, [](const SCALARS& logit) { return Sigmoid(logit[0]); }); });
}

// What the choice goes by: the scores with their bias, or the lowest float outside the groups whose best two are best.
VALUE BLOCKS::Within_best_groups(const MODULE& router, const std::string& stored, const VALUE& scores) {
  constexpr double LOWEST = std::numeric_limits<float>::lowest();
  const VALUE bias = _build.Vector(stored + ".e_score_correction_bias", _model.experts);
  VALUE biased = Compute(router, "Add", {scores, bias}, scores.node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    return body.Load(scores.node, at) + body.Load(bias.node, {at[1]});
  });
  if (_model.routed_groups == _model.expert_groups) return biased;
  const int64_t size = _model.experts / _model.expert_groups;
  const auto best_pair = [&](BODY_BUILDER& body, const EXPRS& at) {
    return body.Fold(OPCODE::GREATEST, EXPRS{Int(size), Int(size)}, [&](const EXPRS& pair) {
      const auto member = [&](EXPR which) { return body.Load(biased.node, {at[0], at[1] * size + which}); };
      const SCALAR sum = member(pair[0]) + member(pair[1]);
      return Select(Within_guard(body, pair[0] < pair[1]), sum, sum.Like(LOWEST));
    });
  };
  return _build.Operation(router, "TopK_groups", {biased}, [&] {
    const NODE_PTR ranks = Ranks_in_rows(_build, _build.Compute(Row_shape({_model.expert_groups}), best_pair));
    return _build.Compute(biased.node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR own = body.Load(biased.node, at);
      const SCALAR is_kept = body.Load(ranks, {at[0], at[1] / size}) < static_cast<double>(_model.routed_groups);
      return Select(is_kept, own, own.Like(LOWEST));
    });
  });
}

VALUE BLOCKS::Experts(const MODULE& layer, const VALUE& x) {
  const MODULE block = Child_or_parent(layer, _model.expert_block);
  const MODULE router = _build.Child(block, _model.router);
  const MODULE experts = _build.Child(block, _model.expert_stack);
  const std::string stored_router = Stored_block(layer) + "." + _model.router.name;
  const VALUE scores = Router_scores(router, stored_router, x);
  const VALUE routes = Route(
      router, _model.routing == ROUTER::GROUPED_SIGMOID ? Within_best_groups(router, stored_router, scores) : scores);
  const auto expert = [&](BODY_BUILDER& body, EXPR row, EXPR route) {
    return body.Checked(body.Load(routes.node, {row, route}), Int(_model.experts));
  };

  const VALUE shares =
      Compute(router, "Shares", {scores, routes}, routes.node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
        return body.Fold(OPCODE::SUM, EXPRS{Int(_model.experts)}, [&](const EXPRS& each) {
          const SCALAR score = body.Load(scores.node, {at[0], each[0]});
          return Select(Equal(body.Load(routes.node, at), Cast(Value_of(body, each[0]), DTYPE::I32)), score,
                        score.Like(0));
        });
      });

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
  const VALUE input = _model.has_experts_beside_mlp ? Norm(layer, {"pre_feedforward_layernorm_2", "*RMSNorm"}, x) : x;
  const int64_t width = _model.expert_width;
  const double limit = _model.swiglu_limit;
  VALUE inner;
  if (limit == 0) {
    const VALUE gate = Activate(experts, product("Linear_gate", GATE, input));
    inner = Multiply(experts, gate, product("Linear_up", UP, input));
  } else {
    // A checkpoint has the gates and the ups in alternate columns, and a GGUF file apart.
    const bool are_apart = _build.Has_weight(experts.name + ".0.gate_proj.weight");
    const std::string stem = experts.name + (are_apart ? ".gate" : ".gate_up");
    const int64_t columns = are_apart ? width : 2 * width;
    std::vector<VALUE> inputs = {product(are_apart ? "Linear_gate" : "Linear_gate_up", GATE, input),
                                 _build.Flat(stem + "_proj_bias", {_model.experts, columns}), routes};
    if (are_apart) {
      inputs.push_back(product("Linear_up", UP, input));
      inputs.push_back(_build.Flat(experts.name + ".up_proj_bias", {_model.experts, columns}));
    }
    const auto clamped_swiglu = [&](BODY_BUILDER& body, const EXPRS& at) {
      const auto biased = [&](bool is_up) {
        const size_t first = are_apart && is_up ? 3 : 0;
        const EXPR column = are_apart ? at[2] : at[2] * 2 + (is_up ? 1 : 0);
        return body.Load(inputs[first].node, {at[0], at[1], column}) +
               body.Load(inputs[first + 1].node, {expert(body, at[0], at[1]) * columns + column});
      };
      const SCALAR gate = Min(biased(false), limit);
      return (Clamp(biased(true), -limit, limit) + 1) * gate * Sigmoid(gate * _model.swiglu_alpha);
    };
    inner = Compute(experts, "Activation", inputs, Row_shape({_model.routed_experts, width}), clamped_swiglu);
  }
  const VALUE outputs = product("Linear_down", DOWN, inner);

  std::vector<VALUE> mix_inputs = {outputs, shares};
  const bool is_scaled = _model.routing == ROUTER::SCALED_SOFTMAX;
  if (is_scaled)
    mix_inputs.insert(mix_inputs.end(), {routes, _build.Vector(stored_router + ".per_expert_scale", _model.experts)});
  const auto weighted_sum = [&](BODY_BUILDER& body, EXPR row, const std::function<SCALAR(EXPR route)>& value) {
    const auto over_routes = [&](const std::function<SCALAR(SCALAR, EXPR)>& term) {
      return body.Fold(OPCODE::SUM, EXPRS{Int(_model.routed_experts)}, [&](const EXPRS& route) {
        return term(body.Load(shares.node, {row, route[0]}), route[0]);
      });
    };
    SCALAR sum = over_routes([&](SCALAR share, EXPR route) {
      return (is_scaled ? share * body.Load(mix_inputs[3].node, {expert(body, row, route)}) : share) * value(route);
    });
    if (_model.renormalises_routes) {
      const SCALAR total = over_routes([](SCALAR share, EXPR) { return share; });
      // Sigmoids may all be 0.
      sum = sum / (_model.routing == ROUTER::GROUPED_SIGMOID ? total + 1e-20 : total);
    }
    return _model.route_scale == 1 ? sum : sum * _model.route_scale;
  };
  input.node.Set_attr(sharding::ROLE_KEY, sharding::EXPERT_INPUT);
  routes.node.Set_attr(sharding::ROLE_KEY, sharding::EXPERT_ROUTES);
  routes.node.Set_attr(sharding::EXPERTS_KEY, _model.experts);
  shares.node.Set_attr(sharding::ROLE_KEY, sharding::EXPERT_SHARES);
  outputs.node.Set_attr(sharding::ROLE_KEY, sharding::EXPERT_DEPTH);
  VALUE mix = Compute(experts, "Mix", mix_inputs, x.node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    return weighted_sum(body, at[0], [&](EXPR route) { return body.Load(outputs.node, {at[0], route, at[1]}); });
  });
  mix.node.Set_attr(sharding::ROLE_KEY, sharding::EXPERT_SUM);
  if (limit != 0) {
    // Apart, so that it is added once when the mix is a sum over devices.
    const VALUE bias = _build.Flat(experts.name + ".down_proj_bias", {_model.experts, _model.hidden});
    mix =
        Compute(experts, "Add", {mix, bias, shares, routes}, x.node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
          const auto own = [&](EXPR route) {
            return body.Load(bias.node, {expert(body, at[0], route) * _model.hidden + at[1]});
          };
          return body.Load(mix.node, at) + weighted_sum(body, at[0], own);
        });
  }
  if (_model.shared_expert_width == 0) return mix;
  return Add(block, "Add", mix, Mlp(_build.Child(block, {"shared_experts", "*MLP"}), x, _model.shared_expert_width));
}

}  // namespace air::checkpoint
