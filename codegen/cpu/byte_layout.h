#pragma once

#include "codegen/product/product.h"
#include "codegen/target/mma.h"

namespace air::codegen::cpu {

// How a core without vectors of floats holds the weights of a product of bytes: [batch..., column, chunk, step].
//
// The depth's last axis is a segment, such as the channels of one tap. A chunk is as much of the depth as is staged at
// once: several whole segments, or a piece of one. Zeros fill it up to a multiple of the instruction's k.
struct BYTE_LAYOUT {
  // Nothing unless the target is such a core, and the product has a depth and columns of fixed sizes.
  static std::optional<BYTE_LAYOUT> Of(const BODY& body, const PRODUCT& product, const TARGET& target, int64_t rows);

  // The chunk and the step that hold the weight at the depth's axes.
  EXPRS Position(const EXPRS& index) const;
  // The segment of a chunk's own one, and where in it the chunk starts.
  EXPR Segment(EXPR chunk, EXPR own) const { return chunk / pieces * group + own; }
  EXPR Start(EXPR chunk) const { return chunk % pieces * piece; }
  // Its own inverse.
  EXPR Reordered(EXPR step) const { return mma->interleaves ? step / 4 * 4 + step % 2 * 2 + step / 2 % 2 : step; }

  const MMA* mma;
  EXPRS extents;   // Of the depth's axes.
  int64_t length;  // Of a segment.
  int64_t group = 1, pieces = 1, piece = 0;
  int64_t chunks = 0, steps = 0;
};

// Builds the matched node again with its weights in that layout, if it can have it. Columns of zeros are left out.
std::optional<NODE_PTR> Pack_byte_product(const MATCH& match, TENSOR_BUILDER& build, const BODY& body,
                                          const TARGET& target, const ID_MAP<NODE_ID, bool>& is_constant);

}  // namespace air::codegen::cpu
