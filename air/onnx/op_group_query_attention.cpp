// The attention of decoders from onnxruntime-genai. The present keys and values are the past ones with the new rows
// scattered in, so the caller may give one buffer for both, and each query reads only the rows that it sees.
#include <cmath>

#include "air/onnx/heads.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

class GROUPED_ATTENTION {
 public:
  explicit GROUPED_ATTENTION(ONNX_CALL& call)
      : _call(call),
        _build(call.Builder()),
        _heads(call.Count("num_heads")),
        _kv_heads(call.Count("kv_num_heads")),
        _batch(call.Input(0, 3).Shape()[0]),
        _length(call.Input(0).Shape()[1]),
        _width(call.Input(0).Shape()[2] / (call.Has_input(1) ? _heads : _heads + 2 * _kv_heads)),
        _lasts(_build.Reshape(call.Input(5), {_batch})) {
    Refuse_what_is_not_supported();
    if (_heads % _kv_heads != 0) Fail("{} heads cannot share {}", _heads, _kv_heads);
    if (Is_float(_lasts.Dtype()) || Is_float(call.Input(6).Dtype())) Fail("its lengths must be integers");
    const EXPR past = call.Has_input(3) ? call.Input(3, 4).Shape()[2] : _batch.Lift(0);
    const auto known = call.Context().Known_sizes(call.Input(6));
    _total = known && known->size() == 1 ? known->at(0)
                                         : Measure(_build, call.Input(6), past + _length, call.Context().Size_name());
    call.Glob().Require(_total - _length, "its total_sequence_length is less than its new tokens");
    _capacity = Max(past, _total);
  }

