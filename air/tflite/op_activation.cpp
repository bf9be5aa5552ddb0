// Functions of one element. On bytes, all but the cheapest become tables.
#include <cmath>
#include <numbers>

#include "air/tflite/fixed_point.h"
#include "air/tflite/requantise.h"

namespace air::tflite {
namespace {

using UNARY = std::function<SCALAR(SCALAR)>;

NODES On_each(const TFLITE_CALL& call, const UNARY& function) { return {call.build.Map({call.Input(0)}, function)}; }

// The function gets the level less its zero point, as an i64, and gives a level.
NODES By_table(const TFLITE_CALL& call, const UNARY& function) {
  const auto range = OUTPUT_RANGE::Of(call.Output_levels());
  const auto zero = static_cast<double>(call.Input_levels(0).zero);
  return {Tabulated(call.build, call.Input(0), [&](SCALAR level) { return range.Saturated(function(level - zero)); })};
}

auto On_floats(const UNARY& function) {
  return [function](const TFLITE_CALL& call) {
    call.Require_floats();
    return On_each(call, function);
  };
}

auto On_floats(OPCODE opcode) {
  return On_floats([opcode](SCALAR x) { return Apply(opcode, {x}); });
}

// On bytes, the table is computed in floats.
NODES Through_floats(const TFLITE_CALL& call, const UNARY& function) {
  if (!call.Is_quantised()) return On_each(call, function);
  const LEVELS output = call.Output_levels();
  return By_table(call, [&](SCALAR x) {
    const SCALAR real = function(Cast(x, DTYPE::F32) * call.Input_levels(0).scale) * (1 / output.scale);
    const SCALAR steps = Clamp(Cast(real, DTYPE::F64), -1e9, 1e9);
    return Cast(steps + Select(steps < 0, steps.Like(-0.5), steps.Like(0.5)), DTYPE::I64) +
           static_cast<double>(output.zero);
  });
}

MULTIPLIER Change_of_scale(const TFLITE_CALL& call, double factor = 1) {
  return MULTIPLIER::Of(call.Input_levels(0).scale * factor / call.Output_levels().scale);
}

auto Clipped(float least, float most) {
  return [=](const TFLITE_CALL& call) {
    if (!call.Is_quantised()) return On_each(call, [&](SCALAR x) { return Clamp(x, least, most); });
    const auto range = OUTPUT_RANGE::Of(call.Output_levels(), least, most);
    return On_each(call, [&](SCALAR x) {
      return Requantised(Centred(x, call.Input_levels(0)), 255, Change_of_scale(call), range);
    });
  };
}

// TFLite Micro takes the output to have the input's scale.
NODES Import_relu6(const TFLITE_CALL& call) {
  if (!call.Is_quantised()) return Clipped(0, 6)(call);
  return On_each(call,
                 [&](SCALAR x) { return OUTPUT_RANGE::Of(call.Input_levels(0), 0, 6).Saturated(Cast(x, DTYPE::I32)); });
}

NODES Import_leaky_relu(const TFLITE_CALL& call) {
  const float slope = call.Float(0);
  if (!call.Is_quantised()) return On_each(call, [&](SCALAR x) { return Select(0 < x, x, x * slope); });
  return By_table(call, [&](SCALAR x) {
    return Select(x < 0, Change_of_scale(call, slope).Times(x), Change_of_scale(call).Times(x)) +
           static_cast<double>(call.Output_levels().zero);
  });
}

NODES Import_abs(const TFLITE_CALL& call) {
  if (!call.Is_quantised()) return On_each(call, Abs);
  return By_table(call, [&](SCALAR x) {
    return Change_of_scale(call).Times(Abs(x)) + static_cast<double>(call.Output_levels().zero);
  });
}

NODES Import_rsqrt(const TFLITE_CALL& call) {
  if (!call.Is_quantised()) return On_each(call, [](SCALAR x) { return 1 / Sqrt(x); });
  static constexpr int BITS = 20;
  const LEVELS output = call.Output_levels();
  MULTIPLIER multiplier =
      MULTIPLIER::Of(1 / (std::sqrt(static_cast<double>(call.Input_levels(0).scale)) * output.scale));
  multiplier.exponent -= BITS;
  return By_table(call, [&](SCALAR x) {
    const FIXED_FACTOR root = Fixed_reciprocal_root(Max(x, 1));
    const SCALAR level = multiplier.Times(Fixed_scale(x.Like(1), root.fraction, root.exponent + BITS));
    return Select(x <= 0, x.Like(INT32_MAX), level + static_cast<double>(output.zero));
  });
}

// A function from Q4 to Q0, whose result keeps `bits` bits after the point. It saturates before the input would.
NODES Saturating_curve(const TFLITE_CALL& call, SCALAR (*function)(SCALAR, int), int bits, double zero) {
  static constexpr int N = 4;
  const auto multiplier = MULTIPLIER::Of(std::ldexp(call.Input_levels(0).scale, 31 - N));
  const double radius = std::floor(std::ldexp((1 << N) - 1, 31 - N - multiplier.exponent));
  return By_table(call, [&](SCALAR x) {
    const SCALAR level = Rounding_shift(function(multiplier.Times(x), N), 31 - bits) + zero;
    return Select(x <= -radius, x.Like(INT32_MIN), Select(radius <= x, x.Like(INT32_MAX), level));
  });
}

NODES Import_logistic(const TFLITE_CALL& call) {
  if (!call.Is_quantised()) return On_each(call, [](SCALAR x) { return 1 / (1 + Exp(-x)); });
  return Saturating_curve(call, Fixed_logistic, 8, -128);
}

NODES Import_tanh(const TFLITE_CALL& call) {
  return call.Is_quantised() ? Saturating_curve(call, Fixed_tanh, 7, 0) : On_floats(OPCODE::TANH)(call);
}

// On bytes it works in 16 bits, and the ramp goes from -1 at -3 to 1 at 3.
NODES Import_hard_swish(const TFLITE_CALL& call) {
  if (!call.Is_quantised()) return On_each(call, [](SCALAR x) { return x * Clamp(x + 3, 0, 6) / 6; });
  const float fine_scale = call.Input_levels(0).scale / 128;
  const auto to_output = MULTIPLIER::Of(fine_scale / call.Output_levels().scale);
  const auto to_ramp = MULTIPLIER::Of(fine_scale / (3.0F / 32768));
  if (to_output.exponent > 0) Fail("its output's scale is less than its input's over 128");
  const auto times = [](SCALAR x, MULTIPLIER multiplier) {
    const int64_t fraction = std::min<int64_t>((multiplier.fraction + (1 << 15)) >> 16, INT16_MAX);
    return Fixed_product(x, x.Like(static_cast<double>(fraction)), 15);
  };
  return By_table(call, [&](SCALAR x) {
    const SCALAR fine = x * 128;
    const SCALAR ramp = to_ramp.exponent > 0
                            ? Saturating_shift(times(Saturating_shift(fine, to_ramp.exponent - 1, 15), to_ramp), 1, 15)
                            : Rounding_shift(times(fine, to_ramp), -to_ramp.exponent);
    const SCALAR product = ((ramp + 0x1p15) >> 1) * times(fine, to_output) / 0x1p15;
    return Rounding_shift(product, -to_output.exponent) + static_cast<double>(call.Output_levels().zero);
  });
}

NODES Import_gelu(const TFLITE_CALL& call) {
  return Through_floats(call, [&](SCALAR x) {
    if (call.Byte(0) == 0) return Apply(OPCODE::GELU, {x});
    return 0.5 * x * (1 + Apply(OPCODE::TANH, {std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)}));
  });
}

}  // namespace

