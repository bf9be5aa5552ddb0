// Softmax and its logarithm, along the last axis.
#include <cmath>

#include "air/ir/launch_kind.h"
#include "air/tflite/fixed_point.h"
#include "air/tflite/requantise.h"

namespace air::tflite {
namespace {

// On bytes, a table has the exponential of each distance from the row's greatest. Distances scale to Q5, and the
// exponentials sum in Q12.
class BYTE_EXPONENTIALS {
 public:
  static constexpr int N = 5;
  static constexpr int SUM_N = 12;
  using ELEMENT = std::function<SCALAR(BODY_BUILDER& body, const EXPRS& row, SCALAR distance)>;

  BYTE_EXPONENTIALS(const TFLITE_CALL& call, float beta) : _build(call.build), _x(call.Input(0)) {
    if (!(beta > 0)) Fail("its beta must be positive, but is {}", beta);
    const double real = std::ldexp(static_cast<double>(beta) * call.Input_levels(0).scale, 31 - N);
    _multiplier = MULTIPLIER::Of(std::clamp<double>(real, 1, INT32_MAX) / 4);
    _multiplier.exponent += 2;
    _table = _build.Compute({_build.Glob().Int(256)}, [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR distance = Value_of(body, at[0]);
      return Cast(Select(Counts(distance), Fixed_exp(Exponent(distance), N), distance.Like(0)), DTYPE::I32);
    });
    _peaks = _build.Reduce(OPCODE::GREATEST, _x, Last_axis(_x));
  }

  // Whether Q5 can hold its exponent.
  SCALAR Counts(SCALAR distance) const {
    return distance <= std::floor(std::ldexp((1 << N) - 1, 31 - N - _multiplier.exponent));
  }
  SCALAR Exponent(SCALAR distance) const { return _multiplier.Times(-distance); }
  SCALAR Power(BODY_BUILDER& body, SCALAR distance) const {
    return Cast(Looked_up(body, _table, distance), DTYPE::I64);
  }

  NODE_PTR Each(const ELEMENT& element) const {
    return _build.Compute(_x.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const EXPRS row = Broadcast_index(_peaks.Shape(), at);
      return element(body, row, Cast(body.Load(_peaks, row) - body.Load(_x, at), DTYPE::U8));
    });
  }

  NODE_PTR Sums() const {
    const NODE_PTR terms = Each([&](BODY_BUILDER& body, const EXPRS&, SCALAR distance) {
      return Cast(Rounding_shift(Power(body, distance), SUM_N), DTYPE::I32);
    });
    const NODE_PTR sums = _build.Reduce(OPCODE::SUM, terms, Last_axis(_x));
    if (sums.Is(OPCODE::REDUCE)) sums.Set_attr(KIND_KEY, Name_of(LAUNCH_KIND::SOFTMAX));
    return sums;
  }

 private:
  TENSOR_BUILDER& _build;
  NODE_PTR _x, _table, _peaks;
  MULTIPLIER _multiplier;
};

SCALAR Unsigned_sum(SCALAR sum) { return Cast(Cast(sum, DTYPE::U32), DTYPE::I64); }

NODES Import_softmax(const TFLITE_CALL& call) {
  TENSOR_BUILDER& build = call.build;
  const NODE_PTR x = call.Input(0);
  const float beta = call.Float(0);
  if (!call.Is_quantised())
    return {build.Softmax(beta == 1 ? x : build.Map({x}, [&](SCALAR value) { return value * beta; }), Last_axis(x))};
  const LEVELS output = call.Output_levels();
  if ((output.dtype != DTYPE::I8 && output.dtype != DTYPE::I16) || output.zero != Lowest(output.dtype).integer)
    Fail("its output must be int8 or int16 with the lowest zero point");
  const BYTE_EXPONENTIALS powers(call, beta);
  const NODE_PTR sums = powers.Sums();
  const auto part = [&](SCALAR FIXED_FACTOR::*member) {
    return build.Map({sums}, [&](SCALAR sum) { return Cast(Fixed_reciprocal(Unsigned_sum(sum)).*member, DTYPE::I32); });
  };
  const NODE_PTR fractions = part(&FIXED_FACTOR::fraction);
  const NODE_PTR exponents = part(&FIXED_FACTOR::exponent);
  return {powers.Each([&](BODY_BUILDER& body, const EXPRS& row, SCALAR distance) {
    const SCALAR share = Fixed_product(Cast(body.Load(fractions, row), DTYPE::I64), powers.Power(body, distance));
    const SCALAR shift = static_cast<double>(BYTE_EXPONENTIALS::SUM_N - 8 * Size_of(output.dtype)) -
                         Cast(body.Load(exponents, row), DTYPE::I64);
    return OUTPUT_RANGE::Of(output).Saturated(Rounding_shift(share, shift) + static_cast<double>(output.zero));
  })};
}

NODE_PTR Log_softmax_of_bytes(const TFLITE_CALL& call) {
  static constexpr int N = BYTE_EXPONENTIALS::N;
  if (call.Output_levels() != LEVELS{1.0F / 16, INT8_MAX, DTYPE::I8})
    Fail("its output must be int8 with the scale 1/16 and the zero point 127");
  const BYTE_EXPONENTIALS powers(call, 1);
  const NODE_PTR logs = call.build.Map({powers.Sums()}, [](SCALAR sum) {
    return Cast(Fixed_log(Unsigned_sum(sum), BYTE_EXPONENTIALS::SUM_N, N), DTYPE::I32);
  });
  return powers.Each([&](BODY_BUILDER& body, const EXPRS& row, SCALAR byte) {
    const SCALAR distance = Cast(byte, DTYPE::I64);
    const SCALAR log = powers.Exponent(distance) - Cast(body.Load(logs, row), DTYPE::I64);
    const SCALAR level =
        Select(powers.Counts(distance), Rounding_shift(log, 31 - N - 4) + INT8_MAX, log.Like(INT8_MIN));
    return OUTPUT_RANGE::Of(call.Output_levels()).Saturated(level);
  });
}

NODES Import_log_softmax(const TFLITE_CALL& call) {
  TENSOR_BUILDER& build = call.build;
  if (call.Is_quantised()) return {Log_softmax_of_bytes(call)};
  const NODE_PTR x = call.Input(0);
  const NODE_PTR shifted =
      build.Map({x, build.Reduce(OPCODE::GREATEST, x, Last_axis(x))}, [](SCALAR a, SCALAR b) { return a - b; });
  const NODE_PTR sums = build.Reduce(OPCODE::SUM, build.Map({shifted}, Exp), Last_axis(x));
  return {build.Map({shifted, sums}, [](SCALAR own, SCALAR sum) { return own - Log(sum); })};
}

}  // namespace

OPERATORS Softmax_operators() { return {{"LOG_SOFTMAX", 0, Import_log_softmax}, {"SOFTMAX", 9, Import_softmax}}; }

}  // namespace air::tflite
