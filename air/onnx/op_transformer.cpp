// The blocks that ONNX Runtime's transformer optimiser writes, taken apart for airc's own patterns to find.
#include <algorithm>
#include <cmath>

#include "air/base/text.h"
#include "air/onnx/heads.h"

namespace air::onnx {
namespace {

// All are [batch, heads, length, width].
struct PROJECTIONS {
  NODE_PTR queries, keys, values;
};

// [batch, queries or 1, keys]: what a key's padding adds to its scores. The mask has a flag for each key, or for each
// query and key; or else the end of each sequence, and then perhaps their starts.
NODE_PTR Padding_bias(ONNX_CALL& call, NODE_PTR mask, const EXPRS& scores) {
  TENSOR_BUILDER& build = call.Builder();
  const EXPR batch = scores[0];
  if (Is_float(mask.Dtype()) || mask.Rank() < 1 || mask.Rank() > 3)
    Fail("its mask must be integers of rank 1 to 3, but is {}", mask.Type().Text());
  const bool has_starts = mask.Rank() == 1 && mask.Shape()[0] == batch * 2;
  const EXPRS shape = {batch, mask.Rank() == 3 ? scores[2] : batch.Lift(1), scores[3]};
  const bool is_one_flag = mask.Rank() == 2 && mask.Shape()[1] == 1 && scores[3] != 1;
  if (is_one_flag) return {};  // It changes all scores alike.
  if (!has_starts)
    Require_shape(build, mask,
                  mask.Rank() == 3   ? shape
                  : mask.Rank() == 2 ? EXPRS{batch, scores[3]}
                                     : EXPRS{batch},
                  "mask");
  return build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& at) {
    const auto load = [&](const EXPRS& index) { return Cast(body.Load(mask, index), DTYPE::I64); };
    const SCALAR key = Value_of(body, at[2]);
    SCALAR is_seen = mask.Rank() == 1 ? key < load({at[0]}) : 0 < load(mask.Rank() == 3 ? at : EXPRS{at[0], at[2]});
    if (has_starts) is_seen = And(is_seen, load({batch + at[0]}) <= key);
    const SCALAR filter = Literal(body, DTYPE::F32, call.Float("mask_filter_value", -10000));
    return Select(is_seen, filter.Like(0), filter);
  });
}

// `past` is how many of the keys stand before the first query. `mask` and `bias` may be null.
NODE_PTR Attended(ONNX_CALL& call, const PROJECTIONS& heads, EXPR past, NODE_PTR mask, NODE_PTR bias) {
  TENSOR_BUILDER& build = call.Builder();
  const EXPRS queries = heads.queries.Shape();
  Require_shape(build, heads.keys, With(queries, 2, heads.keys.Shape()[2]), "keys");
  Require_shape(build, heads.values, With(heads.keys.Shape(), 3, heads.values.Shape()[3]), "values");
  const NODE_PTR dots =
      build.Matmul(Widened(build, heads.queries), build.Transpose(Widened(build, heads.keys), {0, 1, 3, 2}));
  const NODE_PTR padding = mask ? Padding_bias(call, mask, dots.Shape()) : NODE_PTR();
  if (bias) Require_bias(build, bias, dots.Shape());
  const NODE_PTR scores = build.Compute(dots.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    SCALAR score = body.Load(dots, at) * Score_scale(call, queries[3]);
    if (bias) score = score + Score_bias(body, bias, at);
    if (padding) score = score + body.Load(padding, Broadcast_index(padding.Shape(), {at[0], at[2], at[3]}));
    if (call.Int("unidirectional", 0) == 0) return score;
    return Select(Within_guard(body, at[3] <= past + at[2] || queries[2] <= 1), score, score.Like(-HUGE_VAL));
  });
  const NODE_PTR result = build.Matmul(build.Softmax(scores, {3}), Widened(build, heads.values));
  return Converted(build, Join_heads(build, result), heads.queries.Dtype());
}

