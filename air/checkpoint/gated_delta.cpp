// The gated delta rule. Each value head keeps a matrix S, in a state [sequence, head, value element, key element]. For
// each token:
//
//   S = decay * S        u = rate * (v - S k)        S = S + u k'        result = S q
//
// A sequence's first token takes S as zeros, whatever the state holds.
#include <bit>
#include <cmath>

#include "air/checkpoint/blocks.h"
#include "air/decoder/interface.h"

namespace air::checkpoint {
namespace {

using TERM = std::function<SCALAR(EXPR)>;

SCALAR Softplus(SCALAR x) { return Max(x, 0) + Log(1 + Exp(-Abs(x))); }

SCALAR Sum_over(BODY_BUILDER& body, EXPR extent, const TERM& term) {
  return body.Fold(OPCODE::SUM, EXPRS{extent}, [&](const EXPRS& at) { return term(at[0]); });
}

SCALAR Dot_over(BODY_BUILDER& body, EXPR extent, const TERM& left, const TERM& right) {
  const AXES k = body.New_axes(EXPRS{extent});
  return body.Fold(OPCODE::DOT, {left(k.index[0]), right(k.index[0])}, k.nodes);
}

// The inverse of I + A as [heads, 1, n, n], for a strictly lower triangular A of [heads, n, n] and n a power of two.
// The inverted blocks on the diagonal double in size, since the inverse of [P 0; B Q] is [P' 0; -Q' B P' Q'] where P'
// and Q' are those of P and Q. This is forward substitution, and as stable; a series in powers of A is not.
NODE_PTR Invert_unit_triangle(TENSOR_BUILDER& build, NODE_PTR lower) {
  const EXPR heads = lower.Shape()[0];
  const int64_t size = lower.Shape()[1].Evaluate({});
  const auto blocks = [&](int64_t count, int64_t side) {
    return EXPRS{heads, heads.Lift(count), heads.Lift(side), heads.Lift(side)};
  };
  NODE_PTR inverse = build.Compute(blocks(size / 2, 2), [&](BODY_BUILDER& body, const EXPRS& at) {
    const SCALAR below = body.Load(lower, {at[0], at[1] * 2 + at[2], at[1] * 2 + at[3]});
    return Select(Within_guard(body, Equal(at[2], at[3])), below.Like(1), -below);
  });
  for (int64_t side = 2; side < size; side *= 2) {
    const int64_t pairs = size / side / 2;
    const NODE_PTR right = build.Compute(blocks(pairs, side), [&](BODY_BUILDER& body, const EXPRS& at) {
      const EXPR first = at[1] * (2 * side);
      return Sum_over(body, heads.Lift(side), [&](EXPR k) {
        return body.Load(lower, {at[0], first + side + at[2], first + k}) *
               body.Load(inverse, {at[0], at[1] * 2, k, at[3]});
      });
    });
    const NODE_PTR corner = build.Compute(blocks(pairs, side), [&](BODY_BUILDER& body, const EXPRS& at) {
      return Sum_over(body, heads.Lift(side), [&](EXPR k) {
        return body.Load(inverse, {at[0], at[1] * 2 + 1, at[2], k}) * body.Load(right, {at[0], at[1], k, at[3]});
      });
    });
    inverse = build.Compute(blocks(pairs, 2 * side), [&](BODY_BUILDER& body, const EXPRS& at) {
      const EXPR row = at[2];
      const EXPR column = at[3];
      return body.Load(inverse, {at[0], at[1] * 2, row, column}, row < side && column < side) +
             body.Load(inverse, {at[0], at[1] * 2 + 1, row - side, column - side}, row >= side && column >= side) -
             body.Load(corner, {at[0], at[1], row - side, column}, row >= side && column < side);
    });
  }
  return inverse;
}

}  // namespace

NODE_PTR BLOCKS::Delta_state(const MODULE& module) {
  const DELTA_SIZES& sizes = _model.delta;
  return State(module.name + std::string(decoding::RECURRENT_SUFFIX), DTYPE::F32,
               {_options.max_batch, sizes.value_heads, sizes.value_size, sizes.key_size});
}

// One token of each sequence.
VALUE BLOCKS::Delta_step(const MODULE& module, const DELTA_INPUTS& in) {
  const DELTA_SIZES& sizes = _model.delta;
  // In each of these, `at` starts with the row, the value head and the value's element.
  const auto index = [&](BODY_BUILDER& body, const EXPRS& at, EXPR k) {
    return EXPRS{Sequence(body, at[0]), at[1], at[2], k};
  };
  const auto applied = [&](BODY_BUILDER& body, const EXPRS& at, NODE_PTR matrix, const VALUE& vector) {
    return Sum_over(body, Int(sizes.key_size), [&](EXPR k) {
      return body.Load(matrix, index(body, at, k)) * body.Load(vector.node, {at[0], _model.delta.Key_head(at[1]), k});
    });
  };
  const auto decayed = [&](BODY_BUILDER& body, const EXPRS& at, SCALAR old) {
    const SCALAR kept = old * Exp(body.Load(in.log_decay.node, {at[0], at[1]}));
    return Select(Within_guard(body, Position(body, at[0]) > 0), kept, kept.Like(0));
  };
  NODE_PTR state;
  const VALUE update = _build.Operation(module, "Delta", With_places({in.key, in.value, in.log_decay, in.rate}), [&] {
    state = Delta_state(module);
    return _build.Compute(in.value.node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR recalled = decayed(body, at, applied(body, at, state, in.key));
      return body.Load(in.rate.node, {at[0], at[1]}) * (body.Load(in.value.node, at) - recalled);
    });
  });
  const auto write = [&](BODY_BUILDER& body, const EXPRS& at) {
    const SCALAR added = body.Load(update.node, {at[0], at[1], at[2]}) *
                         body.Load(in.key.node, {at[0], _model.delta.Key_head(at[1]), at[3]});
    const EXPRS own = index(body, at, at[3]);
    return body.Place(state, own, decayed(body, at, body.Load(state, own)) + added);
  };
  const VALUE written = Compute(module, "KVWrite", With_places({update, in.key, in.log_decay}),
                                Row_shape({sizes.value_heads, sizes.value_size, sizes.key_size}), write);
  return Compute(module, "Recall", With_places({written, in.query}), in.value.node.Shape(),
                 [&](BODY_BUILDER& body, const EXPRS& at) { return applied(body, at, written.node, in.query); });
}

