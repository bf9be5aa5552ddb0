#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <string>
#include <vector>

#include "air/ir/dtype.h"

namespace air {

enum class ENCODING : uint8_t;
struct UNPACKED_BLOCK;

// How a constant matrix [columns, depth] is stored for products. Its ENCODING is the number of its row.
//
// The columns are cut into panels of PANEL, which follow each other. A panel of floats is [depth][PANEL]. Otherwise a
// panel has a block for each `block` steps of depth. A weight is (level - zero point) * scale, or level * scale +
// offset:
//
//   scales[PANEL]
//   zero points[PANEL]       or offsets, if the format stores any
//   factors[parts][PANEL]    signed bytes that multiply the scale, if a block has parts; then the same for the offset
//   words[...][PANEL]        of 32 bits; Level_position says which of a column's words holds a step
//   high words[...][PANEL]   the bits of each level above its nibble, if it has any; see High_position
//
// So a vector of words has four steps of several columns, and no sum runs across lanes. Panels and blocks are filled up
// with weights of zero.
struct FORMAT {
  static constexpr int64_t PANEL = 32;
  // The bytes of a word.
  static constexpr int64_t QUAD = 4;
  static constexpr int64_t MAX_GROUP = 32;
  // One step of a panel.
  using ROW = std::array<float, PANEL>;

  bool Has_blocks() const { return block != 0; }
  // The type of the array that holds the matrix. Offsets count these.
  DTYPE Unit() const { return Has_blocks() ? DTYPE::U8 : real; }

  int64_t Zeros_offset() const { return PANEL * Size_of(real); }
  int64_t Factors_offset() const { return Zeros_offset() + (zero ? PANEL * Size_of(*zero) : 0); }
  int64_t Parts() const { return part == 0 ? 0 : block / part; }
  int64_t Words_offset() const { return Factors_offset() + PANEL * Parts() * (has_offsets ? 2 : 1); }
  int64_t High_words_offset() const { return Words_offset() + PANEL * block * bits / 8; }
  int64_t Block_bytes() const { return High_words_offset() + PANEL * block * high_bits / 8; }
  // Where none is stored.
  int64_t Fixed_zero() const {
    return !table.empty() ? -std::ranges::min(table) : is_signed ? 0 : int64_t{1} << (bits + high_bits - 1);
  }
  // What a level takes once it is unpacked.
  int64_t Level_bits() const {
    if (table.empty()) return bits + high_bits;
    return static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(std::ranges::max(table) + Fixed_zero())));
  }
  // The steps of a group that share a scale.
  int64_t Scaled_steps() const { return part == 0 ? Group() : std::min(part, Group()); }

  // Steps are packed a group at a time. Its first steps take the low bits of each byte of its words, the next steps the
  // bits above those, and so on.
  int64_t Group() const { return std::min(block, MAX_GROUP); }
  int64_t Group_words() const { return Group() * bits / 32; }
  int64_t Levels_per_byte() const { return 8 / bits; }
  template <typename INDEX>
  struct POSITION {
    INDEX word, byte, shift;
  };
  // Of a step within its block, as a number or an expression.
  template <typename INDEX>
  POSITION<INDEX> Level_position(INDEX step) const {
    const int64_t span = Group_words() * QUAD;
    return {step / Group() * Group_words() + step % span / QUAD, step % QUAD, step % Group() / span * bits};
  }

  // Where the high bits of a word's low nibbles are, in each byte. Those of its high nibbles follow them.
  template <typename INDEX>
  POSITION<INDEX> High_position(INDEX word) const {
    return {word / (4 / high_bits), word * 0, word % (4 / high_bits) * (2 * high_bits)};
  }

  std::string name;
  DTYPE real;  // Of the weights, or of the scales.
  int64_t block = 0;
  int64_t bits = 0;
  bool is_signed = false;  // Only 8-bit levels can be.
  std::optional<DTYPE> zero = {};
  // Whether a product may round its other operand to 8 bits, a group at a time, and sum integers.
  bool rounds_activations = false;
  // Null if a matrix can only arrive in this format, already quantised.
  void (*quantise)(std::span<const ROW> weights, UNPACKED_BLOCK& block) = nullptr;
  int64_t high_bits = 0;     // 1 or 2, above 4 `bits`.
  bool has_offsets = false;  // They stand in place of the zero points.
  int64_t part = 0;          // The steps of a block that share a factor.
  // If there is one, a nibble picks the level minus its zero point from here.
  std::span<const int8_t> table = {};
  // The format that an embedding or a head takes in place of this one, since those have the most to lose.
  std::string_view finer = {};
};

// The table. The first row stands for ENCODING::NONE.
std::span<const FORMAT> Formats();
const FORMAT& Format_of(ENCODING encoding);
// For an embedding or a head, where a model's other matrices take `encoding`.
ENCODING Finer_encoding(ENCODING encoding);

// Each family of rows has a file.
std::vector<FORMAT> Symmetric_formats();
std::vector<FORMAT> Affine_formats();
std::vector<FORMAT> K_formats();
std::vector<FORMAT> Ggml_formats();

// The format that holds the levels, scales and zero points of a quantised matrix without loss, if there is one.
std::optional<ENCODING> Lossless_encoding(const FORMAT& wanted);

}  // namespace air
