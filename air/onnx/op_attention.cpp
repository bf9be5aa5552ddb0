// Attention, and the operators that stand around it or in its place.
#include <cmath>

#include "air/onnx/heads.h"
#include "air/onnx/stretch.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

// Gives each of `heads` the one of axis 1 that its group shares.
NODE_PTR Share_heads(TENSOR_BUILDER& build, NODE_PTR x, EXPR heads) {
  const EXPR group = heads / x.Shape()[1];
  build.Unify(group * x.Shape()[1], heads,
              [&] { return fmt::format("{} heads cannot share {}", heads.Text(), x.Shape()[1].Text()); });
  return build.View(x, With(x.Shape(), 1, heads), [&](const EXPRS& index) { return With(index, 1, index[1] / group); });
}

NODE_PTR Scaled(TENSOR_BUILDER& build, NODE_PTR x, const std::function<SCALAR(BUILDER&)>& factor) {
  return build.Map({x}, [&](SCALAR value) {
    return Cast(Widen(value) * Cast(factor(value.Builder()), Widen(value).Dtype()), x.Dtype());
  });
}

// The attribute, or else one over the root of a head's width.
SCALAR Scale(ONNX_CALL& call, BUILDER& body, EXPR width) {
  const double scale = call.Float("scale", 0);
  return scale != 0 ? Literal(body, DTYPE::F64, scale) : 1 / Sqrt(Cast(Value_of(body, width), DTYPE::F64));
}

// Which keys each query sees: by the mask, by position, and by the number of keys in use.
class ATTENTION_MASK {
 public:
  ATTENTION_MASK(ONNX_CALL& call, EXPRS scores)
      : _build(call.Builder()),
        _shape(std::move(scores)),
        _mask(call.Optional(3)),
        _past(call.Optional(4)),
        _used(call.Optional(6)),
        _left(Window_size(call, "left_window_size")),
        _right(Window_size(call, "right_window_size")) {
    if (call.Int("is_causal", 0) != 0) _right = 0;
    if (_used) Require_shape(_build, _used, {_shape[0]}, "nonpad_kv_seqlen");
    if (!_mask) return;
    _mask = STRETCH(call.Context(), {Part(_mask.Shape(), 0, Axis(-1, _mask.Rank())), Part(_shape, 0, 3)}).Of(_mask, 1);
    const EXPRS outer = Part(_mask.Shape(), 0, Axis(-1, _mask.Rank()));
    if (_build.Broadcast_shapes(outer, Part(_shape, 0, 3)).size() != 3) Fail("its mask has more than four axes");
    for (size_t i = 0; i < outer.size(); ++i) {
      if (_shape[3 - outer.size() + i] == 1) call.Glob().Require(-outer[i] + 1, "its mask is larger than its scores");
    }
  }

  NODE_PTR Masked(NODE_PTR scores) const {
    return _build.Compute(
        _shape, [&](BODY_BUILDER& body, const EXPRS& index) { return Biased(body, body.Load(scores, index), index); });
  }

  // Zeros in the rows that see no key, where softmax gives NaN. A NaN from the operands stays.
  NODE_PTR Without_empty_rows(NODE_PTR rows) const {
    if (!_mask && !_used && !_left) return rows;
    const EXPR one = _shape[0].Lift(1);
    EXPRS varying = {_used ? _shape[0] : one, one, _left || _right ? _shape[2] : one, one};
    if (_mask) varying = _build.Broadcast_shapes(varying, With(_mask.Shape(), _mask.Rank() - 1, one));
    const NODE_PTR peaks = _build.Compute(varying, [&](BODY_BUILDER& body, const EXPRS& index) {
      return body.Fold(OPCODE::GREATEST, Part(_shape, 3), [&](const EXPRS& key) {
        return Biased(body, Literal(body, DTYPE::F32, 0), With(index, 3, key[0]));
      });
    });
    return _build.Map({rows, peaks},
                      [](SCALAR x, SCALAR peak) { return Select(Equal(peak, -HUGE_VAL), x.Like(0), x); });
  }

 private:
  // Nothing for a side without a bound.
  static std::optional<int64_t> Window_size(ONNX_CALL& call, std::string_view name) {
    const int64_t size = call.Int(name, -1);
    if (size < -1) Fail("its {} must be -1 or more, not {}", name, size);
    return size < 0 || size > DIM_DATA::LIMIT ? std::nullopt : std::optional(size);
  }

