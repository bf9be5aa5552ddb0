#pragma once

#include <bit>
#include <cstring>

#include "air/ir/dtype.h"

// These convert billions of elements, which Read_element and Write_element would take minutes for.
namespace air {

inline float Widened_half(uint16_t bits, DTYPE dtype) {
  if (dtype == DTYPE::BF16) return std::bit_cast<float>(uint32_t{bits} << 16U);
  const uint32_t moved = (bits & 0x7fffU) << 13U;
  const float magnitude =
      moved >= 0x7c00U << 13U ? std::bit_cast<float>(moved | 0x7f800000U) : std::bit_cast<float>(moved) * 0x1p112F;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(magnitude) | (bits & 0x8000U) << 16U);
}

// Fails for a finite value that is too large.
uint16_t Narrowed_half(float value, DTYPE dtype);

// Element `at` of an array of floats of any size, or of bytes.
inline float Read_float(DTYPE dtype, const std::byte* array, size_t at) {
  if (dtype == DTYPE::F32) {
    float value = 0;
    std::memcpy(&value, array + 4 * at, 4);
    return value;
  }
  if (dtype == DTYPE::U8) return std::to_integer<uint8_t>(array[at]);
  if (!Is_half(dtype)) return static_cast<float>(Read_element(dtype, array + 8 * at).real);
  uint16_t bits = 0;
  std::memcpy(&bits, array + 2 * at, 2);
  return Widened_half(bits, dtype);
}

// The same for f32, the 16-bit floats and bytes.
inline void Write_float(DTYPE dtype, float value, std::byte* array, size_t at) {
  if (dtype == DTYPE::F32) {
    std::memcpy(array + 4 * at, &value, 4);
  } else if (dtype == DTYPE::U8) {
    array[at] = static_cast<std::byte>(Convert(DTYPE::F32, DTYPE::U8, {.real = value}).integer);
  } else {
    const uint16_t bits = Narrowed_half(value, dtype);
    std::memcpy(array + 2 * at, &bits, 2);
  }
}

}  // namespace air
