// q8 and q4: 32 levels around zero, with an f16 scale.
#include "air/format/rounding.h"

namespace air {
namespace {

using namespace rounding;  // NOLINT(google-build-using-namespace)

// Sixteen levels are few, so it pays to clip the extreme or leave room past it. This tries several places for it, fits
// the scale to the integers of each by least squares, and keeps the best.
ROW Best_q4_scales(std::span<const ROW> block, const ROW& extremes, LEVELS levels) {
  ROW scales{};
  ROW best{};
  for (const float place : {-8.0F, -7.0F, -7.3F, -7.6F, -8.3F, -8.6F, -9.0F}) {
    ROW inverse;
    ROW products{};
    ROW squares{};
    for (size_t i = 0; i < PANEL; ++i) inverse[i] = std::isnormal(extremes[i] / 16) ? place / extremes[i] : 0;
    for (const ROW& row : block) {
      for (size_t i = 0; i < PANEL; ++i) {
        const float level = levels.Of(row[i], inverse[i]);
        products[i] += level * row[i];
        squares[i] += level * level;
      }
    }
    for (size_t i = 0; i < PANEL; ++i) {
      if (squares[i] == 0 || products[i] * products[i] / squares[i] <= best[i]) continue;
      scales[i] = products[i] / squares[i];
      best[i] = scales[i] * products[i];
    }
  }
  return scales;
}

// The levels are chosen for the scales as they will be stored.
void Round_to_levels(std::span<const ROW> weights, const ROW& scales, LEVELS levels, int zero, UNPACKED_BLOCK& block) {
  ROW inverse;
  for (size_t i = 0; i < PANEL; ++i) {
    block.scales[i] = As_f16(scales[i]);
    inverse[i] = block.scales[i] == 0 ? 0 : 1 / block.scales[i];
  }
  for (size_t step = 0; step < weights.size(); ++step) {
    std::array<uint8_t, PANEL> stored;
    for (size_t i = 0; i < PANEL; ++i)
      stored[i] = static_cast<uint8_t>(static_cast<int>(levels.Of(weights[step][i], inverse[i])) + zero);
    block.levels[step] = stored;
  }
}

void Quantise_q8(std::span<const ROW> weights, UNPACKED_BLOCK& block) {
  constexpr LEVELS RANGE = {-127, 127};
  ROW scales = Extremes(weights);
  for (float& scale : scales) scale = std::abs(scale) / RANGE.highest;
  Round_to_levels(weights, scales, RANGE, 0, block);
}

void Quantise_q4(std::span<const ROW> weights, UNPACKED_BLOCK& block) {
  constexpr LEVELS RANGE = {-8, 7};
  Round_to_levels(weights, Best_q4_scales(weights, Extremes(weights), RANGE), RANGE, 8, block);
}

}  // namespace

std::vector<FORMAT> Symmetric_formats() {
  return {
      {.name = "q8",
       .real = DTYPE::F16,
       .block = 32,
       .bits = 8,
       .is_signed = true,
       .rounds_activations = true,
       .quantise = Quantise_q8},
      {.name = "q4",
       .real = DTYPE::F16,
       .block = 32,
       .bits = 4,
       .rounds_activations = true,
       .quantise = Quantise_q4,
       .finer = "q8"},
  };
}

}  // namespace air
