#include "air/onnx/small_types.h"

#include <algorithm>
#include <cmath>

#include "air/onnx/idioms.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

using enum SMALL_TYPE::SPECIALS;

constexpr auto SMALL_TYPES = std::to_array<SMALL_TYPE>({
    {"float8e4m3fn", 17, 8, true, 4, 7, NAN_AT_TOP},
    {"float8e4m3fnuz", 18, 8, true, 4, 8, NAN_FOR_NEGATIVE_ZERO},
    {"float8e5m2", 19, 8, true, 5, 15, AS_IEEE},
    {"float8e5m2fnuz", 20, 8, true, 5, 16, NAN_FOR_NEGATIVE_ZERO},
    {"uint4", 21, 4, false},
    {"int4", 22, 4, true},
    {"float4e2m1", 23, 4, true, 2, 1},
    {"float8e8m0", 24, 8, false, 8, 127, NAN_AT_TOP},
    {"uint2", 25, 2, false},
    {"int2", 26, 2, true},
});

struct MINIFLOAT {
  explicit MINIFLOAT(const SMALL_TYPE& of)
      : type(of),
        mantissa_bits(type.bits - type.exponent_bits - (type.is_signed ? 1 : 0)),
        sign_bit(1 << (type.exponent_bits + mantissa_bits)),
        largest(sign_bit - 1 -
                (type.specials == AS_IEEE      ? 1 << mantissa_bits
                 : type.specials == NAN_AT_TOP ? 1
                                               : 0)) {}

  double Value(int code) const {
    if (code == sign_bit && type.specials == NAN_FOR_NEGATIVE_ZERO) return NAN;
    if (code >= sign_bit) return -Value(code - sign_bit);
    if (code > largest) return type.specials == AS_IEEE && code == largest + 1 ? HUGE_VAL : NAN;
    if (mantissa_bits == 0) return std::ldexp(1, code - type.bias);
    const int exponent = std::max(code >> mantissa_bits, 1);
    return std::ldexp(code - ((exponent - 1) << mantissa_bits), exponent - type.bias - mantissa_bits);
  }

  // All in f64, which holds every step exactly.
  SCALAR Code(SCALAR x, ROUNDING rounding) const {
    constexpr int F64_MANTISSA = 52;
    constexpr int F64_BIAS = 1023;
    const SCALAR bits = Bitcast(Min(Abs(x), 0x1p200), DTYPE::I64);
    const SCALAR exponent = Max((bits >> F64_MANTISSA) - F64_BIAS, (mantissa_bits == 0 ? 0 : 1) - type.bias);
    const SCALAR step = Bitcast((exponent + (F64_BIAS - mantissa_bits)) << F64_MANTISSA, DTYPE::F64);
    const SCALAR steps = Min(Abs(x), 0x1p200) / step;
    const SCALAR first = Cast(exponent + (type.bias - 1), DTYPE::F64) * (1 << mantissa_bits);
    const SCALAR magnitude = mantissa_bits > 0              ? first + Apply(OPCODE::ROUND, {steps})
                             : rounding.direction == "up"   ? first + Apply(OPCODE::CEIL, {steps})
                             : rounding.direction == "down" ? first + Floor(steps)
                                                            : first + Floor(steps + 0.5);
    const double nan = type.specials == NAN_FOR_NEGATIVE_ZERO ? sign_bit
                       : type.specials == AS_IEEE             ? sign_bit - 2
                                                              : sign_bit - 1;
    const double overflow = rounding.saturates || type.specials == NONE ? largest : largest + 1;
    SCALAR code = Select(largest < magnitude, x.Like(overflow), Max(magnitude, 0));
    code = Select(Is_nan(x), x.Like(type.specials == NONE ? sign_bit : nan), code);
    if (!type.is_signed) return code;
    SCALAR is_negative = And(Bitcast(x, DTYPE::I64) < 0, code < sign_bit);
    if (type.specials == NAN_FOR_NEGATIVE_ZERO) is_negative = And(is_negative, 0 < code);
    return Select(is_negative, code + sign_bit, code);
  }

  const SMALL_TYPE& type;
  int mantissa_bits;
  int sign_bit;
  int largest;  // The code of the largest finite value.
};

// The low bits of an i32 as a code.
SCALAR Low_bits(SCALAR x, const SMALL_TYPE& type) {
  const auto offset = static_cast<double>(type.Code_type() == DTYPE::I8 ? -type.Lowest() : 0);
  return Cast(And(x + offset, x.Like((1 << type.bits) - 1)) - offset, type.Code_type());
}

}  // namespace

const SMALL_TYPE* SMALL_TYPE::Of(int64_t data_type) {
  const auto* found = std::ranges::find(SMALL_TYPES, data_type, &SMALL_TYPE::data_type);
  return found == SMALL_TYPES.end() ? nullptr : found;
}

SCALAR Unpacked(BODY_BUILDER& body, NODE_PTR bytes, EXPRS row, EXPR position, int64_t bits) {
  row.push_back(position / (8 / bits));
  const SCALAR byte = Cast(body.Load(bytes, row), DTYPE::I32);
  return And(byte >> Number(body, position % (8 / bits) * bits, DTYPE::I32), byte.Like((1 << bits) - 1));
}

NODE_PTR Unpacked(TENSOR_BUILDER& build, NODE_PTR bytes, const EXPRS& shape, const SMALL_TYPE& type) {
  const TYPE_PTR codes = build.Glob().Tensor_type(type.Code_type(), shape);
  return build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    return Low_bits(Unpacked(body, bytes, {}, codes.Offset(index), type.bits), type);
  });
}

NODE_PTR Code_table(TENSOR_BUILDER& build, const SMALL_TYPE& type) {
  std::vector<double> values;
  values.reserve(size_t{1} << type.bits);
  for (int code = 0; code < 1 << type.bits; ++code) values.push_back(MINIFLOAT(type).Value(code));
  return build.Constant(From_list(DTYPE::F32, values));
}

NODE_PTR Decoded(TENSOR_BUILDER& build, NODE_PTR codes, const SMALL_TYPE& type) {
  if (!type.Is_float()) return codes;
  const NODE_PTR table = Code_table(build, type);
  return build.Compute(codes.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    return body.Load(table, {body.Checked(Cast(body.Load(codes, index), DTYPE::I64), table.Shape()[0])});
  });
}

NODE_PTR Encoded(TENSOR_BUILDER& build, NODE_PTR values, const SMALL_TYPE& type, ROUNDING rounding) {
  return build.Map({values}, [&](SCALAR x) {
    if (!type.Is_float()) return Low_bits(Cast(Widen(x), DTYPE::I32), type);
    return Cast(MINIFLOAT(type).Code(Cast(Widen(x), DTYPE::F64), rounding), DTYPE::U8);
  });
}

// A mutable is no constant, and one that nothing writes is not copied.
NODE_PTR Kept_packed(TENSOR_BUILDER& build, NODE_PTR codes) {
  constexpr int MAX_STEPS = 8;
  NODES steps;
  NODE_PTR source = codes;
  for (; source.Is(OPCODE::MAP) && source.Operand_count() == 1 && steps.size() < MAX_STEPS; source = source.Operand(0))
    steps.insert(steps.begin(), source);
  if (!source.Is(OPCODE::CONSTANT) || source.Constant().Size() <= GLOB_SCOPE::SMALL_CONSTANT_BYTES) return codes;
  NODE_PTR kept = Mutable(build, source);
  for (const NODE_PTR step : steps) kept = build.Copy(step, {kept}, {});
  return kept;
}

}  // namespace air::onnx
