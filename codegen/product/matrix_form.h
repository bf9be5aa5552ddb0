#pragma once

#include "codegen/product/product.h"
#include "codegen/target/mma.h"

namespace air::codegen {

// How a product runs on an instruction whose operands are staged for it. Both operands are cut along the depth into
// steps of one cache line, 16 words, for each row and each column:
//
//   a tile of SIDE rows         [step][part][row][word]
//   a panel of SIDE columns     [step][part][group of words][column][word in group]
//
// A float has one part, itself rounded to bf16, or two, of which the second is what that rounding lost. The product of
// two second parts is left out. The last step is filled up with zeros.
struct MATRIX_FORM {
  static constexpr int64_t SIDE = 32;
  static constexpr int64_t LINE_WORDS = 16;
  static constexpr int64_t PART_WORDS = SIDE * LINE_WORDS;

  // For operands that must keep `bits` significant bits, or for bytes. Nothing if the target has no such instruction.
  static std::optional<MATRIX_FORM> Of(const TARGET& target, const NODES& lefts, const NODES& rights, int64_t bits);
  static std::optional<MATRIX_FORM> Of(const TARGET& target, const PRODUCT& product, int64_t bits) {
    return Of(target, {product.left}, {product.right}, bits);
  }

  bool Uses_tiles() const { return mma->m == LINE_WORDS; }
  int64_t Per_word() const { return Size_of(DTYPE::I32) / Size_of(mma->left); }
  // The elements of a step, and the words of a group.
  int64_t Step() const { return LINE_WORDS * Per_word(); }
  int64_t Group_words() const { return Uses_tiles() ? 1 : mma->k / Per_word(); }
  // The parts of each term, as left and right. Neighbours share one.
  std::vector<std::pair<int64_t, int64_t>> Terms() const;

  EXPR Tile_words(EXPR depth) const { return Ceil_div(depth, Step()) * (left_parts * PART_WORDS); }
  EXPR Panel_words(EXPR depth) const { return Ceil_div(depth, Step()) * (right_parts * PART_WORDS); }
  // Of panels as a tensor of elements, [panel, step, part, group, column, element in group].
  EXPRS Panels_shape(EXPR columns, EXPR depth) const;
  EXPRS Panels_index(EXPR column, EXPR k, int64_t part) const;
  // The load of the first part, if the product's right operand already is such a tensor, after any axes of the batch.
  NODE_PTR Packed_load(const BODY& body, const PRODUCT& product) const;

  // How many times as fast as float vectors it multiplies large matrices.
  double Speedup(const TARGET& target) const;
  // Whether it beats the vector kernels on a product of this size. Unless it `is_packed`, the kernel stages each panel.
  bool Pays(const TARGET& target, const BODY& body, const PRODUCT& product, bool is_packed) const;

  const MMA* mma;
  int64_t left_parts, right_parts;
};

// Whether an f32 value is a bf16 that was widened.
bool Is_widened_bf16(NODE_PTR value);
// The second part of an f32 value, before it is rounded. That of an infinity is 0.
SCALAR Second_part(SCALAR value);

}  // namespace air::codegen
