#pragma once

#include "air/tensor/builder.h"

namespace air::codegen {

// A dot of a body, seen as a batch of matrix products. Axes of extent 1 are left out.
struct PRODUCT {
  static constexpr int64_t QUAD = 4;

  // Nothing unless the fold is a dot of f32, and some axis moves its right operand alone.
  static std::optional<PRODUCT> Around(const BODY& body, NODE_PTR fold);
  // The same for a body that has one fold, and no encoded operand.
  static std::optional<PRODUCT> Of(const BODY& body);
  // The same for an i32 dot of unsigned bytes with signed ones. Its operands are the bytes.
  static std::optional<PRODUCT> Of_bytes(const BODY& body);
  // The same if the last axis of the depth is four bytes that lie together on both sides. That is then `quad_axis`.
  static std::optional<PRODUCT> Of_quads(const BODY& body);

  // The elements of an operand that one step along the depth takes.
  int64_t Step() const { return quad_axis.empty() ? 1 : QUAD; }
  // Whether the left operand is a load at a row's start plus a steady step for each depth axis.
  bool Has_plain_left() const;
  // The depth's axes in the order in which the left operand, a load that may be widened, lies in memory.
  NODES Depth_along_left() const;
  // The width of the right operand's panels, if it is a load of [..., panel, depth..., column in panel, quad].
  std::optional<int64_t> Panel_width(const BODY& body) const;

  NODE_PTR dot;
  NODE_PTR left;
  NODE_PTR right;
  NODES batch;  // The other axes that move the right operand.
  NODES rows;   // The axes that do not.
  NODE_PTR column;
  NODES depth;
  NODES quad_axis = {};
};

// Whether a value in a node's body reads only constant operands.
bool Is_from_weights(NODE_PTR node, NODE_PTR value, const ID_MAP<NODE_ID, bool>& is_constant);
// A splice of the matched node on the images of its operands, with some axes bound.
SPLICE Splice_of(const MATCH& match, BODY_BUILDER& into, const NODES& axes, const EXPRS& index);
// A load without a guard, at an index that depends on no data.
bool Is_direct_load(NODE_PTR node);

}  // namespace air::codegen
