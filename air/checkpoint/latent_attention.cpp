// DeepSeek's attention. The cache is one state, [sequence, position, element], that all heads share: a token's latent
// vector and then its rotated key. Keys and values are never made from it. Instead each query goes through its head's
// key matrix backwards, attends to the latent vectors, and takes their mean through the head's value matrix.
#include "air/checkpoint/blocks.h"

namespace air::checkpoint {

// The last `head_size` elements, rotated. Queries and keys only meet in dots, so the order of the result is free.
VALUE BLOCKS::Rotate_tail(const MODULE& module, const std::string& name, const VALUE& x, const LAYER& layer) {
  const int64_t pairs = _model.head_size / 2;
  EXPRS shape = x.node.Shape();
  const EXPR first = std::exchange(shape.back(), Int(_model.head_size)) - _model.head_size;
  const VALUE tail = Compute(module, "Slice_" + name, {x}, shape, [&](BODY_BUILDER& body, EXPRS at) {
    const EXPR element = at.back();
    at.back() = first + (_model.latent.interleaves_pairs ? element % pairs * 2 + element / pairs : element);
    return body.Load(x.node, at);
  });
  return Rotate(module, "RoPE_" + name, tail, layer);
}

VALUE BLOCKS::Join_elements(const MODULE& module, const std::string& name, const VALUE& a, const VALUE& b) {
  return _build.Operation(module, "Concat_" + name, {a, b}, [&] {
    return _build.Concat({a.node, b.node}, a.node.Rank() - 1);
  });
}

// The module's weights hold, for each head, its key matrix and then its value matrix. A GGUF file has them apart.
VALUE BLOCKS::Per_head_matrices(const MODULE& module, bool is_key) {
  const LATENT_SIZES& sizes = _model.latent;
  if (const std::string own = module.name + (is_key ? ".keys" : ".values"); _build.Has_weight(own)) {
    return _build.Stack_part(own, _model.heads, is_key ? sizes.rank : sizes.value_size,
                             is_key ? sizes.unrotated : sizes.rank, _options.weights);
  }
  const std::string name = module.name + ".weight";
  const int64_t stride = sizes.unrotated + sizes.value_size;
  const STORED_TENSOR whole = STORED_TENSOR::Of(_build.Take(name, {_model.heads * stride, sizes.rank}));
  std::vector<HOST_TENSOR> matrices;
  for (int64_t first = is_key ? 0 : sizes.unrotated; first < _model.heads * stride; first += stride)
    matrices.push_back(whole.Rows(first, is_key ? sizes.unrotated : sizes.value_size).Floats());
  return _build.Encoded(name, matrices, _options.weights, is_key, true, is_key ? 0 : 1);
}

// `x` is [rows, heads, elements].
VALUE BLOCKS::Per_head_product(const MODULE& module, bool is_key, const VALUE& x) {
  const LATENT_SIZES& sizes = _model.latent;
  const VALUE stack = Per_head_matrices(module, is_key);
  const auto element = [&](BODY_BUILDER& body, const EXPRS& at) {
    const AXES k = body.New_axes(EXPRS{stack.node.Shape()[2]});
    return body.Fold(OPCODE::DOT,
                     {body.Load(x.node, {at[0], at[1], k.index[0]}), body.Load(stack.node, {at[1], at[2], k.index[0]})},
                     k.nodes);
  };
  return Compute(module, is_key ? "Linear_key" : "Linear_value", {x, stack},
                 Row_shape({_model.heads, is_key ? sizes.rank : sizes.value_size}), element);
}

VALUE BLOCKS::Latent_attention(const MODULE& parent, const LAYER& layer, const VALUE& x) {
  constexpr double EPSILON = 1e-6;  // These norms do not take the model's.
  const MODULE module = _build.Child(parent, _model.attention);
  const MODULE expansion = _build.Child(module, {"kv_b_proj", "Linear"});
  const LATENT_SIZES& sizes = _model.latent;
  const bool has_bias = _model.output.has_bias;
  const int64_t query_size = sizes.unrotated + _model.head_size;
  const int64_t width = sizes.rank + _model.head_size;

  VALUE query = x;
  if (sizes.query_rank != 0) {
    query = Norm_with({EPSILON}, module, {"q_a_layernorm", "*RMSNorm"},
                      Linear(module, {"q_a_proj", "Linear", has_bias}, x, sizes.query_rank));
  }
  query = Linear(module, {sizes.query_rank != 0 ? "q_b_proj" : "q_proj", "Linear"}, query, _model.heads * query_size);
  query = Heads(module, "query", query, {_model.heads, query_size});
  const VALUE absorbed = Per_head_product(expansion, true, query);
  query = Join_elements(module, "query", absorbed, Rotate_tail(module, "query", query, layer));

  const auto compressed = [&](const char* name, int64_t first, int64_t count) {
    return Linear_part(module, {"kv_a_proj_with_mqa", "Linear", has_bias}, name, x, {first, count, width});
  };
  const VALUE latent =
      Norm_with({EPSILON}, module, {"kv_a_layernorm", "*RMSNorm"}, compressed("Linear_latent", 0, sizes.rank));
  const VALUE key = Rotate_tail(module, "key", compressed("Linear_key", sizes.rank, _model.head_size), layer);
  const VALUE entry = Join_elements(module, "key", latent, key);
  const CACHED cache = Remember(module, layer, {"KVWrite", ".latents"}, entry);

  const auto element = [&](BODY_BUILDER& body, const EXPRS& at) {
    const AXES past = body.New_axes(EXPRS{Int(Capacity())});
    const AXES along = body.New_axes(EXPRS{Int(width)});
    const auto cached = [&](EXPR which) { return Recall(body, cache, at[0], {}, past.index[0], which); };
    const SCALAR dot = body.Fold(
        OPCODE::DOT, {body.Load(query.node, {at[0], at[1], along.index[0]}), cached(along.index[0])}, along.nodes);
    return body.Attend(dot * layer.score_scale, cached(at[2]), past.nodes[0], false,
                       Key_range(body, at[0], Int(0), Position(body, at[0]) + 1));
  };
  const VALUE attended = Compute(module, "Attention", With_places(Joined(std::vector{query}, cache.States())),
                                 Row_shape({_model.heads, sizes.rank}), element);
  return Linear(module, _model.output, Per_head_product(expansion, false, attended), _model.hidden, sharding::DEPTH);
}

}  // namespace air::checkpoint
