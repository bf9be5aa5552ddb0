#pragma once

#include "air/format/format.h"
#include "air/ir/field_views.h"
#include "air/tensor/builder.h"

namespace air::codegen {

// A dot of a body, seen as a batch of matrix products. Axes of extent 1 are left out.
struct PRODUCT {
  static constexpr int64_t QUAD = FORMAT::QUAD;

  // Of dots that have their columns in common. Each must be of f32, or an i32 dot of `left_bytes` with signed bytes,
  // and some axis must move only right operands. The fields describe the first, and the axes hold for all.
  static std::optional<PRODUCT> Around(const BODY& body, const NODES& dots, DTYPE left_bytes = DTYPE::U8);
  // Of a body whose other reductions, if any, are all in the dot's left operand.
  static std::optional<PRODUCT> Of(const BODY& body);
  // The same without other reductions, and with a right operand that is not encoded: of floats, or of bytes.
  static std::optional<PRODUCT> Of_plain(const BODY& body, DTYPE sums = DTYPE::F32);
  // Of a product with an encoded matrix, or with one of a stack that its batch picks.
  static std::optional<PRODUCT> Of_encoded(const BODY& body);
  // Of a body with one dot of bytes, whose left ones may be signed too.
  static std::optional<PRODUCT> Of_any_bytes(const BODY& body);

  bool Has_bytes() const { return dot.Dtype() == DTYPE::I32; }
  // The elements of an operand that one step along the depth takes.
  int64_t Step() const { return quad_axis.empty() ? 1 : QUAD; }
  // Makes the last axis of the depth `quad_axis`, if it is four bytes that lie together on both sides.
  bool Take_quads();
  // Whether the left operand is a load at a row's start plus a steady step for each depth axis.
  bool Has_plain_left() const;
  // The depth's axes in the order in which the left operand, a load that may be widened, lies in memory.
  NODES Depth_along_left() const;
  // The right operand before it is widened from 16 bits.
  NODE_PTR Stored_right() const { return Unwidened(right); }
  // The width of the right operand's panels, if it is a load of [..., panel, depth..., column in panel, quad].
  std::optional<int64_t> Panel_width(const BODY& body) const;
  // The right operand's format, if it is a load of an encoded [..., column, depth].
  const FORMAT* Format() const;
  // Which matrix of an encoded stack it reads. Unset if there is only one.
  EXPR Picked_matrix() const;

  static NODE_PTR Unwidened(NODE_PTR value) {
    return value.Is(OPCODE::CAST) && Is_half(value.Operand(0).Dtype()) ? value.Operand(0) : value;
  }

  NODES dots;
  NODE_PTR dot;
  NODE_PTR left;  // Bytes are not widened, here and on the right.
  NODE_PTR right;
  NODES batch;  // The other axes that move the right operand.
  NODES rows;   // The axes that do not.
  NODE_PTR column;
  NODES depth;
  int64_t bits = 0;  // As DOT_PRODUCT has them.
  NODES quad_axis = {};
};

// Whether a value in a node's body reads only constant operands.
bool Is_from_weights(NODE_PTR node, NODE_PTR value, const ID_MAP<NODE_ID, bool>& is_constant);
// A splice of the matched node on the images of its operands, with some axes bound.
SPLICE Splice_of(const MATCH& match, BODY_BUILDER& into, const NODES& axes, const EXPRS& index);
// The same dot, with leave to round its operands to this many bits.
SCALAR With_bits(SCALAR dot, int64_t bits);
// Gives the last dot of each float product the bits that `bits_of` returns for its node, unless that is 0.
FUNC_SCOPE With_bits(const FUNC_SCOPE& func, const std::function<int64_t(NODE_PTR node)>& bits_of);
// A load without a guard or an encoding, at an index that depends on no data.
bool Is_direct_load(NODE_PTR node);

}  // namespace air::codegen