// Consecutive tokens, as matrix products. With a row for each token, D[t, s] the decay from token s to token t, and
// d[t] that from the start to token t:
//
//   (I + A) U = rate * (V - d * K S')          where A is rate * D * K K' below the diagonal
//   results = d * Q S' + (D * Q K') U          with D zero above the diagonal
//   S = d[last] * S + U' (D[last] * K)
VALUE BLOCKS::Delta_chunk(const MODULE& module, const DELTA_INPUTS& in) {
  const EXPR heads = Int(_model.delta.value_heads);
  const EXPR key_size = Int(_model.delta.key_size);
  const EXPR value_size = Int(_model.delta.value_size);
  const EXPR tokens = _rows.count;
  const EXPR last = Max(tokens - 1, 0);
  const EXPR padded = Int(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(Max(tokens, 2).Range().max))));
  NODE_PTR state;
  NODE_PTR start;
  NODE_PTR elapsed;  // [heads, tokens]: the logarithm of d.
  const auto since_start = [&](BODY_BUILDER& body, EXPR head, EXPR t) { return Exp(body.Load(elapsed, {head, t})); };
  const auto between = [&](BODY_BUILDER& body, EXPR head, EXPR t, EXPR s) {
    return Exp(Min(body.Load(elapsed, {head, t}) - body.Load(elapsed, {head, s}), 0));
  };
  // D * X K', for X the queries or the keys.
  const auto decayed_scores = [&](const VALUE& x) {
    const EXPRS shape = {Int(_model.delta.key_heads), tokens, tokens};
    const NODE_PTR scores = _build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& at) {
      return Dot_over(
          body, key_size,
          [&](EXPR k) {
            return body.Load(x.node, {at[1], at[0], k});
          },
          [&](EXPR k) {
            return body.Load(in.key.node, {at[2], at[0], k});
          });
    });
    return _build.Compute({heads, tokens, tokens}, [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR score =
          between(body, at[0], at[1], at[2]) * body.Load(scores, {_model.delta.Key_head(at[0]), at[1], at[2]});
      return Select(Within_guard(body, at[2] <= at[1]), score, score.Like(0));
    });
  };
  // An element of d * X S', at a head, a token and a value's element.
  const auto recalled = [&](BODY_BUILDER& body, const EXPRS& at, const VALUE& x) {
    const SCALAR dot = Dot_over(
        body, key_size,
        [&](EXPR k) {
          return body.Load(x.node, {at[1], _model.delta.Key_head(at[0]), k});
        },
        [&](EXPR k) {
          return body.Load(start, {at[0], at[2], k});
        });
    return dot * since_start(body, at[0], at[1]);
  };
  const EXPRS by_head = {heads, tokens, value_size};
  const EXPRS matrices = {heads, value_size, key_size};

  const VALUE updates = _build.Operation(module, "Delta", With_places({in.key, in.value, in.log_decay, in.rate}), [&] {
    state = Delta_state(module);
    start = _build.Compute(matrices, [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Load(state, {Sequence(body, Int(0)), at[0], at[1], at[2]}, Position(body, Int(0)) > 0);
    });
    elapsed = _build.Compute({heads, tokens}, [&](BODY_BUILDER& body, const EXPRS& at) {
      return Sum_over(body, tokens, [&](EXPR s) { return body.Load(in.log_decay.node, {s, at[0]}, s <= at[1]); });
    });
    const NODE_PTR overlaps = decayed_scores(in.key);
    const NODE_PTR lower = _build.Compute({heads, padded, padded}, [&](BODY_BUILDER& body, const EXPRS& at) {
      const CONDITION is_token = at[1] < tokens;
      return body.Load(in.rate.node, {at[1], at[0]}, is_token) * body.Load(overlaps, at, is_token && at[2] < at[1]);
    });
    const NODE_PTR inverse = Invert_unit_triangle(_build, lower);
    const NODE_PTR errors = _build.Compute(by_head, [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR error = body.Load(in.value.node, {at[1], at[0], at[2]}) - recalled(body, at, in.key);
      return error * body.Load(in.rate.node, {at[1], at[0]});
    });
    return _build.Compute(by_head, [&](BODY_BUILDER& body, const EXPRS& at) {
      return Dot_over(
          body, tokens,
          [&](EXPR s) {
            return body.Load(inverse, {at[0], Int(0), at[1], s});
          },
          [&](EXPR s) {
            return body.Load(errors, {at[0], s, at[2]});
          });
    });
  });
  const VALUE written = _build.Operation(module, "KVWrite", With_places({updates, in.key, in.log_decay}), [&] {
    const NODE_PTR faded = _build.Compute({heads, tokens, key_size}, [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Load(in.key.node, {at[1], _model.delta.Key_head(at[0]), at[2]}) * between(body, at[0], last, at[1]);
    });
    const NODE_PTR added = _build.Compute(matrices, [&](BODY_BUILDER& body, const EXPRS& at) {
      return Dot_over(
          body, tokens,
          [&](EXPR t) {
            return body.Load(updates.node, {at[0], t, at[1]});
          },
          [&](EXPR t) {
            return body.Load(faded, {at[0], t, at[2]});
          });
    });
    return _build.Compute(matrices, [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR next = body.Load(start, at) * since_start(body, at[0], last) + body.Load(added, at);
      return body.Place(state, {Sequence(body, Int(0)), at[0], at[1], at[2]}, next);
    });
  });
  return _build.Operation(module, "Recall", With_places({written, in.query}), [&] {
    const NODE_PTR weights = decayed_scores(in.query);
    const NODE_PTR earlier =
        _build.Compute(by_head, [&](BODY_BUILDER& body, const EXPRS& at) { return recalled(body, at, in.query); });
    const NODE_PTR results = _build.Compute(by_head, [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR recent = Dot_over(
          body, tokens,
          [&](EXPR s) {
            return body.Load(weights, {at[0], at[1], s});
          },
          [&](EXPR s) {
            return body.Load(updates.node, {at[0], s, at[2]});
          });
      return recent + body.Load(earlier, at);
    });
    return _build.Transpose(results, {1, 0, 2});
  });
}

