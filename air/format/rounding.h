#pragma once

#include <algorithm>
#include <cmath>

#include "air/format/block.h"
#include "air/format/floats.h"

// What the quantisers share. Their loops run across a panel's columns, where the C++ compiler can use vectors without
// reordering any sum.
namespace air::rounding {

using ROW = FORMAT::ROW;
constexpr auto PANEL = static_cast<size_t>(FORMAT::PANEL);

// To the nearest integer, for magnitudes below 2^22.
inline float Nearest(float value) { return value + 0x1.8p23F - 0x1.8p23F; }

struct LEVELS {
  float Of(float value, float inverse_scale) const {
    return Nearest(std::min(std::max(value * inverse_scale, lowest), highest));
  }

  float lowest;
  float highest;
};

// Each column's element of the greatest magnitude.
inline ROW Extremes(std::span<const ROW> block) {
  ROW extremes{};
  for (const ROW& row : block) {
    for (size_t i = 0; i < PANEL; ++i) extremes[i] = std::abs(row[i]) > std::abs(extremes[i]) ? row[i] : extremes[i];
  }
  return extremes;
}

inline float As_f16(float value) { return Widened_half(Narrowed_half(value, DTYPE::F16), DTYPE::F16); }

}  // namespace air::rounding
