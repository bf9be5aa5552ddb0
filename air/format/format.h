#pragma once

#include <algorithm>
#include <array>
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
// panel has a block for each `block` steps of depth, and a weight is (level - zero point) * scale:
//
//   scales[PANEL]
//   zero points[PANEL]       if the format stores any
//   words[...][PANEL]        of 32 bits; Level_position says which of a column's words holds a step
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
  int64_t Words_offset() const { return Zeros_offset() + (zero ? PANEL * Size_of(*zero) : 0); }
  int64_t Block_bytes() const { return Words_offset() + PANEL * block * bits / 8; }
  // Where none is stored.
  int64_t Fixed_zero() const { return is_signed ? 0 : int64_t{1} << (bits - 1); }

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
};

// The table. The first row stands for ENCODING::NONE.
std::span<const FORMAT> Formats();
const FORMAT& Format_of(ENCODING encoding);

// Each family of rows has a file.
std::vector<FORMAT> Symmetric_formats();
std::vector<FORMAT> Affine_formats();

// The format that holds the levels, scales and zero points of a quantised matrix without loss, if there is one.
std::optional<ENCODING> Lossless_encoding(const FORMAT& wanted);

}  // namespace air
