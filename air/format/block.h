#pragma once

#include "air/format/format.h"

namespace air {

// One block of a panel, before it is packed. A level is a byte, in two's complement if the format's are signed.
struct UNPACKED_BLOCK {
  using BYTES = std::array<uint8_t, FORMAT::PANEL>;
  using FACTORS = std::array<int8_t, FORMAT::PANEL>;

  explicit UNPACKED_BLOCK(const FORMAT& format)
      : factors(static_cast<size_t>(format.Parts())),
        offset_factors(format.has_offsets ? factors.size() : 0),
        levels(static_cast<size_t>(format.block)) {}

  FORMAT::ROW scales{};
  FORMAT::ROW zeros{};  // Or offsets.
  std::vector<FACTORS> factors, offset_factors;
  std::vector<BYTES> levels;
};

// Fills the format's Block_bytes.
void Pack_block(const FORMAT& format, const UNPACKED_BLOCK& block, std::span<std::byte> out);
// `block` starts at the block that holds the weight.
float Unpack_weight(const FORMAT& format, std::span<const std::byte> block, int64_t column, int64_t step);

}  // namespace air