// `projected` has the queries, the keys and the values side by side. `past` has the earlier keys and values.
NODE_PTR Self_attention(ONNX_CALL& call, NODE_PTR projected, NODE_PTR mask, NODE_PTR past, NODE_PTR bias) {
  TENSOR_BUILDER& build = call.Builder();
  for (const std::string_view name : {"do_rotary", "past_present_share_buffer"}) Refuse_attribute(call, name);
  const int64_t width = Fixed(projected.Shape()[2], "the width of its weights");
  const int64_t count = call.Count("num_heads");
  const INTS sizes = call.Ints("qkv_hidden_sizes", INTS(3, width / 3));
  const auto is_valid = [&](int64_t size) { return size > 0 && size <= width && size % count == 0; };
  if (sizes.size() != 3 || !std::ranges::all_of(sizes, is_valid) || sizes[0] + sizes[1] + sizes[2] != width)
    Fail("its {} columns are not [{}] for {} heads", width, Join(sizes), count);
  const auto part = [&](int64_t first, int64_t size) {
    return Split_heads(build, Sliced(build, projected, 2, call.Glob().Int(first), call.Glob().Int(size)), count);
  };
  PROJECTIONS heads{part(0, sizes[0]), part(sizes[0], sizes[1]), part(sizes[0] + sizes[1], sizes[2])};
  const EXPR zero = call.Glob().Int(0);
  if (past) {
    Require_shape(build, past, Chained({{zero + 2}, With(heads.keys.Shape(), 2, past.Shape()[Axis(3, past.Rank())])}),
                  "past");
    heads.keys = build.Concat({Picked(build, past, 0, zero), heads.keys}, 2);
    heads.values = build.Concat({Picked(build, past, 0, zero + 1), heads.values}, 2);
  }
  if (call.Wants_output(1)) {
    const auto layer = [&](NODE_PTR x) { return build.Reshape(x, Chained({{zero + 1}, x.Shape()})); };
    call.Set_output(1, build.Concat({layer(heads.keys), layer(heads.values)}, 0));
  }
  return Attended(call, heads, past ? past.Shape()[3] : zero, mask, bias);
}

NODE_PTR Biased_columns(ONNX_CALL& call, NODE_PTR product) {
  if (call.Has_input(2)) Require_shape(call.Builder(), call.Input(2), Part(product.Shape(), 2), "bias");
  return Plus(call.Builder(), product, call.Optional(2));
}

NODE_PTR Import_fused_attention(ONNX_CALL& call) {
  Refuse_input(call, 6, "past_sequence_length");
  const NODE_PTR product = call.As("MatMul", {call.Input(0, 3), call.Input(1, 2)});
  return Self_attention(call, Biased_columns(call, product), call.Optional(3), call.Optional(4), call.Optional(5));
}

NODE_PTR Import_q_attention(ONNX_CALL& call) {
  const NODE_PTR product =
      call.As("com.microsoft.MatMulIntegerToFloat",
              {call.Input(0, 3), call.Input(1, 2), call.Input(3), call.Input(4), call.Optional(6), call.Optional(7)});
  return Self_attention(call, Biased_columns(call, product), call.Optional(5), call.Optional(8), {});
}

NODE_PTR Import_multi_head_attention(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  Refuse_input(call, 8, "past_sequence_length");
  Refuse_input(call, 9, "cache_indirection");
  const int64_t count = call.Count("num_heads");
  const NODE_PTR bias = call.Has_input(3) ? call.Input(3, 1) : NODE_PTR();
  EXPR biased = call.Glob().Int(0);
  // An input of rank 5 is [batch, length, heads, kind, width], and has the kinds from its own on.
  const auto split = [&](size_t kind) {
    size_t position = kind;
    while (position > 0 && !call.Has_input(position)) --position;
    NODE_PTR x = call.Input(position);
    if (x.Rank() == 4 && position == kind && kind > 0) return x;
    if (x.Rank() == 5) {
      Require_shape(build, x, With(x.Shape(), 3, biased.Lift(3 - static_cast<int64_t>(position))), "packed input");
      x = Join_heads(build, build.Transpose(Picked(build, x, 3, biased.Lift(static_cast<int64_t>(kind - position))),
                                            {0, 2, 1, 3}));
    } else {
      x = call.Input(kind, 3);
    }
    const EXPR first = std::exchange(biased, biased + x.Shape()[2]);
    if (bias) call.Glob().Require(bias.Shape()[0] - biased, "its bias is shorter than its queries, keys and values");
    return Split_heads(build, Plus(build, x, bias ? Sliced(build, bias, 0, first, x.Shape()[2]) : bias), count);
  };
  PROJECTIONS heads{split(0), split(1), split(2)};
  if (call.Has_input(6)) {
    heads.keys = build.Concat({call.Input(6, 4), heads.keys}, 2);
    heads.values = build.Concat({call.Input(7, 4), heads.values}, 2);
  }
  call.Set_output(1, heads.keys);
  call.Set_output(2, heads.values);
  return Attended(call, heads, call.Has_input(6) ? call.Input(6).Shape()[2] : biased.Lift(0), call.Optional(4),
                  call.Optional(5));
}

