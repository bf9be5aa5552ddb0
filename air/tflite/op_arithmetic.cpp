// Operators on pairs of elements, and conversions.
#include <cmath>

#include "air/tflite/fixed_point.h"
#include "air/tflite/requantise.h"

namespace air::tflite {
namespace {

using BINARY = std::function<SCALAR(SCALAR, SCALAR)>;

// On floats, or on the integers that shapes are computed in.
NODES Plain_arithmetic(const TFLITE_CALL& call, const BINARY& function, ACTIVATION activation = ACTIVATION::NONE) {
  if (Size_of(call.Input(0).Dtype()) < 4) call.Is_quantised();
  return {call.build.Map({call.Input(0), call.Input(1)},
                         [&](SCALAR a, SCALAR b) { return Activated(function(a, b), activation); })};
}

bool Has_levels(const TFLITE_CALL& call) {
  if (call.Input(0).Dtype() != call.Input(1).Dtype())
    Fail("its inputs are {} and {}", call.Input(0).Type().Text(), call.Input(1).Type().Text());
  return call.Input(0).Dtype() == DTYPE::I8;
}

// The function gets both levels less their zero points.
NODES On_centred(const TFLITE_CALL& call, const BINARY& function) {
  return {call.build.Map({call.Input(0), call.Input(1)}, [&](SCALAR a, SCALAR b) {
    return function(Centred(a, call.Input_levels(0)), Centred(b, call.Input_levels(1)));
  })};
}

// The function gets both on one scale: twice the larger of theirs, over 2^bits.
NODES On_common_scale(const TFLITE_CALL& call, int bits,
                      const std::function<SCALAR(SCALAR, SCALAR, double scale)>& function) {
  const double twice = 2 * static_cast<double>(std::max(call.Input_levels(0).scale, call.Input_levels(1).scale));
  const auto scaled = [&](SCALAR x, size_t position) {
    const auto multiplier = MULTIPLIER::Of(call.Input_levels(position).scale / twice);
    return Requantised(x * (1 << bits), int64_t{255} << bits, multiplier);
  };
  return On_centred(call, [&](SCALAR a, SCALAR b) { return function(scaled(a, 0), scaled(b, 1), twice); });
}

template <OPCODE KIND>
NODES Import_sum(const TFLITE_CALL& call) {
  static constexpr int BITS = 20;
  const ACTIVATION activation = call.Activation(0);
  const auto combine = [](SCALAR a, SCALAR b) { return Apply(KIND, {a, b}); };
  if (!Has_levels(call)) return Plain_arithmetic(call, combine, activation);
  const LEVELS output = call.Output_levels();
  return On_common_scale(call, BITS, [&](SCALAR a, SCALAR b, double scale) {
    const auto multiplier = MULTIPLIER::Of(scale / ((1 << BITS) * static_cast<double>(output.scale)));
    return Requantised(combine(a, b), int64_t{256} << BITS, multiplier, OUTPUT_RANGE::Of(output, activation));
  });
}

// On bytes, TFLite Micro takes all inputs to have the first one's levels, and starts the sum at the level 0.
NODES Import_add_n(const TFLITE_CALL& call) {
  static constexpr int BITS = 20;
  const NODES inputs = call.Inputs();
  const bool is_quantised = call.Is_quantised();
  NODE_PTR sum;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (call.Is_quantised(i) != is_quantised || (is_quantised && call.Input_levels(i) != call.Input_levels(0)))
      Fail("input {} must have the first one's type, scale and zero point", i);
    const NODE_PTR term = call.build.Map(
        {inputs[i]}, [&](SCALAR x) { return is_quantised ? Centred(x, call.Input_levels(0)) * (1 << (BITS - 1)) : x; });
    sum = sum ? call.build.Map({sum, term}, [](SCALAR a, SCALAR b) { return a + b; }) : term;
  }
  if (!is_quantised) return {sum};
  const LEVELS output = call.Output_levels();
  const auto multiplier =
      MULTIPLIER::Of(std::ldexp(call.Input_levels(0).scale, 1 - BITS) / static_cast<double>(output.scale));
  return {call.build.Map({sum}, [&](SCALAR x) {
    const SCALAR start = Centred(x.Like(0), call.Input_levels(0)) * (1 << (BITS - 1));
    return Requantised(x + start, 255 * (std::ssize(inputs) + 1) << (BITS - 1), multiplier, OUTPUT_RANGE::Of(output));
  })};
}

// It has the divisor's sign.
SCALAR Floor_remainder(SCALAR a, SCALAR b) {
  const SCALAR rest = Apply(OPCODE::REM, {a, b});
  return Select(Select(b < 0, 0 < rest, rest < 0), rest + b, rest);
}

SCALAR Floor_quotient(SCALAR a, SCALAR b) {
  return Is_float(a.Dtype()) ? Floor(a / b) : (a - Floor_remainder(a, b)) / b;
}

auto Without_levels(const BINARY& function) {
  return [function](const TFLITE_CALL& call) {
    if (Has_levels(call)) call.Require_floats();
    return Plain_arithmetic(call, function);
  };
}

NODES Import_squared_difference(const TFLITE_CALL& call) {
  static constexpr int BITS = 7;
  const auto combine = [](SCALAR a, SCALAR b) { return (a - b) * (a - b); };
  if (!Has_levels(call)) return Plain_arithmetic(call, combine);
  const LEVELS output = call.Output_levels();
  return On_common_scale(call, BITS, [&](SCALAR a, SCALAR b, double scale) {
    const auto multiplier = MULTIPLIER::Of(scale * scale / static_cast<double>((1 << 2 * BITS) * output.scale));
    return Requantised(combine(a, b), int64_t{255} * 255 << 2 * BITS, multiplier, OUTPUT_RANGE::Of(output));
  });
}

double Scale_of_product(const TFLITE_CALL& call) {
  return static_cast<double>(call.Input_levels(0).scale) * call.Input_levels(1).scale / call.Output_levels().scale;
}

NODES Import_mul(const TFLITE_CALL& call) {
  if (!Has_levels(call)) return Plain_arithmetic(call, std::multiplies(), call.Activation(0));
  const auto range = OUTPUT_RANGE::Of(call.Output_levels(), call.Activation(0));
  return On_centred(call, [&](SCALAR a, SCALAR b) {
    return Requantised(a * b, 1 << 16, MULTIPLIER::Of(Scale_of_product(call)), range);
  });
}

NODES Import_div(const TFLITE_CALL& call) {
  if (!Has_levels(call)) return Plain_arithmetic(call, std::divides(), call.Activation(0));
  const auto range = OUTPUT_RANGE::Of(call.Output_levels(), call.Activation(0));
  const double divisor = static_cast<double>(call.Input_levels(1).scale) * call.Output_levels().scale;
  const auto multiplier = MULTIPLIER::Of(call.Input_levels(0).scale / divisor);
  return On_centred(call, [&](SCALAR a, SCALAR b) {
    const SCALAR dividend = Cast(Select(b < 0, -a, a), DTYPE::I64);
    const FIXED_FACTOR inverse = Fixed_reciprocal(Cast(Max(Abs(b), 1), DTYPE::I64));
    const SCALAR headroom = Leading_zeros(Select(dividend < 0, -2 * dividend - 1, 2 * dividend));
    const SCALAR quotient = Fixed_product(dividend << headroom, inverse.fraction);
    const SCALAR fraction = quotient.Like(static_cast<double>(multiplier.fraction));
    return range.Saturated(Fixed_scale(quotient, fraction, inverse.exponent - headroom + multiplier.exponent) +
                           static_cast<double>(range.zero));
  });
}

NODES Import_prelu(const TFLITE_CALL& call) {
  if (!Has_levels(call))
    return Plain_arithmetic(call, [](SCALAR x, SCALAR slope) { return Select(x < 0, x * slope, x); });
  const auto range = OUTPUT_RANGE::Of(call.Output_levels());
  const auto kept = MULTIPLIER::Of(static_cast<double>(call.Input_levels(0).scale) / call.Output_levels().scale);
  return On_centred(call, [&](SCALAR x, SCALAR slope) {
    return Select(x < 0, Requantised(x * slope, 1 << 16, MULTIPLIER::Of(Scale_of_product(call)), range),
                  Requantised(x, 255, kept, range));
  });
}

// It compares levels as they are. The converter gives both sides one scale.
template <OPCODE KIND>
NODES Import_extremum(const TFLITE_CALL& call) {
  return {call.build.Map({call.Input(0), call.Input(1)}, [](SCALAR a, SCALAR b) { return Apply(KIND, {a, b}); })};
}

auto Comparison(const BINARY& test) {
  return [test](const TFLITE_CALL& call) -> NODES {
    if (!Has_levels(call)) return {call.build.Map({call.Input(0), call.Input(1)}, test)};
    const auto scaled = [&](SCALAR x, size_t position) {
      return Requantised(x * 256, 1 << 16, MULTIPLIER::Of(call.Input_levels(position).scale));
    };
    return On_centred(call, [&](SCALAR a, SCALAR b) { return test(scaled(a, 0), scaled(b, 1)); });
  };
}

NODES Import_select(const TFLITE_CALL& call) {
  return {call.build.Map({call.Input(0), call.Input(1), call.Input(2)},
                         [](SCALAR condition, SCALAR a, SCALAR b) { return Select(condition, a, b); })};
}

NODES Import_cast(const TFLITE_CALL& call) {
  return {call.build.Map({call.Input(0)}, [&](SCALAR x) { return Cast(x, call.Output_record().Dtype()); })};
}

NODES Import_quantize(const TFLITE_CALL& call) {
  const LEVELS output = call.Output_levels();
  const auto range = OUTPUT_RANGE::Of(output);
  if (call.Input(0).Dtype() == DTYPE::F32) {
    return {call.build.Map({call.Input(0)}, [&](SCALAR real) {
      // Just under a half, so that the sum rounds halves away from zero and nothing else.
      const SCALAR half = real.Like(std::nextafter(0.5F, 0.0F));
      const SCALAR steps = Clamp(real / output.scale, -0x1p30, 0x1p30);
      return range.Saturated(Cast(steps + Select(steps < 0, -half, half), DTYPE::I32) +
                             static_cast<double>(output.zero));
    })};
  }
  const LEVELS input = call.Input_levels(0);
  const auto multiplier = MULTIPLIER::Of(static_cast<double>(input.scale) / output.scale);
  return {call.build.Map({call.Input(0)}, [&](SCALAR x) {
    return Requantised(Centred(x, input), Centred_bound(input), multiplier, range);
  })};
}

NODES Import_dequantize(const TFLITE_CALL& call) {
  if (call.Input(0).Dtype() == DTYPE::F16) return Import_cast(call);
  const LEVELS input = call.Input_levels(0);
  return {call.build.Map({call.Input(0)}, [&](SCALAR x) { return Cast(Centred(x, input), DTYPE::F32) * input.scale; })};
}

}  // namespace

