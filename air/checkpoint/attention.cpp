// A layer's cache is two states. Values are [sequence, head, position, element]. Keys are stored in blocks of
// positions, as [sequence, head, block, element, position in block], so that scores need no sum across a vector.
#include "air/checkpoint/blocks.h"

namespace air::checkpoint {
namespace {

constexpr int64_t KEY_BLOCK = 32;

}  // namespace

void Check_cache_size(const DESCRIPTION& model, const IMPORT_OPTIONS& options) {
  double bytes = 2 * static_cast<double>(Size_of(options.cache));
  for (const int64_t factor :
       {int64_t{std::ssize(model.layers)}, model.kv_heads, model.head_size, options.max_context, options.max_batch})
    bytes *= static_cast<double>(factor);
  if (bytes > TYPE_PTR::MAX_BYTES)
    Fail("the KV cache would take {:.0f} GiB; lower --max-context or --max-batch", bytes / 0x1p30);
}

int64_t BLOCKS::Capacity() const { return (_options.max_context + KEY_BLOCK - 1) / KEY_BLOCK * KEY_BLOCK; }

EXPRS BLOCKS::Cache_index(BODY_BUILDER& body, bool is_key, EXPR row, EXPR head, EXPR position, EXPR element) const {
  const EXPR sequence = body.Checked(_rows.sequence(body, row), Int(_options.max_batch));
  if (!is_key) return {sequence, head, position, element};
  return {sequence, head, position / KEY_BLOCK, element, position % KEY_BLOCK};
}

VALUE BLOCKS::Remember(const MODULE& module, size_t layer, bool is_key, const VALUE& x) {
  const std::vector<int64_t> shape =
      is_key ? std::vector{_options.max_batch, _model.kv_heads, Capacity() / KEY_BLOCK, _model.head_size, KEY_BLOCK}
             : std::vector{_options.max_batch, _model.kv_heads, Capacity(), _model.head_size};
  const TYPE_PTR type = _build.Glob().Tensor_type(_options.cache, _build.Glob().Ints(shape));
  const int64_t offset = type.Bytes().Evaluate({}) * (2 * static_cast<int64_t>(layer) + (is_key ? 0 : 1));
  return _build.Operation(module, is_key ? "KVWrite_key" : "KVWrite_value", With_places({x}), [&] {
    const NODE_PTR cache = _build.State(module.name + (is_key ? ".keys" : ".values"), type, offset);
    return _build.Compute(x.node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const EXPR position = body.Checked(_rows.position(body, at[0]), Int(_options.max_context));
      return body.Place(cache, Cache_index(body, is_key, at[0], at[1], position, at[2]), body.Load(x.node, at));
    });
  });
}

// [rows, 2, pairs]: the cosines and then the sines. All layers share it.
const VALUE& BLOCKS::Rotation(size_t number) {
  if (_rotations.contains(number)) return _rotations.at(number);
  const ROPE& rope = _model.ropes[number];
  const MODULE module = _build.Child(_build.Child(_build.Root(), _model.base), {"rotary_emb", "*RotaryEmbedding"});
  const std::string suffix = number == 0 ? "" : "_sliding";
  std::vector<double> frequencies = rope.frequencies;
  frequencies.insert(frequencies.end(), rope.long_frequencies.begin(), rope.long_frequencies.end());
  const VALUE table = _build.Floats(module.name + ".inv_freq" + suffix, frequencies);
  const auto element = [&](BODY_BUILDER& body, const EXPRS& at) {
    const SCALAR frequency = Frequency(body, rope, table.node, at[2], _rows.length(body, at[0]));
    const SCALAR angle = Cast(_rows.position(body, at[0]), DTYPE::F32) * frequency;
    return Select(Within_guard(body, {-at[1]}), Apply(OPCODE::COS, {angle}), Apply(OPCODE::SIN, {angle})) * rope.gain;
  };
  return _rotations[number] = _build.Operation(module, "Rotation" + suffix, With_places({table}), [&] {
    return _build.Compute({_rows.count, Int(2), Int(rope.Pairs())}, element);
  });
}

