#include "air/ir/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace air {
namespace {

static_assert(std::endian::native == std::endian::little, "model files and weights are little-endian");

struct DTYPE_INFO {
  std::string_view name;
  int64_t size;
};
constexpr std::array<DTYPE_INFO, 13> DTYPES = {{{"bool", 1},
                                                {"i8", 1},
                                                {"i16", 2},
                                                {"i32", 4},
                                                {"i64", 8},
                                                {"u8", 1},
                                                {"u16", 2},
                                                {"u32", 4},
                                                {"u64", 8},
                                                {"f16", 2},
                                                {"bf16", 2},
                                                {"f32", 4},
                                                {"f64", 8}}};
constexpr double INF = std::numeric_limits<double>::infinity();

// The two 16-bit formats differ only in where the exponent ends.
struct HALF_FORMAT {
  explicit HALF_FORMAT(DTYPE dtype)
      : fraction_bits(dtype == DTYPE::F16 ? 10 : 7), one(1 << fraction_bits), bias((1 << (14 - fraction_bits)) - 1) {}
  int Infinity() const { return 0x8000 - one; }

  int fraction_bits;
  int one;
  int bias;
};

double Decode_half(HALF_FORMAT format, int bits) {
  const int magnitude = bits & 0x7fff;
  const int exponent = std::max(magnitude >> format.fraction_bits, 1);
  double value = std::ldexp(magnitude - (exponent - 1) * format.one, exponent - format.bias - format.fraction_bits);
  if (magnitude >= format.Infinity()) value = magnitude == format.Infinity() ? INF : std::nan("");
  return bits == magnitude ? value : -value;
}

int Encode_half(HALF_FORMAT format, double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | format.Infinity() | format.one / 2;
  if (std::isinf(value)) return sign | format.Infinity();
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), format.fraction_bits - exponent)));
  return sign | std::min((exponent + format.bias - 1) * format.one + steps, format.Infinity());
}

template <typename T>
T Load(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <typename T>
void Store(T value, std::byte* element) {
  std::memcpy(element, &value, sizeof value);
}

int64_t Truncate(double value, DTYPE to) {
  if (std::isnan(value)) return 0;
  if (to == DTYPE::U64) return value >= 0x1p64 ? -1 : static_cast<int64_t>(static_cast<uint64_t>(std::max(value, 0.0)));
  return value >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(std::max(value, -0x1p63));
}

template <typename REAL>
double To_real(DTYPE from, int64_t value) {
  return from == DTYPE::U64 ? static_cast<REAL>(static_cast<uint64_t>(value)) : static_cast<REAL>(value);
}

}  // namespace

std::string_view Name_of(DTYPE dtype) { return DTYPES[static_cast<size_t>(dtype)].name; }

std::optional<DTYPE> Find_dtype(std::string_view name) {
  for (size_t i = 0; i < DTYPES.size(); ++i) {
    if (DTYPES[i].name == name) return static_cast<DTYPE>(i);
  }
  return std::nullopt;
}

int64_t Size_of(DTYPE dtype) { return DTYPES[static_cast<size_t>(dtype)].size; }

NUMBER Read_element(DTYPE dtype, const std::byte* element) {
  switch (dtype) {
    case DTYPE::BOOL: return {.integer = Load<uint8_t>(element) != 0 ? 1 : 0};
    case DTYPE::I8: return {.integer = Load<int8_t>(element)};
    case DTYPE::I16: return {.integer = Load<int16_t>(element)};
    case DTYPE::I32: return {.integer = Load<int32_t>(element)};
    case DTYPE::U8: return {.integer = Load<uint8_t>(element)};
    case DTYPE::U16: return {.integer = Load<uint16_t>(element)};
    case DTYPE::U32: return {.integer = Load<uint32_t>(element)};
    case DTYPE::F16:
    case DTYPE::BF16: return {.real = Decode_half(HALF_FORMAT(dtype), Load<uint16_t>(element))};
    case DTYPE::F32: return {.real = Load<float>(element)};
    case DTYPE::F64: return {.real = Load<double>(element)};
    default: return {.integer = Load<int64_t>(element)};
  }
}

void Write_element(DTYPE dtype, NUMBER value, std::byte* element) {
  if (dtype == DTYPE::F32) {
    Store(static_cast<float>(value.real), element);
  } else if (Is_half(dtype)) {
    Store(static_cast<uint16_t>(Encode_half(HALF_FORMAT(dtype), value.real)), element);
  } else {
    std::memcpy(element, &value, static_cast<size_t>(Size_of(dtype)));
  }
}

NUMBER Narrow(DTYPE dtype, NUMBER value) {
  if (dtype == DTYPE::F32) return {.real = static_cast<float>(value.real)};  // The evaluator's commonest step.
  std::array<std::byte, sizeof value> element{};
  Write_element(dtype, value, element.data());
  return Read_element(dtype, element.data());
}

NUMBER Convert(DTYPE from, DTYPE to, NUMBER value) {
  if (to == DTYPE::BOOL) return {.integer = (Is_float(from) ? value.real != 0 : value.integer != 0) ? 1 : 0};
  if (Is_float(from) == Is_float(to)) return Narrow(to, value);
  if (Is_float(from)) return Narrow(to, {.integer = Truncate(value.real, to)});
  return Narrow(
      to, {.real = to == DTYPE::F64 ? To_real<double>(from, value.integer) : To_real<float>(from, value.integer)});
}

NUMBER Lowest(DTYPE dtype) {
  if (Is_float(dtype)) return {.real = -INF};
  return {.integer = Is_signed(dtype) ? -Highest(dtype).integer - 1 : 0};
}

NUMBER Highest(DTYPE dtype) {
  if (Is_float(dtype)) return {.real = INF};
  if (Is_signed(dtype)) return {.integer = INT64_MAX >> (64 - 8 * Size_of(dtype))};
  return Narrow(dtype, {.integer = -1});
}

}  // namespace air
