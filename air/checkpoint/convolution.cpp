// Causal depthwise convolutions over a sequence. The state is a ring of the latest taps - 1 inputs, as
// [sequence, position modulo that, channel]. Positions before the first are never read, so it needs no clearing.
#include "air/checkpoint/blocks.h"
#include "air/decoder/interface.h"
#include "air/tensor/unfused.h"

namespace air::checkpoint {

VALUE BLOCKS::Convolve(const MODULE& module, const std::string& suffix, const VALUE& x, COLUMNS channels,
                       ACTIVATION activation) {
  const int64_t kept = _model.taps - 1;
  std::vector<VALUE> inputs = {x, _build.Flat(module.name + ".weight", {channels.total, 1, _model.taps}, true)};
  if (_model.has_convolution_biases) inputs.push_back(_build.Vector(module.name + ".bias", channels.total));
  NODE_PTR ring;
  const auto element = [&](BODY_BUILDER& body, const EXPRS& at) {
    const EXPR channel = at[1] + channels.first;
    const auto weight = [&](int64_t age) {
      return body.Load(inputs[1].node, {channel + (kept - age) * channels.total});
    };
    SCALAR sum = Unfused(weight(0) * body.Load(x.node, at));
    for (int64_t age = 1; age <= kept; ++age) {
      const EXPR position = Position(body, at[0]) - age;
      const EXPRS slot = {Sequence(body, at[0]), position % kept, at[1]};
      const SCALAR earlier = _rows.Are_consecutive() ? body.Load(x.node, {at[0] - age, at[1]}, at[0] >= age) +
                                                           body.Load(ring, slot, at[0] < age && position >= 0)
                                                     : body.Load(ring, slot, position >= 0);
      sum = sum + weight(age) * earlier;
    }
    if (_model.has_convolution_biases) sum = sum + body.Load(inputs[2].node, {channel});
    return activation == nullptr ? sum : activation(sum);
  };
  VALUE result = _build.Operation(module, "Conv" + suffix, With_places(inputs), [&] {
    const std::string name = module.name + suffix + std::string(decoding::RECURRENT_SUFFIX);
    if (kept > 0) ring = State(name, DTYPE::F32, {_options.max_batch, kept, channels.count});
    return _build.Compute(x.node.Shape(), element);
  });
  if (kept == 0) return result;

  const EXPR written = _rows.Are_consecutive() ? Min(_rows.count, kept) : _rows.count;
  Compute(module, "KVWrite" + suffix, With_places({x}), {written, Int(channels.count)},
          [&](BODY_BUILDER& body, const EXPRS& at) {
            const EXPR row = _rows.count - written + at[0];
            const EXPRS slot = {Sequence(body, row), Position(body, row) % kept, at[1]};
            return body.Place(ring, slot, body.Load(x.node, {row, at[1]}));
          });
  return result;
}

// LFM2's: a convolution between two gates.
VALUE BLOCKS::Short_convolution(const MODULE& layer, const VALUE& x) {
  const MODULE module = _build.Child(layer, {"conv", "*ShortConv"});
  const bool has_bias = _model.has_convolution_biases;
  const int64_t width = _model.hidden;
  const auto third = [&](const char* name, int64_t which) {
    return Linear_part(module, {"in_proj", "Linear", has_bias}, name, x, {which * width, width, 3 * width});
  };
  const std::vector<VALUE> inputs = {third("Linear_input_gate", 0), third("Linear_input", 2)};
  const VALUE gated = _build.Operation(module, "Mul_input", inputs,
                                       [&] { return Each(inputs, [](const SCALARS& v) { return v[0] * v[1]; }); });
  const VALUE convolved = Convolve(_build.Child(module, {"conv", "Conv1d"}), "", gated, {0, width, width}, nullptr);
  const VALUE result = Multiply(module, third("Linear_output_gate", 1), convolved);
  return Linear(module, {"out_proj", "Linear", has_bias}, result, width, sharding::DEPTH);
}

}  // namespace air::checkpoint
