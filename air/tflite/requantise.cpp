#include "air/tflite/requantise.h"

#include <cmath>

#include "air/tflite/fixed_point.h"

namespace air::tflite {
namespace {

int64_t Factor_for(MULTIPLIER multiplier) { return int64_t{2} << std::max(multiplier.exponent, 0); }

bool Fits_32_bits(int64_t bound, MULTIPLIER multiplier) { return bound < INT32_MAX / Factor_for(multiplier); }

// The second rounding, of a product that is to be shifted right by `shift` + 1. A negative half rounds away from zero,
// unless the clamp leaves no negative results.
SCALAR Rounded(SCALAR product, SCALAR shift, const OUTPUT_RANGE& output) {
  if (output.low < output.zero) product = product + (product >> 31);
  return output.Saturated(((product >> shift) + static_cast<double>(2 * output.zero + 1)) >> 1);
}

std::pair<float, float> Activation_range(ACTIVATION activation) {
  const float least = activation == ACTIVATION::NONE ? -HUGE_VALF : activation == ACTIVATION::RELU_N1_TO_1 ? -1 : 0;
  return {least, activation == ACTIVATION::RELU6 ? 6 : activation == ACTIVATION::RELU_N1_TO_1 ? 1 : HUGE_VALF};
}

}  // namespace

MULTIPLIER MULTIPLIER::Of(double real) {
  if (!(std::abs(real) < 0x1p30)) Fail("its scales give the multiplier {}, which is out of range", real);
  MULTIPLIER multiplier;
  multiplier.fraction = std::llround(std::ldexp(std::frexp(real, &multiplier.exponent), 31));
  if (multiplier.fraction == int64_t{1} << 31) multiplier = {multiplier.fraction / 2, multiplier.exponent + 1};
  return multiplier.exponent < -31 ? MULTIPLIER() : multiplier;
}

int64_t MULTIPLIER::Times(int64_t x) const {
  const int64_t product = (static_cast<int32_t>(x << std::max(exponent, 0)) * fraction + (1 << 30)) >> 31;
  const int shift = std::max(-exponent, 0);
  return (product * 2 + (int64_t{1} << shift) - (product < 0 ? 1 : 0)) >> (shift + 1);
}

SCALAR MULTIPLIER::Times(SCALAR x) const {
  return Fixed_scale(x, x.Like(static_cast<double>(fraction)), x.Like(exponent));
}

OUTPUT_RANGE OUTPUT_RANGE::Of(const LEVELS& levels, ACTIVATION activation) {
  const auto [least, most] = Activation_range(activation);
  return Of(levels, least, most);
}

OUTPUT_RANGE OUTPUT_RANGE::Of(const LEVELS& levels, float least, float most) {
  const auto level = [&](float real) {
    const double exact = std::round(real / levels.scale) + static_cast<double>(levels.zero);
    return static_cast<int64_t>(std::clamp(exact, static_cast<double>(Lowest(levels.dtype).integer),
                                           static_cast<double>(Highest(levels.dtype).integer)));
  };
  return {levels.dtype, levels.zero, level(least), level(most)};
}

SCALAR OUTPUT_RANGE::Saturated(SCALAR level) const {
  if (low > INT32_MIN || high < INT32_MAX) level = Clamp(level, static_cast<double>(low), static_cast<double>(high));
  return Cast(level, dtype);
}

std::optional<int64_t> REQUANTISER::CHANNEL::Constant(const OUTPUT_RANGE& output) const {
  const auto result = [&](int64_t x) {
    return std::clamp(multiplier.Times(x + bias) + output.zero, output.low, output.high);
  };
  const bool may_wrap =
      std::max(-values.min - bias, values.max + bias) >= INT32_MAX >> std::max(multiplier.exponent, 0);
  if (values.min != values.max && (may_wrap || result(values.min) != result(values.max))) return std::nullopt;
  return result(values.min);
}

REQUANTISER::REQUANTISER(TENSOR_BUILDER& build, std::vector<CHANNEL> channels, OUTPUT_RANGE output)
    : _channels(std::move(channels)), _output(output) {
  _is_narrow = std::ranges::all_of(_channels, [](const CHANNEL& own) {
    return Fits_32_bits(std::max(-own.values.min - own.bias, own.values.max + own.bias), own.multiplier);
  });
  _fractions = Table(build, DTYPE::I32, [](const CHANNEL& own) { return own.multiplier.fraction; });
  _biases = Table(build, DTYPE::I32,
                  [&](const CHANNEL& own) { return own.bias * (_is_narrow ? Factor_for(own.multiplier) : 1); });
  if (!_is_narrow) {
    _shifts = Table(build, DTYPE::I8, [](const CHANNEL& own) { return own.multiplier.exponent; });
    return;
  }
  // A channel that needs no shift is doubled, and then shifted by 1 like the others.
  _factors = Table(build, DTYPE::I32, [](const CHANNEL& own) { return Factor_for(own.multiplier); });
  _shifts = Table(build, DTYPE::U8, [](const CHANNEL& own) { return std::max(-own.multiplier.exponent - 1, 0); });
  _doublings = Table(build, DTYPE::U8, [](const CHANNEL& own) { return own.multiplier.exponent < 0 ? 1 : 2; });
}

NODE_PTR REQUANTISER::Table(TENSOR_BUILDER& build, DTYPE dtype,
                            const std::function<int64_t(const CHANNEL&)>& entry) const {
  INTS entries = Mapped(_channels, entry);
  if (std::ranges::adjacent_find(entries, std::not_equal_to()) == entries.end()) entries.resize(1);
  return Vector_of(build, dtype, entries);
}

SCALAR REQUANTISER::operator()(BODY_BUILDER& body, SCALAR x, EXPR channel) const {
  const auto load = [&](NODE_PTR table, DTYPE dtype = DTYPE::I32) {
    return Cast(body.Load(table, Broadcast_index(table.Shape(), {channel})), dtype);
  };
  if (!_is_narrow) {
    const SCALAR sum = Cast(x + load(_biases), DTYPE::I64);
    const SCALAR scaled = Fixed_scale(sum, load(_fractions, DTYPE::I64), load(_shifts, DTYPE::I64));
    return _output.Saturated(scaled + static_cast<double>(_output.zero));
  }
  const SCALAR product = Apply(OPCODE::MUL_HIGH, {x * load(_factors) + load(_biases), load(_fractions)});
  const SCALAR doubling = load(_doublings);
  const bool is_plain = Literal_value(doubling.Node()).value_or(NUMBER{}).integer == 1;
  // The mask tells the back end that the count is in range.
  return Rounded(is_plain ? product : product * doubling, And(load(_shifts), x.Like(31)), _output);
}

SCALAR Requantised(SCALAR x, int64_t bound, MULTIPLIER multiplier, const OUTPUT_RANGE& output) {
  const auto zero = static_cast<double>(output.zero);
  if (!Fits_32_bits(bound, multiplier)) return output.Saturated(multiplier.Times(Cast(x, DTYPE::I64)) + zero);
  const SCALAR product = Apply(OPCODE::MUL_HIGH, {x * static_cast<double>(Factor_for(multiplier)),
                                                  x.Like(static_cast<double>(multiplier.fraction))});
  if (multiplier.exponent >= 0) return output.Saturated(zero == 0 ? product : product + zero);
  return Rounded(product, x.Like(-multiplier.exponent - 1), output);
}

SCALAR Centred(SCALAR level, const LEVELS& levels) {
  const SCALAR wide = Cast(level, DTYPE::I32);
  return levels.zero == 0 ? wide : wide - static_cast<double>(levels.zero);
}

int64_t Centred_bound(const LEVELS& levels) {
  return std::max(Highest(levels.dtype).integer - levels.zero, levels.zero - Lowest(levels.dtype).integer);
}

SCALAR Activated(SCALAR real, ACTIVATION activation) {
  const auto [least, most] = Activation_range(activation);
  if (std::isfinite(least)) real = Max(real, least);
  return std::isfinite(most) ? Min(real, most) : real;
}

NODE_PTR Tabulated(TENSOR_BUILDER& build, NODE_PTR x, const std::function<SCALAR(SCALAR)>& function) {
  const NODE_PTR table = build.Compute({build.Glob().Int(256)}, [&](BODY_BUILDER& body, const EXPRS& at) {
    return function(Cast(Cast(Value_of(body, at[0]), x.Dtype()), DTYPE::I64));
  });
  return build.Compute(x.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    return Looked_up(body, table, Cast(body.Load(x, at), DTYPE::U8));
  });
}

SCALAR Looked_up(BODY_BUILDER& body, NODE_PTR table, SCALAR position) {
  return body.Load(table, {body.Checked(position, table.Shape()[0])});
}

}  // namespace air::tflite