OPERATORS Arithmetic_operators() {
  return {
      {"ADD", 11, Import_sum<OPCODE::ADD>},
      {"ADD_N", 0, Import_add_n},
      {"CAST", 0, Import_cast},
      {"DEQUANTIZE", 0, Import_dequantize},
      {"DIV", 29, Import_div},
      {"EQUAL", 0, Comparison([](SCALAR a, SCALAR b) { return Equal(a, b); })},
      {"FLOOR_DIV", 0, Without_levels(Floor_quotient)},
      {"FLOOR_MOD", 0, Without_levels(Floor_remainder)},
      {"GREATER", 0, Comparison([](SCALAR a, SCALAR b) { return b < a; })},
      {"GREATER_EQUAL", 0, Comparison([](SCALAR a, SCALAR b) { return b <= a; })},
      {"LESS", 0, Comparison([](SCALAR a, SCALAR b) { return a < b; })},
      {"LESS_EQUAL", 0, Comparison([](SCALAR a, SCALAR b) { return a <= b; })},
      {"LOGICAL_AND", 0, Import_extremum<OPCODE::MIN>},
      {"LOGICAL_OR", 0, Import_extremum<OPCODE::MAX>},
      {"MAXIMUM", 0, Import_extremum<OPCODE::MAX>},
      {"MINIMUM", 0, Import_extremum<OPCODE::MIN>},
      {"MUL", 21, Import_mul},
      {"NOT_EQUAL", 0, Comparison([](SCALAR a, SCALAR b) { return Not(Equal(a, b)); })},
      {"POW", 0, Without_levels([](SCALAR a, SCALAR b) {
         return Apply(OPCODE::POW, {a, b});
       })},
      {"PRELU", 0, Import_prelu},
      {"QUANTIZE", 0, Import_quantize},
      {"SELECT_V2", 0, Import_select},
      {"SQUARED_DIFFERENCE", 0, Import_squared_difference},
      {"SUB", 28, Import_sum<OPCODE::SUB>},
  };
}

}  // namespace air::tflite