  SCALAR Biased(BODY_BUILDER& body, SCALAR score, const EXPRS& index) const {
    const auto only_if = [&](SCALAR is_seen) { score = Select(is_seen, score, score.Like(-HUGE_VAL)); };
    if (_mask) {
      // A mask of one key broadcasts. Any other may end early.
      const EXPR key = _mask.Shape().back() == 1 && !_used ? index[3].Lift(0) : index[3];
      const EXPRS inside = Inside({key}, {_mask.Shape().back()});
      const EXPRS outer = Broadcast_index(Part(_mask.Shape(), 0, _mask.Rank() - 1), Part(index, 0, 3));
      const SCALAR given = body.Load(_mask, Chained({outer, {key}}), inside);
      if (_mask.Dtype() != DTYPE::BOOL) score = score + Cast(given, score.Dtype());
      only_if(_mask.Dtype() == DTYPE::BOOL ? given : Within_guard(body, inside));
    }
    const SCALAR used = _used ? Cast(body.Load(_used, {index[0]}), DTYPE::I64) : SCALAR();
    if (_used) only_if(Value_of(body, index[3]) < used);
    // The queries follow the past keys, or else are the last of the keys in use.
    const bool ends_at_used = _used && !_past;
    const EXPR behind = index[2] - index[3] + (_past ? _past.Shape()[2] : _shape[2].Lift(0));
    if (_left)
      only_if(ends_at_used ? used <= Value_of(body, _shape[2] - behind + *_left)
                           : Within_guard(body, {-behind + *_left}));
    if (_right)
      only_if(ends_at_used ? Value_of(body, _shape[2] - behind - *_right) <= used
                           : Within_guard(body, {behind + *_right}));
    return score;
  }

  TENSOR_BUILDER& _build;
  EXPRS _shape;
  NODE_PTR _mask, _past, _used;
  std::optional<int64_t> _left, _right;
};

NODE_PTR Import_attention(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const bool is_joined = call.Input(0).Rank() == 3;
  const auto heads = [&](size_t position, std::string_view count) {
    return is_joined ? Split_heads(build, call.Input(position, 3), call.Count(count)) : call.Input(position, 4);
  };
  const auto with_past = [&](size_t position) {
    const NODE_PTR fresh = heads(position, "kv_num_heads");
    call.Set_output(position,
                    call.Has_input(position + 3) ? build.Concat({call.Input(position + 3, 4), fresh}, 2) : fresh);
    return call.Output(position);
  };
  const NODE_PTR queries = heads(0, "q_num_heads");
  const EXPRS shape = queries.Shape();
  const NODE_PTR keys = Share_heads(build, with_past(1), shape[1]);
  const NODE_PTR values = Share_heads(build, with_past(2), shape[1]);
  const auto scale = [&](BUILDER& body) { return Scale(call, body, shape[3]); };
  const auto root = [&](BUILDER& body) { return Sqrt(scale(body)); };
  const auto product = [&](NODE_PTR left, NODE_PTR right) {
    return build.Matmul(left, build.Transpose(right, {0, 1, 3, 2}));
  };

  // 16-bit scores could overflow, so their operands share the scale.
  NODES stages = {Is_half(queries.Dtype()) ? product(Scaled(build, queries, root), Scaled(build, keys, root))
                                           : Scaled(build, product(queries, keys), scale)};
  const double cap = call.Float("softcap", 0);
  stages.push_back(cap > 0 ? Activated(build, stages[0], {"ScaledTanh", cap, 1 / cap}) : stages[0]);
  const ATTENTION_MASK mask(call, stages[0].Shape());
  stages.push_back(mask.Masked(stages[1]));
  const NODE_PTR weights = build.Softmax(stages[2], {3});
  if (call.Wants_output(3)) {
    stages.push_back(mask.Without_empty_rows(weights));
    call.Set_output(3, stages[Axis(call.Int("qk_matmul_output_mode", 0), stages.size())]);
  }
  const NODE_PTR result = mask.Without_empty_rows(build.Matmul(weights, Converted(build, values, queries.Dtype())));
  return is_joined ? Join_heads(build, result) : result;
}

NODE_PTR Import_rotary_embedding(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const bool is_joined = call.Input(0).Rank() == 3;
  const NODE_PTR x = is_joined ? Split_heads(build, call.Input(0), call.Count("num_heads")) : call.Input(0, 4);
  const EXPRS shape = x.Shape();
  const EXPR rotated =
      call.Int("rotary_embedding_dim", 0) == 0 ? shape[3] : shape[3].Lift(call.Count("rotary_embedding_dim"));
  const EXPR half = rotated / 2;
  const NODE_PTR positions = call.Optional(3);
  if (positions) Require_shape(build, positions, {shape[0], shape[2]}, "position_ids");
  const EXPRS table = positions ? EXPRS{call.Input(1, 2).Shape()[0], half} : EXPRS{shape[0], shape[2], half};
  Require_shape(build, call.Input(1), table, "cosines");
  Require_shape(build, call.Input(2), table, "sines");
  const ROTATION rotation{call.Input(1), call.Input(2), rotated, call.Int("interleaved", 0) != 0};
  const NODE_PTR result = Rotated(build, x, rotation, [&](BODY_BUILDER& body, const EXPRS& token) {
    return positions ? EXPRS{Data_index(body, positions, token, table[0])} : token;
  });
  return is_joined ? Join_heads(build, result) : result;
}

