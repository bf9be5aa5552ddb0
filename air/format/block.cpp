#include "air/format/block.h"

#include <algorithm>
#include <utility>

#include "air/format/floats.h"

namespace air {
namespace {

size_t Level_offset(const FORMAT& format, const FORMAT::POSITION<int64_t>& at, int64_t column) {
  return static_cast<size_t>(format.Words_offset() + (at.word * FORMAT::PANEL + column) * FORMAT::QUAD + at.byte);
}

// Of the byte with the high bits of a step, and of those bits in it.
std::pair<size_t, int64_t> High_offset(const FORMAT& format, const FORMAT::POSITION<int64_t>& low, int64_t column) {
  const auto at = format.High_position(low.word);
  const int64_t byte = format.High_words_offset() + (at.word * FORMAT::PANEL + column) * FORMAT::QUAD + low.byte;
  return {static_cast<size_t>(byte), at.shift + low.shift / format.bits * format.high_bits};
}

int Unpack_level(const FORMAT& format, std::span<const std::byte> block, int64_t column, int64_t step) {
  const auto at = format.Level_position(step);
  const std::byte byte = block[Level_offset(format, at, column)];
  if (format.is_signed) return std::to_integer<int8_t>(byte);
  const int low = std::to_integer<int>(byte >> at.shift) % (1 << format.bits);
  if (!format.table.empty()) return format.table[static_cast<size_t>(low)] + static_cast<int>(format.Fixed_zero());
  if (format.high_bits == 0) return low;
  const auto [offset, shift] = High_offset(format, at, column);
  return low + (std::to_integer<int>(block[offset] >> shift) % (1 << format.high_bits) << format.bits);
}

// Sets the bits of one step in the word of each column.
void Pack_step(UNPACKED_BLOCK::BYTES levels, int64_t from, int64_t count, std::byte* words, int64_t to) {
  std::array<uint32_t, FORMAT::PANEL> packed;
  std::memcpy(packed.data(), words, sizeof packed);
  for (size_t i = 0; i < packed.size(); ++i) packed[i] |= (uint32_t{levels[i]} >> from & ((1U << count) - 1)) << to;
  std::memcpy(words, packed.data(), sizeof packed);
}

}  // namespace

void Pack_block(const FORMAT& format, const UNPACKED_BLOCK& block, std::span<std::byte> out) {
  std::ranges::fill(out, std::byte{});
  for (size_t i = 0; i < FORMAT::PANEL; ++i) {
    Write_float(format.real, block.scales[i], out.data(), i);
    if (format.zero) Write_float(*format.zero, block.zeros[i], out.data() + format.Zeros_offset(), i);
  }
  const auto after = std::ranges::copy(std::as_bytes(std::span(block.factors)), out.begin() + format.Factors_offset());
  std::ranges::copy(std::as_bytes(std::span(block.offset_factors)), after.out);
  for (int64_t step = 0; step < format.block; ++step) {
    auto at = format.Level_position(step);
    const int64_t first_bit = 8 * std::exchange(at.byte, 0);
    const auto& levels = block.levels[static_cast<size_t>(step)];
    Pack_step(levels, 0, format.bits, &out[Level_offset(format, at, 0)], first_bit + at.shift);
    if (format.high_bits == 0) continue;
    const auto [offset, shift] = High_offset(format, at, 0);
    Pack_step(levels, format.bits, format.high_bits, &out[offset], first_bit + shift);
  }
}

float Unpack_weight(const FORMAT& format, std::span<const std::byte> block, int64_t column, int64_t step) {
  column %= FORMAT::PANEL;
  step %= format.block;
  const auto factor = [&](int64_t first) -> float {
    if (format.part == 0) return 1;
    const int64_t at = format.Factors_offset() + (first + step / format.part) * FORMAT::PANEL + column;
    return std::to_integer<int8_t>(block[static_cast<size_t>(at)]);
  };
  const auto own = static_cast<size_t>(column);
  const auto level = static_cast<float>(Unpack_level(format, block, column, step));
  const float scale = Read_float(format.real, block.data(), own) * factor(0);
  const float zero = format.zero ? Read_float(*format.zero, block.data() + format.Zeros_offset(), own)
                                 : static_cast<float>(format.Fixed_zero());
  return format.has_offsets ? level * scale + zero * factor(format.Parts()) : (level - zero) * scale;
}

}  // namespace air
