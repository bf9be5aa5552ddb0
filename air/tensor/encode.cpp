// Loops here run across a panel's columns, where the C++ compiler can use vectors without reordering any sum.
#include "air/tensor/encode.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "air/base/diagnostic.h"

namespace air {
namespace {

constexpr auto PANEL = static_cast<size_t>(encoding::PANEL);
constexpr auto BLOCK = static_cast<size_t>(encoding::BLOCK);
constexpr auto QUAD = static_cast<size_t>(encoding::QUAD);
constexpr auto SCALE_BYTES = static_cast<size_t>(encoding::SCALE_BYTES);
constexpr int Q4_BIAS = 8;

using ROW = std::array<float, PANEL>;

// These convert billions of elements, which Read_element and Write_element would take minutes for.
float Widened(uint16_t bits, DTYPE dtype) {
  if (dtype == DTYPE::BF16) return std::bit_cast<float>(uint32_t{bits} << 16U);
  const uint32_t moved = (bits & 0x7fffU) << 13U;
  const float magnitude =
      moved >= 0x7c00U << 13U ? std::bit_cast<float>(moved | 0x7f800000U) : std::bit_cast<float>(moved) * 0x1p112F;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(magnitude) | (bits & 0x8000U) << 16U);
}

uint16_t Narrowed(float value, DTYPE dtype) {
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

float Element(DTYPE dtype, const std::byte* bytes, size_t at) {
  if (dtype == DTYPE::F32) {
    float value = 0;
    std::memcpy(&value, bytes + 4 * at, 4);
    return value;
  }
  if (!Is_half(dtype)) return static_cast<float>(Read_element(dtype, bytes + 8 * at).real);
  uint16_t bits = 0;
  std::memcpy(&bits, bytes + 2 * at, 2);
  return Widened(bits, dtype);
}

// To the nearest integer, for magnitudes below 2^22.
float Nearest(float value) { return value + 0x1.8p23F - 0x1.8p23F; }

struct LEVELS {
  float Of(float value, float inverse_scale) const {
    return Nearest(std::min(std::max(value * inverse_scale, lowest), highest));
  }

  float lowest;
  float highest;
};

// Each column's element of the greatest magnitude.
ROW Extremes(std::span<const ROW> block) {
  ROW extremes{};
  for (const ROW& row : block) {
    for (size_t i = 0; i < PANEL; ++i) extremes[i] = std::abs(row[i]) > std::abs(extremes[i]) ? row[i] : extremes[i];
  }
  return extremes;
}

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

void Encode_block(std::span<const ROW> block, ENCODING encoding, std::span<std::byte> out) {
  const bool is_q4 = encoding == ENCODING::Q4;
  const LEVELS levels = is_q4 ? LEVELS{-Q4_BIAS, Q4_BIAS - 1} : LEVELS{-127, 127};
  const ROW extremes = Extremes(block);
  ROW inverse = is_q4 ? Best_q4_scales(block, extremes, levels) : extremes;
  for (size_t i = 0; i < PANEL; ++i) {
    const uint16_t bits = Narrowed(is_q4 ? inverse[i] : std::abs(inverse[i]) / levels.highest, DTYPE::F16);
    std::memcpy(&out[2 * i], &bits, 2);
    const float scale = Widened(bits, DTYPE::F16);
    inverse[i] = scale == 0 ? 0 : 1 / scale;
  }
  std::fill(out.begin() + SCALE_BYTES, out.end(), std::byte{});
  const size_t span = is_q4 ? BLOCK / 2 : BLOCK;
  for (size_t step = 0; step < BLOCK; ++step) {
    std::array<int, PANEL> stored;
    for (size_t i = 0; i < PANEL; ++i) stored[i] = static_cast<int>(levels.Of(block[step][i], inverse[i]));
    std::byte* first = &out[SCALE_BYTES + step % span / QUAD * PANEL * QUAD + step % QUAD];
    for (size_t i = 0; i < PANEL; ++i)
      first[i * QUAD] |= static_cast<std::byte>(stored[i] + (is_q4 ? Q4_BIAS : 0)) << (step / span * 4);
  }
}

void Encode_panel(std::span<const ROW> panel, ENCODING encoding, const BYTE_SINK& sink) {
  if (encoding == ENCODING::F32) return sink(std::as_bytes(panel));
  if (Has_blocks(encoding)) {
    ROW zeros{};
    for (const ROW& row : panel) {
      for (size_t i = 0; i < PANEL; ++i) zeros[i] += row[i] * 0;
    }
    if (std::ranges::any_of(zeros, [](float zero) { return zero != 0; }))
      Fail("it holds NaN or infinity, which {} cannot", Name_of(encoding));
    const auto size = static_cast<size_t>(Block_bytes(encoding));
    std::vector<std::byte> bytes(panel.size() / BLOCK * size);
    for (size_t block = 0; block < panel.size() / BLOCK; ++block)
      Encode_block(panel.subspan(block * BLOCK, BLOCK), encoding, std::span(bytes).subspan(block * size, size));
    return sink(bytes);
  }
  const DTYPE unit = Unit_of(encoding);
  std::vector<uint16_t> halves(panel.size() * PANEL);
  for (size_t at = 0; at < halves.size(); ++at) halves[at] = Narrowed(panel[at / PANEL][at % PANEL], unit);
  sink(std::as_bytes(std::span(halves)));
}

}  // namespace

void Encode_matrix(const HOST_TENSOR& matrix, bool is_transposed, ENCODING encoding, const BYTE_SINK& sink,
                   std::optional<MATRIX_PART> part) {
  constexpr size_t EVICTED_BYTES = size_t{1} << 22U;
  const auto size = static_cast<size_t>(Size_of(matrix.dtype));
  const auto rows = static_cast<size_t>(matrix.shape[0]);
  const auto pitch = static_cast<size_t>(matrix.shape[1]);
  const auto [first_column, first_step, columns, depth] =
      part.value_or(is_transposed ? MATRIX_PART{0, 0, pitch, rows} : MATRIX_PART{0, 0, rows, pitch});
  const size_t across = is_transposed ? 1 : pitch;
  const size_t along = is_transposed ? pitch : 1;
  const std::byte* bytes = matrix.bytes.Bytes().data() + (first_column * across + first_step * along) * size;
  std::vector<ROW> panel(Has_blocks(encoding) ? (depth + BLOCK - 1) / BLOCK * BLOCK : depth);
  size_t evicted = 0;
  for (size_t first = 0; first < columns; first += PANEL) {
    const size_t width = std::min(PANEL, columns - first);
    for (size_t step = 0; step < depth; ++step) {
      panel[step] = {};
      for (size_t i = 0; i < width; ++i)
        panel[step][i] = Element(matrix.dtype, bytes, (first + i) * across + step * along);
    }
    Encode_panel(panel, encoding, sink);
    const size_t done = (first_column + first + width) * pitch * size;
    if (is_transposed || done - evicted < EVICTED_BYTES) continue;
    matrix.bytes.Slice(evicted, done - evicted).Evict();
    evicted = done;
  }
  matrix.bytes.Evict();
}

float Decode_element(ENCODING encoding, std::span<const std::byte> bytes, int64_t offset, int64_t column,
                     int64_t step) {
  const auto start = static_cast<size_t>(offset);
  if (!Has_blocks(encoding)) return Element(Unit_of(encoding), bytes.data(), start);
  const size_t i = static_cast<size_t>(column) % PANEL;
  const size_t k = static_cast<size_t>(step) % BLOCK;
  const size_t span = encoding == ENCODING::Q4 ? BLOCK / 2 : BLOCK;
  const std::byte stored = bytes[start + SCALE_BYTES + (k % span / QUAD * PANEL + i) * QUAD + k % QUAD];
  const int level = encoding == ENCODING::Q4 ? std::to_integer<int>(stored >> (k / span * 4) & std::byte{15}) - Q4_BIAS
                                             : std::to_integer<int8_t>(stored);
  return static_cast<float>(level) * Element(DTYPE::F16, &bytes[start], i);
}

}  // namespace air
