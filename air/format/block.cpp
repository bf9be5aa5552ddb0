#include "air/format/block.h"

#include <algorithm>

#include "air/format/floats.h"

namespace air {
namespace {

size_t Level_offset(const FORMAT& format, const FORMAT::POSITION<int64_t>& at, int64_t column) {
  return static_cast<size_t>(format.Words_offset() + (at.word * FORMAT::PANEL + column) * FORMAT::QUAD + at.byte);
}

}  // namespace

void Pack_block(const FORMAT& format, const UNPACKED_BLOCK& block, std::span<std::byte> out) {
  std::ranges::fill(out, std::byte{});
  for (size_t i = 0; i < FORMAT::PANEL; ++i) {
    Write_float(format.real, block.scales[i], out.data(), i);
    if (format.zero) Write_float(*format.zero, block.zeros[i], out.data() + format.Zeros_offset(), i);
  }
  for (int64_t step = 0; step < format.block; ++step) {
    const auto at = format.Level_position(step);
    std::byte* first = &out[Level_offset(format, at, 0)];
    const auto& levels = block.levels[static_cast<size_t>(step)];
    for (size_t i = 0; i < FORMAT::PANEL; ++i) first[i * FORMAT::QUAD] |= std::byte{levels[i]} << at.shift;
  }
}

float Unpack_weight(const FORMAT& format, std::span<const std::byte> block, int64_t column, int64_t step) {
  const auto at = format.Level_position(step % format.block);
  const auto own = static_cast<size_t>(column % FORMAT::PANEL);
  const std::byte byte = block[Level_offset(format, at, column % FORMAT::PANEL)];
  const int level =
      format.is_signed ? std::to_integer<int8_t>(byte) : std::to_integer<int>(byte >> at.shift) % (1 << format.bits);
  const float zero = format.zero ? Read_float(*format.zero, block.data() + format.Zeros_offset(), own)
                                 : static_cast<float>(format.Fixed_zero());
  return (static_cast<float>(level) - zero) * Read_float(format.real, block.data(), own);
}

}  // namespace air