VALUE BLOCKS::Rotate(const MODULE& module, const std::string& name, const VALUE& x, size_t rope) {
  if (_model.ropes.empty()) return x;
  const VALUE rotation = Rotation(rope);
  const int64_t pairs = _model.ropes[rope].Pairs();
  return _build.Operation(module, name, {x, rotation}, [&] {
    return _build.Compute(x.node.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const EXPR element = at.back();
      EXPRS partner = at;
      partner.back() = (element + pairs) % (2 * pairs);
      const SCALAR own = body.Load(x.node, at);
      const SCALAR straight = own * body.Load(rotation.node, {at[0], Int(0), element % pairs});
      const SCALAR across = body.Load(x.node, partner) * body.Load(rotation.node, {at[0], Int(1), element % pairs});
      const SCALAR sign = Cast(Value_of(body, element / pairs * 2 - 1), DTYPE::F32);
      return Select(Within_guard(body, {-element + (2 * pairs - 1)}), straight + sign * across, own);
    });
  });
}

VALUE BLOCKS::Attention(const MODULE& parent, size_t number, const VALUE& x) {
  const MODULE module = _build.Child(parent, _model.attention);
  const LAYER& layer = _model.layers[number];
  const int64_t size = _model.head_size;
  const int64_t group = _model.heads / _model.kv_heads;
  const int64_t query_width = _model.heads * size;
  const int64_t key_width = _model.kv_heads * size;
  const auto heads = [&](const PART& part, const std::string& name, int64_t first, int64_t width,
                         const std::vector<int64_t>& sizes) {
    const VALUE flat = _model.query_key_value ? Linear_part(module, _model.query_key_value, "Linear_" + name, x,
                                                            {first, width, query_width + 2 * key_width})
                                              : Linear(module, part, x, width);
    EXPRS shape = _build.Glob().Ints(sizes);
    shape.insert(shape.begin(), _rows.count);
    return _build.Operation(module, "Heads_" + name, {flat}, [&] { return _build.Reshape(flat.node, shape); });
  };
  VALUE query = heads(_model.query, "query", 0, query_width, {_model.kv_heads, group, size});
  VALUE key = heads(_model.key, "key", query_width, key_width, {_model.kv_heads, size});
  const VALUE value = heads(_model.value, "value", query_width + key_width, key_width, {_model.kv_heads, size});
  query = Rotate(module, "RoPE_query", Norm(module, _model.query_norm, query), layer.rope);
  key = Rotate(module, "RoPE_key", Norm(module, _model.key_norm, key), layer.rope);
  const VALUE keys = Remember(module, number, true, key);
  const VALUE values = Remember(module, number, false, value);

  // `at` is the row, the head of the cache, the query's head among those that share it, and the element.
  const auto element = [&](BODY_BUILDER& body, const EXPRS& at) {
    const AXES past = body.New_axes(EXPRS{Int(Capacity())});
    const AXES along = body.New_axes(EXPRS{Int(size)});
    const auto cached = [&](const VALUE& cache, bool is_key, EXPR which) {
      return Widen(body.Load(cache.node, Cache_index(body, is_key, at[0], at[1], past.index[0], which)));
    };
    const SCALAR dot = body.Fold(
        OPCODE::DOT, {body.Load(query.node, {at[0], at[1], at[2], along.index[0]}), cached(keys, true, along.index[0])},
        along.nodes);
    const EXPR end = body.Checked(_rows.position(body, at[0]), Int(_options.max_context)) + 1;
    const EXPR start = layer.window == 0 ? Int(0) : Max(end - layer.window, 0);
    return body.Attend(dot * layer.score_scale, cached(values, false, at[3]), past.nodes[0], false, {start, end});
  };
  const VALUE attended = _build.Operation(module, "Attention", With_places({query, keys, values}),
                                          [&] { return _build.Compute(query.node.Shape(), element); });
  return Linear(module, _model.output, attended, _model.hidden, sharding::DEPTH);
}

}  // namespace air::checkpoint
