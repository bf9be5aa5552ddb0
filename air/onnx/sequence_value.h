#pragma once

#include "air/tensor/builder.h"

// A sequence of tensors is a list while its length is known at compile time, and otherwise a buffer.
namespace air::onnx {

// What the items of a buffer have in common.
struct ITEM_SHAPE {
  explicit ITEM_SHAPE(EXPRS exact = {}) : sizes(std::move(exact)), is_ragged(sizes.size()) {}
  bool operator==(const ITEM_SHAPE&) const = default;

  // Fails if their ranks differ.
  static ITEM_SHAPE Joined(const std::optional<ITEM_SHAPE>& first, const ITEM_SHAPE& second);
  // As seen where the dimensions from `inner` on have no value.
  ITEM_SHAPE Outside(DIM_ID inner) const;

  EXPRS sizes;  // Where the items may differ, a bound.
  std::vector<bool> is_ragged;
};

struct SEQUENCE {
  bool Is_list() const { return !table; }
  EXPR Length(GLOB_SCOPE& glob) const { return Is_list() ? glob.Int(std::ssize(items)) : table.Shape()[0]; }

  DTYPE dtype;
  NODES items = {};
  // A buffer's items lie in a vector, in any order. Its table has a row for each: its start there, and its sizes.
  NODE_PTR elements = {};
  NODE_PTR table = {};
  ITEM_SHAPE shape = ITEM_SHAPE();
};

// An empty list needs `like` for its rank.
SEQUENCE Buffered(TENSOR_BUILDER& build, const SEQUENCE& sequence, const std::optional<ITEM_SHAPE>& like = {});
// The pieces of `size` along an axis. The last may be shorter.
SEQUENCE Pieces_of(TENSOR_BUILDER& build, NODE_PTR tensor, size_t axis, EXPR size);
// The slices along an axis, which goes away.
SEQUENCE Slices_of(TENSOR_BUILDER& build, NODE_PTR tensor, size_t axis);

// A position is one integer. A negative one counts from the end, and the run fails if it is out of range.
// `name` is that of the sizes which must be measured.
NODE_PTR Item_at(TENSOR_BUILDER& build, const SEQUENCE& buffer, NODE_PTR position, const std::string& name);
// Without a position, these two work at the end.
SEQUENCE With_item(TENSOR_BUILDER& build, const SEQUENCE& buffer, NODE_PTR item, NODE_PTR position);
SEQUENCE Without_item(TENSOR_BUILDER& build, const SEQUENCE& buffer, NODE_PTR position);

// The items along a new first axis. Ragged ones are filled up with zeros.
NODE_PTR Padded_rows(TENSOR_BUILDER& build, const SEQUENCE& buffer);
// Their shapes, a row for each.
NODE_PTR Item_shapes(TENSOR_BUILDER& build, const SEQUENCE& buffer);
// Along an axis that they have, or a new one. The run fails unless they agree in all other sizes.
NODE_PTR Joined_items(TENSOR_BUILDER& build, const SEQUENCE& buffer, size_t axis, bool is_new, const std::string& name);

}  // namespace air::onnx
