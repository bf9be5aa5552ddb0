#include "air/format/floats.h"

#include <array>
#include <cmath>

#include "air/base/diagnostic.h"

namespace air {

uint16_t Narrowed_half(float value, DTYPE dtype) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const auto rounded = [](uint32_t word, uint32_t dropped) {
    return (word + (1U << (dropped - 1)) - 1 + (word >> dropped & 1U)) >> dropped;
  };
  if (dtype == DTYPE::BF16 && !std::isnan(value)) return static_cast<uint16_t>(rounded(bits, 16));
  if (dtype == DTYPE::F16 && std::abs(value) >= 0x1p-14F && std::abs(value) <= 65504)
    return static_cast<uint16_t>((bits >> 16U & 0x8000U) | rounded((bits & 0x7fffffffU) - (112U << 23U), 13));
  std::array<std::byte, 2> bytes{};
  Write_element(dtype, {.real = value}, bytes.data());
  if (std::isfinite(value) && std::isinf(Read_element(dtype, bytes.data()).real))
    Fail("the value {} is too large for {}; use --weights bf16 or f32", value, Name_of(dtype));
  return std::bit_cast<uint16_t>(bytes);
}

}  // namespace air
