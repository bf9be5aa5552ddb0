#include "air/tflite/layer.h"

#include <cmath>
#include <numeric>

#include "air/base/text.h"

namespace air::tflite {

LAYER::LAYER(TENSOR_BUILDER& build, WEIGHTS weights, const LEVELS& input, const std::vector<MULTIPLIER>& multipliers,
             const OUTPUT_RANGE& output)
    : _weights(weights) {
  HOST_TENSOR filter = Within([] { return "its filter"; }, [&] { return Evaluated(weights.filter); });
  const HOST_TENSOR bias =
      weights.bias ? Within([] { return "its bias"; }, [&] { return Evaluated(weights.bias); }) : HOST_TENSOR();
  if (filter.dtype != DTYPE::I8 || (weights.bias && bias.dtype != DTYPE::I32))
    Fail("on int8, its filter must be int8 and its bias int32");
  const auto count = static_cast<size_t>(filter.shape[weights.channel_axis]);
  const auto after = std::span(filter.shape).subspan(weights.channel_axis + 1);
  const auto step = static_cast<size_t>(std::accumulate(after.begin(), after.end(), int64_t{1}, std::multiplies()));
  std::vector<REQUANTISER::CHANNEL> channels(count);
  for (size_t i = 0; i < count; ++i)
    channels[i] = {
        multipliers[i % multipliers.size()], {0, 0}, weights.bias ? bias.At(i % bias.Elements()).integer : 0};
  std::vector<std::byte> levels(filter.bytes.Bytes().begin(), filter.bytes.Bytes().end());
  for (size_t i = 0; i < levels.size(); ++i) {
    const int64_t weight = Read_element(DTYPE::I8, &levels[i]).integer;
    REQUANTISER::CHANNEL& own = channels[i / step % count];
    own.bias -= weight * input.zero;
    own.values.min += std::min(weight * INT8_MIN, weight * INT8_MAX);
    own.values.max += std::max(weight * INT8_MIN, weight * INT8_MAX);
  }
  // A quarter takes the same path as the usual multiplier.
  for (REQUANTISER::CHANNEL& own : channels) {
    if (const auto result = own.Constant(output)) own = {MULTIPLIER::Of(0.25), {0, 0}, 4 * (*result - output.zero)};
  }
  for (size_t i = 0; i < levels.size(); ++i) {
    if (const RANGE values = channels[i / step % count].values; values.min == values.max) levels[i] = {};
  }
  if (!std::ranges::equal(levels, filter.bytes.Bytes())) {
    filter.bytes = BLOB(std::move(levels));
    _weights.filter = build.Constant(filter);
  }
  _requantiser.emplace(build, std::move(channels), output);
}

SCALAR LAYER::Element(BODY_BUILDER& body, SCALAR input, const EXPRS& at, const NODES& depth) const {
  const EXPR channel = at[_weights.channel_axis];
  const SCALAR weight = body.Load(_weights.filter, at);
  if (_requantiser)
    return (*_requantiser)(body, body.Fold(OPCODE::DOT, {Cast(input, DTYPE::I32), Cast(weight, DTYPE::I32)}, depth),
                           channel);
  const SCALAR sum = body.Fold(OPCODE::DOT, {input, weight}, depth);
  return Activated(_weights.bias ? sum + body.Load(_weights.bias, {channel % _weights.bias.Shape()[0]}) : sum,
                   _activation);
}

std::vector<MULTIPLIER> Multipliers(const LEVELS& input, const TENSOR_RECORD& filter, size_t channel_axis,
                                    float output) {
  const bool is_by_channel = std::cmp_equal(filter.quantised_axis, channel_axis) &&
                             channel_axis < filter.shape.size() &&
                             std::ssize(filter.scales) == filter.shape[channel_axis];
  if (filter.scales.empty() || (filter.scales.size() != 1 && !is_by_channel)) {
    Fail("its filter [{}] has {} scales along axis {}, but needs one, or one for each output channel",
         Join(filter.shape), filter.scales.size(), filter.quantised_axis);
  }
  if (std::ranges::count(filter.zero_points, 0) != std::ssize(filter.zero_points))
    Fail("its filter's zero points must be 0");
  return Mapped(filter.scales, [&](float scale) {
    if (!(scale >= 0)) Fail("its filter has the scale {}", scale);
    return MULTIPLIER::Of(static_cast<double>(input.scale) * scale / output);
  });
}

}  // namespace air::tflite