OPERATORS Activation_operators() {
  const auto elu = [](SCALAR x) { return Select(x < 0, Exp(x) - 1, x); };
  return {
      {"ABS", 0, Import_abs},
      {"CEIL", 0, On_floats(OPCODE::CEIL)},
      {"COS", 0, On_floats(OPCODE::COS)},
      {"ELU", 0, [elu](const TFLITE_CALL& call) { return Through_floats(call, elu); }},
      {"EXP", 0, [](const TFLITE_CALL& call) { return Through_floats(call, Exp); }},
      {"FLOOR", 0, On_floats(OPCODE::FLOOR)},
      {"GELU", 116, Import_gelu},
      {"HARD_SWISH", 0, Import_hard_swish},
      {"LEAKY_RELU", 75, Import_leaky_relu},
      {"LOG", 0, On_floats(OPCODE::LOG)},
      {"LOGICAL_NOT", 0, [](const TFLITE_CALL& call) { return On_each(call, Not); }},
      {"LOGISTIC", 0, Import_logistic},
      {"NEG", 0, On_floats(OPCODE::NEG)},
      {"RELU", 0, Clipped(0, HUGE_VALF)},
      {"RELU6", 0, Import_relu6},
      {"RELU_0_TO_1", 0, Clipped(0, 1)},
      {"RELU_N1_TO_1", 0, Clipped(-1, 1)},
      {"ROUND", 0, On_floats(OPCODE::ROUND)},
      {"RSQRT", 0, Import_rsqrt},
      {"SIN", 0, On_floats(OPCODE::SIN)},
      {"SQRT", 0, On_floats(OPCODE::SQRT)},
      {"SQUARE", 0, On_floats([](SCALAR x) { return x * x; })},
      {"TANH", 0, Import_tanh},
  };
}

}  // namespace air::tflite