  NODE_PTR Run() const {
    const NODE_PTR queries = Turned(Projection(0, 0, _heads));
    const NODE_PTR keys = Cache(3, Turned(Projection(1, _heads, _kv_heads)));
    const NODE_PTR values = Cache(4, Projection(2, _heads + _kv_heads, _kv_heads));
    _call.Set_output(1, keys);
    _call.Set_output(2, values);
    if (_call.Has_input(10)) Require_bias(_build, _call.Input(10), {_batch, _batch.Lift(_heads), _length, _total});
    if (_call.Has_input(11)) Require_shape(_build, _call.Input(11), {_batch.Lift(_heads)}, "head_sink");
    const EXPRS shape = {_batch, _length, _batch.Lift(_kv_heads), _batch.Lift(_heads / _kv_heads), _width};
    const NODE_PTR result = _build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& at) {
      return Cast(Element(body, at, queries, keys, values), queries.Dtype());
    });
    return _build.Reshape(result, {_batch, _length, _width * _heads});
  }

 private:
  void Refuse_what_is_not_supported() const {
    for (const std::string_view name : {"qk_output", "sliding_window_cache"}) Refuse_attribute(_call, name);
    for (const std::string_view name : {"k_quant_type", "v_quant_type"}) _call.Choice(name, {"NONE"});
    size_t position = 12;
    for (const std::string_view name : {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"})
      Refuse_input(_call, position++, name);
  }

  // Without an input of its own, it is the heads from `first` on of the queries' input.
  NODE_PTR Projection(size_t position, int64_t first, int64_t heads) const {
    const bool is_packed = !_call.Has_input(1);
    const NODE_PTR x = _call.Input(is_packed ? 0 : position);
    Require_shape(_build, x, {_batch, _length, _width * (is_packed ? _heads + 2 * _kv_heads : heads)},
                  "queries, keys and values");
    return Split_heads(_build, is_packed ? Sliced(_build, x, 2, _width * first, _width * heads) : x, heads);
  }

  // How many tokens a sequence has after this step.
  SCALAR Tokens(BODY_BUILDER& body, EXPR sequence) const { return Cast(body.Load(_lasts, {sequence}), DTYPE::I64) + 1; }

  // Where its new tokens start. Those of a padded prompt start at 0.
  EXPR Start(BODY_BUILDER& body, EXPR sequence) const {
    const SCALAR tokens = Tokens(body, sequence);
    return body.Checked(Select(0 < tokens, Max(tokens - Value_of(body, _length), 0), tokens.Like(-1)),
                        _total - _length + 1);
  }

  NODE_PTR Turned(NODE_PTR x) const {
    if (_call.Int("do_rotary", 0) == 0) return x;
    const EXPRS table = _call.Input(7, 2).Shape();
    const NODE_PTR positions = _call.Optional(9);
    if (positions) Require_shape(_build, positions, {_batch, _length}, "position_ids");
    const ROTATION rotation{_call.Input(7), _call.Input(8), table[1] * 2, _call.Int("rotary_interleaved", 0) != 0};
    return Rotated(_build, x, rotation, [&](BODY_BUILDER& body, const EXPRS& token) -> EXPRS {
      const SCALAR position =
          positions ? Cast(body.Load(positions, token), DTYPE::I64) : Value_of(body, Start(body, token[0]) + token[1]);
      return {body.Checked(position, table[0])};
    });
  }

  NODE_PTR Cache(size_t position, NODE_PTR fresh) const {
    const EXPRS none(4, _batch.Lift(0));
    const NODE_PTR past = _call.Has_input(3) ? _call.Input(position, 4)
                                             : Filled(_build, With(fresh.Shape(), 2, none[0]), fresh.Dtype(), 0);
    const EXPR rows = _call.Has_input(3) ? _call.Input(3).Shape()[2] : none[0];
    // onnxruntime-genai names the width of the cache's rows.
    _call.Context().Interface().Fix(_call.Glob(), past.Shape()[3], _width);
    Require_shape(_build, past, With(fresh.Shape(), 2, rows), "past keys and values");
    if (past.Dtype() != fresh.Dtype())
      Fail("its past is {}, but its keys are {}", Name_of(past.Dtype()), Name_of(fresh.Dtype()));
    const NODE_PTR room = _build.Pad(past, none, With(none, 2, _capacity - past.Shape()[2]));
    return Updated(_build, room, fresh.Shape(), 0, [&](BODY_BUILDER& body, NODE_PTR, const EXPRS& at) -> PLACEMENT {
      return {With(at, 2, Start(body, at[0]) + at[2]), body.Load(fresh, at)};
    });
  }

  // `at` is the sequence, the token, the head of the cache, the query's head among those that share it, and the
  // element. A sink is a key before the first, whose value is 0.
  SCALAR Element(BODY_BUILDER& body, const EXPRS& at, NODE_PTR queries, NODE_PTR keys, NODE_PTR values) const {
    const int64_t sinks = _call.Has_input(11) || _call.Int("smooth_softmax", 0) == 1 ? 1 : 0;
    const AXES slot = body.New_axes(EXPRS{_total + sinks});
    const AXES along = body.New_axes(EXPRS{_width});
    const EXPR key = slot.index[0] - sinks;
    const EXPR head = at[2] * (_heads / _kv_heads) + at[3];
    const SCALAR query = Widen(body.Load(queries, {at[0], head, at[1], along.index[0]}));
    const SCALAR cached = Widen(body.Load(keys, {at[0], at[2], Max(key, 0), along.index[0]}));
    SCALAR score = body.Fold(OPCODE::DOT, {query, cached}, along.nodes) * Score_scale(_call, _width);
    if (const double cap = _call.Float("softcap", 0); cap > 0) score = Apply(OPCODE::TANH, {score / cap}) * cap;
    if (_call.Has_input(10)) score = score + Score_bias(body, _call.Input(10), {at[0], head, at[1], Max(key, 0)});

    const EXPR tokens = body.Checked(Tokens(body, at[0]), _total + 1);
    const EXPR end = _call.Int("causal", 1) != 0 ? Min(Start(body, at[0]) + at[1] + 1, tokens) : tokens;
    const int64_t window = std::min(_call.Int("local_window_size", -1), DIM_DATA::LIMIT);
    const EXPR first = window > 0 ? Max(end - window, 0) : end.Lift(0);
    const SCALAR value = body.Load(values, {at[0], at[2], key, at[4]}, key >= 0);
    if (sinks == 0) return body.Attend(score, value, slot.nodes[0], false, {first, end});
    const SCALAR sink = _call.Has_input(11) ? Widen(body.Load(_call.Input(11), {head})) : score.Like(0);
    score = Select(Within_guard(body, key >= first), score,
                   Select(Within_guard(body, key < 0), sink, score.Like(-HUGE_VAL)));
    return body.Attend(score, value, slot.nodes[0], false, {end.Lift(0), end + 1});
  }

  ONNX_CALL& _call;
  TENSOR_BUILDER& _build;
  int64_t _heads, _kv_heads;
  EXPR _batch, _length, _width;
  NODE_PTR _lasts;  // The position of each sequence's last token.
  EXPR _total, _capacity;
};

}  // namespace

NODE_PTR Import_group_query_attention(ONNX_CALL& call) { return GROUPED_ATTENTION(call).Run(); }

}  // namespace air::onnx
