#include "air/onnx/scaled_size.h"

#include <algorithm>
#include <cmath>

#include "air/base/diagnostic.h"

namespace air::onnx {
namespace {

constexpr int64_t MAX_ROUNDED_SIZE = 1 << 20;
constexpr int F32_DIGITS = 24;

// The fraction that the model's author wrote, such as 7/10, if it gives the same for all sizes up to `limit`.
std::optional<std::pair<int64_t, int64_t>> Simple_fraction(float scale, int64_t limit) {
  constexpr int64_t MAX_DENOMINATOR = 1000;
  for (int64_t denominator = 1; denominator <= MAX_DENOMINATOR; ++denominator) {
    const int64_t numerator = std::llround(static_cast<double>(scale) * static_cast<double>(denominator));
    const double ratio = static_cast<double>(numerator) / static_cast<double>(denominator);
    if (static_cast<float>(ratio) != scale) continue;
    // Past 2^23 a float has no fraction left to round.
    for (int64_t size = 1; ratio != scale && size <= limit && size * numerator < denominator << 23; ++size) {
      if (static_cast<int64_t>(static_cast<float>(size) * scale) != size * numerator / denominator) return std::nullopt;
    }
    return std::pair(numerator, denominator);
  }
  return std::nullopt;
}

}  // namespace

EXPR Scaled_size(EXPR size, double scale) {
  constexpr double MAX_SCALE = 1 << 24;
  if (std::isnan(scale) || scale < 1 / MAX_SCALE || scale >= MAX_SCALE) Fail("the scale {} is out of range", scale);
  const auto rounded = static_cast<float>(scale);
  const int64_t limit = std::min(size.Range().max, MAX_ROUNDED_SIZE);
  if (const auto fraction = Simple_fraction(rounded, limit)) return size * fraction->first / fraction->second;

  // The exact product, plus half of its last place in f32. That half doubles at each power of two.
  int exponent = 0;
  const auto mantissa = static_cast<int64_t>(std::ldexp(std::frexp(rounded, &exponent), F32_DIGITS));
  EXPR half_place = size.Lift(0);
  for (int64_t half = 1; half <= limit; half *= 2) {
    const int64_t first_size = ((half << F32_DIGITS) + mantissa - 1) / mantissa;
    half_place = half_place + Min(Max(size + (1 - first_size), 0), 1) * (half - half / 2);
  }
  return (size * mantissa + half_place) / (int64_t{1} << (F32_DIGITS - exponent));
}

}  // namespace air::onnx
