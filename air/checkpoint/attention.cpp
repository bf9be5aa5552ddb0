// Attention over cached keys and values, and the rotation of queries and keys.
#include "air/checkpoint/blocks.h"
#include "air/decoder/interface.h"

namespace air::checkpoint {
namespace {

// The last layer that reads this one's keys and values.
size_t Last_reader(const std::vector<LAYER>& layers, size_t number) {
  size_t last = number;
  for (size_t other = number + 1; other < layers.size(); ++other) {
    if (layers[other].window != layers[number].window) continue;
    if (!layers[other].shares_cache) break;
    last = other;
  }
  return last;
}

}  // namespace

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

VALUE BLOCKS::Rotate(const MODULE& module, const std::string& name, const VALUE& x, const LAYER& layer) {
  if (_model.ropes.empty() || !layer.has_rope) return x;
  const VALUE rotation = Rotation(layer.rope);
  const int64_t pairs = _model.ropes[layer.rope].Pairs();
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

// `columns` are those of a product that makes the queries, keys and values together, if the model has one.
VALUE BLOCKS::Project(const MODULE& module, const PART& part, const std::string& name, const VALUE& x,
                      COLUMNS columns) {
  return _model.query_key_value ? Linear_part(module, _model.query_key_value, "Linear_" + name, x, columns)
                                : Linear(module, part, x, columns.count);
}

VALUE BLOCKS::Normed_heads(const MODULE& module, const PART& norm, const std::string& name, const VALUE& flat,
                           const std::vector<int64_t>& sizes) {
  return _model.norms_span_heads ? Heads(module, name, Norm(module, norm, flat), sizes)
                                 : Norm(module, norm, Heads(module, name, flat, sizes));
}

BLOCKS::KV_CACHE BLOCKS::Fill_cache(const MODULE& module, size_t number, const VALUE& x) {
  const LAYER& layer = _model.layers[number];
  const std::vector<int64_t> sizes = {layer.kv_heads, layer.head_size};
  const int64_t first = _model.heads * layer.head_size;
  const int64_t width = layer.kv_heads * layer.head_size;
  const VALUE flat_key = Project(module, _model.key, "key", x, {first, width, first + 2 * width});
  const VALUE flat_value = layer.takes_keys_as_values
                               ? flat_key
                               : Project(module, _model.value, "value", x, {first + width, width, first + 2 * width});
  VALUE value = Heads(module, "value", flat_value, sizes);
  if (_model.norms_values)
    value = Norm_with({.epsilon = _model.epsilon, .has_weights = false}, module, {"v_norm", "*RMSNorm"}, value);
  VALUE key = Rotate(module, "RoPE_key", Normed_heads(module, _model.key_norm, "key", flat_key, sizes), layer);
  if (const size_t last = Last_reader(_model.layers, number); last != number) {
    for (VALUE* shared : {&key, &value}) shared->node.Set_attr(decoding::LAST_READER_KEY, static_cast<int64_t>(last));
  }
  KV_CACHE cache = {Remember(module, layer, {"KVWrite_key", ".keys", true}, key),
                    Remember(module, layer, {"KVWrite_value", ".values"}, value)};
  // Other modules are recorded as taking the keys and values themselves: `verify` can watch those, but not a state.
  KV_CACHE& shared = _latest_caches[layer.window] = cache;
  shared.keys.elements.name = shared.keys.scales.name = key.name;
  shared.values.elements.name = shared.values.scales.name = value.name;
  return cache;
}

// A sink is one more key, just past a query's own, with a learnt score and a value of zeros.
VALUE BLOCKS::Attend(const MODULE& module, const LAYER& layer, const VALUE& query, const KV_CACHE& cache) {
  std::vector<VALUE> inputs = Joined(Joined(std::vector{query}, cache.keys.States()), cache.values.States());
  const VALUE sinks =
      _model.has_sinks ? inputs.emplace_back(_build.Vector(module.name + ".sinks", _model.heads)) : VALUE();
  // `at` is the row, the head of the cache, the query's head among those that share it, and the element.
  const auto element = [&](BODY_BUILDER& body, const EXPRS& at) {
    const AXES past = body.New_axes(EXPRS{Int(Capacity())});
    const AXES along = body.New_axes(EXPRS{Int(layer.head_size)});
    const auto cached = [&](bool is_key, EXPR which, const EXPRS& guard = {}) {
      return Recall(body, is_key ? cache.keys : cache.values, at[0], {at[1]}, past.index[0], which, guard);
    };
    const SCALAR dot = body.Fold(
        OPCODE::DOT, {body.Load(query.node, {at[0], at[1], at[2], along.index[0]}), cached(true, along.index[0])},
        along.nodes);
    const EXPR end = Position(body, at[0]) + 1;
    const EXPR start = layer.window == 0 ? Int(0) : Max(end - layer.window, 0);
    const SCALAR score = dot * layer.score_scale;
    if (!_model.has_sinks)
      return body.Attend(score, cached(false, at[3]), past.nodes[0], false, Key_range(body, at[0], start, end));
    const CONDITION is_token = past.index[0] < end;
    const SCALAR sink = body.Load(sinks.node, {at[1] * (_model.heads / layer.kv_heads) + at[2]});
    const SCALAR either = Select(Within_guard(body, is_token), score, sink);
    return body.Attend(either, cached(false, at[3], is_token), past.nodes[0], false, {start, end + 1});
  };
  return Compute(module, "Attention", With_places(inputs), query.node.Shape(), element);
}

VALUE BLOCKS::Attention(const MODULE& parent, size_t number, const VALUE& x) {
  const MODULE module = _build.Child(parent, _model.attention);
  const LAYER& layer = _model.layers[number];
  const int64_t size = layer.head_size;
  const int64_t group = _model.heads / layer.kv_heads;
  const std::vector<int64_t> sizes = {layer.kv_heads, group, size};
  const int64_t width = _model.heads * size * (_model.gates_attention ? 2 : 1);
  const VALUE flat = Project(module, _model.query, "query", x, {0, width, width + 2 * layer.kv_heads * size});
  const auto half = [&](const std::string& name, int64_t which) {
    return Compute(module, "Heads_" + name, {flat}, Row_shape(sizes), [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Load(flat.node, {at[0], ((at[1] * group + at[2]) * 2 + which) * size + at[3]});
    });
  };
  const KV_CACHE cache = layer.shares_cache ? _latest_caches.at(layer.window) : Fill_cache(module, number, x);
  const VALUE query = _model.gates_attention ? Norm(module, _model.query_norm, half("query", 0))
                                             : Normed_heads(module, _model.query_norm, "query", flat, sizes);
  VALUE attended = Attend(module, layer, Rotate(module, "RoPE_query", query, layer), cache);
  if (_model.gates_attention) {
    const std::vector<VALUE> inputs = {attended, half("gate", 1)};
    attended = _build.Operation(module, "Gate", inputs,
                                [&] { return Each(inputs, [](const SCALARS& v) { return v[0] * Sigmoid(v[1]); }); });
  }
  return Linear(module, _model.output, attended, _model.hidden, sharding::DEPTH);
}

}  // namespace air::checkpoint
