#pragma once

#include <optional>
#include <string_view>

#include "air/ir/dtype.h"
#include "air/ir/expr.h"

namespace air {

// How a constant matrix [columns, depth], or a stack of them, is stored for products. Its elements read as f32.
//
// It is the number of a row in the table of formats, which doc/decoders.md describes. The rows after Q4 have only
// names, for Find_encoding.
enum class ENCODING : uint8_t { NONE, F32, F16, BF16, Q8, Q4 };

// Of q8 and q4. Every format has panels of that many columns.
namespace encoding {
constexpr int64_t PANEL = 32;
constexpr int64_t BLOCK = 32;
constexpr int64_t QUAD = 4;
constexpr int64_t SCALE_BYTES = 2 * PANEL;
}  // namespace encoding

std::string_view Name_of(ENCODING encoding);
std::optional<ENCODING> Find_encoding(std::string_view name);
constexpr bool Has_blocks(ENCODING encoding) { return encoding >= ENCODING::Q8; }
// Of q8 or q4.
constexpr int64_t Block_bytes(ENCODING encoding) {
  return encoding::SCALE_BYTES + encoding::PANEL * encoding::BLOCK / (encoding == ENCODING::Q4 ? 2 : 1);
}

// The storage is an array of this type: the float, or bytes. Positions and sizes below count those.
DTYPE Unit_of(ENCODING encoding);
EXPR Panel_units(ENCODING encoding, EXPR depth);
// Of an element, or of the block that holds it.
EXPR Encoded_offset(ENCODING encoding, std::span<const EXPR> shape, std::span<const EXPR> index);

}  // namespace air