NODE_PTR Import_fused_rotary_embedding(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  Refuse_attribute(call, "is_packed_batching");
  if (call.Float("scale", 1) != 1) Fail("a scale other than 1 is not supported");
  const NODE_PTR positions = call.Input(1);
  const EXPRS table = call.Input(2, 2).Shape();
  const bool is_partial = call.Int("rotary_embedding_dim", 0) != 0;
  const bool is_joined = call.Input(0).Rank() == 3;
  const auto heads = [&] {
    if (is_partial || call.Int("num_heads", 0) != 0) return call.Count("num_heads");
    return std::max<int64_t>(Fixed(call.Input(0).Shape()[2] / (table[1] * 2), "the number of heads"), 1);
  };
  const NODE_PTR x = is_joined ? Split_heads(build, call.Input(0), heads()) : call.Input(0, 4);
  const bool is_offset = positions.Rank() < 2;
  if (!is_offset) Require_shape(build, positions, {x.Shape()[0], x.Shape()[2]}, "position_ids");
  const ROTATION rotation{call.Input(2), call.Input(3),
                          is_partial ? table[0].Lift(call.Count("rotary_embedding_dim")) : x.Shape()[3],
                          call.Int("interleaved", 0) != 0};
  const NODE_PTR result = Rotated(build, x, rotation, [&](BODY_BUILDER& body, const EXPRS& token) -> EXPRS {
    const SCALAR given = Cast(is_offset ? Load_single(body, positions) : body.Load(positions, token), DTYPE::I64);
    return {body.Checked(is_offset ? given + Value_of(body, token[1]) : given, table[0])};
  });
  return is_joined ? Join_heads(build, result) : result;
}

NODE_PTR Import_embed_layer_normalization(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const EXPRS tokens = call.Input(0, 2).Shape();
  const EXPR width = call.Input(2, 2).Shape()[1];
  const auto rows = [&](size_t table, NODE_PTR ids) {
    Require_shape(build, call.Input(table), {call.Input(table, 2).Shape()[0], width}, "embeddings");
    if (ids) return call.As("Gather", {call.Input(table), ids});
    call.Glob().Require(call.Input(table).Shape()[0] - tokens[1], "the sequence is longer than the table of positions");
    return Sliced(build, call.Input(table), 0, width.Lift(0), tokens[1]);
  };
  for (const size_t position : {size_t{1}, size_t{7}}) {
    if (call.Has_input(position))
      Require_shape(build, call.Input(position), tokens, position == 1 ? "segment_ids" : "mask");
  }
  for (const size_t position : {size_t{5}, size_t{6}})
    Require_shape(build, call.Input(position), {width}, "gamma and beta");
  NODE_PTR sum = Plus(build, rows(2, call.Input(0)), rows(3, call.Has_input(8) ? call.Input(8, 2) : NODE_PTR()));
  if (call.Has_input(1)) sum = Plus(build, sum, rows(4, call.Input(1)));
  const auto is_one = [](SCALAR flag) { return Cast(Equal(flag, 1), DTYPE::I32); };
  call.Set_output(1,
                  call.Has_input(7)
                      ? build.Reshape(build.Reduce(OPCODE::SUM, build.Map({call.Input(7)}, is_one), {1}), {tokens[0]})
                      : Filled(build, {tokens[0]}, DTYPE::I32, 0));
  call.Set_output(2, sum);
  const NODE_PTR normal = build.Layer_norm(sum, {2}, call.Float("epsilon", 1e-12F));
  return Plus(build, call.As("Mul", {normal, call.Input(5)}), call.Input(6));
}

}  // namespace

OPERATORS Transformer_operators() {
  return {
      {"com.microsoft.Attention", Import_fused_attention},
      {"com.microsoft.EmbedLayerNormalization", Import_embed_layer_normalization},
      {"com.microsoft.GroupQueryAttention", Import_group_query_attention},
      {"com.microsoft.MultiHeadAttention", Import_multi_head_attention},
      {"com.microsoft.QAttention", Import_q_attention},
      {"com.microsoft.RotaryEmbedding", Import_fused_rotary_embedding},
  };
}

}  // namespace air::onnx