NODE_PTR Import_linear_attention(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const std::string_view rule = call.Choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const int64_t shared = call.Count("kv_num_heads");
  const auto heads = [&](size_t position, int64_t count) {
    return Split_heads(build, Widened(build, call.Input(position, 3)), count);
  };
  const NODE_PTR queries = heads(0, call.Count("q_num_heads"));
  const NODE_PTR keys = heads(1, shared);
  const NODE_PTR values = heads(2, shared);
  const EXPR steps = queries.Shape()[2];
  const EXPRS shape = {keys.Shape()[0], keys.Shape()[1], keys.Shape()[3], values.Shape()[3]};
  const NODE_PTR initial = call.Has_input(3) ? Widened(build, call.Input(3)) : Filled(build, shape, keys.Dtype(), 0);
  Require_shape(build, initial, shape, "past_state");

  REPEAT_BUILDER repeat(build, call.Context().Size_name(), {steps}, {initial});
  // This step's row of each head.
  const auto row = [&](NODE_PTR all) {
    Require_shape(build, all, With(all.Shape(), 2, steps), "inputs");
    return Sliced(build, all, 2, repeat.Counter(), steps.Lift(1));
  };
  const auto column = [&](NODE_PTR all) { return build.Transpose(row(all), {0, 1, 3, 2}); };
  NODE_PTR state = repeat.Carried(0);
  if (rule.starts_with("gated"))
    state = build.Map({state, build.Map({column(heads(4, shared))}, Exp)},
                      [](SCALAR held, SCALAR decay) { return held * decay; });
  NODE_PTR update = row(values);
  if (rule.ends_with("delta")) {
    const NODE_PTR rates = row(heads(5, call.Input(5, 3).Shape()[2] == 1 ? 1 : shared));
    update = build.Map({update, build.Matmul(row(keys), state), rates},
                       [](SCALAR value, SCALAR recalled, SCALAR rate) { return rate * (value - recalled); });
  }
  state = build.Map({state, column(keys), update},
                    [](SCALAR held, SCALAR key, SCALAR value) { return held + key * value; });
  const NODE_PTR read = build.Matmul(row(queries), Share_heads(build, state, queries.Shape()[1]));
  const auto results = repeat.Finish({state}, {Picked(build, read, 2, steps.Lift(0))});

  call.Set_output(1, Converted(build, results.carried[0], call.Input(call.Has_input(3) ? 3 : 0).Dtype()));
  const NODE_PTR outputs = Scaled(build, Axis_moved(build, results.stacked[0], 0, 2),
                                  [&](BUILDER& body) { return Scale(call, body, shape[2]); });
  return Converted(build, Join_heads(build, outputs), call.Input(0).Dtype());
}

NODE_PTR Import_causal_conv_with_state(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0, 3);
  const int64_t taps = Fixed(call.Input(1, 3).Shape()[2], "the filter's length");
  const EXPRS carried = With(x.Shape(), 2, call.Glob().Int(taps - 1));
  const NODE_PTR past = call.Has_input(3) ? call.Input(3) : Filled(build, carried, x.Dtype(), 0);
  Require_shape(build, past, carried, "past_state");
  const NODE_PTR whole = build.Concat({past, x}, 2);
  call.Set_output(1, Sliced(build, whole, 2, x.Shape()[2], carried[2]));
  const WINDOW window{taps, 1, 1, call.Glob().Int(0), call.Glob().Int(0)};
  NODE_PTR y = build.Conv(whole, call.Input(1), {&window, 1}, Fixed(x.Shape()[1], "the number of channels"));
  if (call.Has_input(2)) y = Plus(build, y, Along(build, call.Input(2), y, 1));
  return call.Choice("activation", {"none", "silu", "swish"}) == "none" ? y : Activated(build, y, {"Swish"});
}

}  // namespace

OPERATORS Attention_operators() {
  return {
      {"Attention", Import_attention},
      {"CausalConvWithState", Import_causal_conv_with_state},
      {"LinearAttention", Import_linear_attention},
      {"RotaryEmbedding", Import_rotary_embedding},
  };
}

}  // namespace air::onnx