VALUE BLOCKS::Gated_delta(const MODULE& layer, const VALUE& x) {
  constexpr double L2_EPSILON = 1e-6;
  const MODULE module = _build.Child(layer, {"linear_attn", "*GatedDeltaNet"});
  const DELTA_SIZES& sizes = _model.delta;
  const int64_t key_width = sizes.key_heads * sizes.key_size;
  const int64_t value_width = sizes.value_heads * sizes.value_size;
  const auto convolved = [&](const std::string& name, int64_t first, int64_t heads, int64_t size) {
    const COLUMNS own = {first, heads * size, 2 * key_width + value_width};
    const VALUE flat = Linear_part(module, {"in_proj_qkv", "Linear"}, "Linear_" + name, x, own);
    const MODULE convolution = _build.Child(module, {"conv1d", "Conv1d"});
    return Heads(module, name, Convolve(convolution, "_" + name, flat, own, _model.activation), {heads, size});
  };
  const auto with_length = [&](const std::string& name, int64_t first, double length) {
    const VALUE heads = convolved(name, first, sizes.key_heads, sizes.key_size);
    const auto element = [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR squares = Sum_over(body, Int(sizes.key_size), [&](EXPR k) {
        const SCALAR other = body.Load(heads.node, {at[0], at[1], k});
        return other * other;
      });
      return body.Load(heads.node, at) * (length / Sqrt(squares + L2_EPSILON));
    };
    return _build.Operation(
        module, "L2Norm_" + name, {heads}, [&] { return _build.Compute(heads.node.Shape(), element); }, "Norm");
  };
  DELTA_INPUTS in;
  in.query = with_length("query", 0, 1 / std::sqrt(sizes.key_size));
  in.key = with_length("key", key_width, 1);
  in.value = convolved("value", 2 * key_width, sizes.value_heads, sizes.value_size);
  const VALUE rates = Linear(module, {"in_proj_b", "Linear"}, x, sizes.value_heads);
  in.rate = _build.Operation(module, "Sigmoid", {rates},
                             [&] { return Each({rates}, [](const SCALARS& rate) { return Sigmoid(rate[0]); }); });
  const VALUE steps = Linear(module, {"in_proj_a", "Linear"}, x, sizes.value_heads);
  const VALUE bias = _build.Vector(module.name + ".dt_bias", sizes.value_heads);
  const VALUE speed = _build.Vector(module.name + ".A_log", sizes.value_heads);
  in.log_decay =
      Compute(module, "Decay", {steps, bias, speed}, steps.node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
        return -Exp(body.Load(speed.node, {at[1]})) *
               Softplus(body.Load(steps.node, at) + body.Load(bias.node, {at[1]}));
      });

  const VALUE recalled = _rows.Are_consecutive() ? Delta_chunk(module, in) : Delta_step(module, in);
  const PART norm = {"norm", "*RMSNormGated"};
  const std::vector<VALUE> inputs = {Norm_with({_model.epsilon}, module, norm, recalled),
                                     Heads(module, "gate", Linear(module, {"in_proj_z", "Linear"}, x, value_width),
                                           {sizes.value_heads, sizes.value_size})};
  const VALUE gated = _build.Operation(_build.Child(module, norm), "Gate", inputs, [&] {
    return Each(inputs, [](const SCALARS& v) { return v[0] * Silu(v[1]); });
  });
  return Linear(module, {"out_proj", "Linear"}, gated, _model.hidden, sharding::DEPTH);
}

}  // namespace air::checkpoint
