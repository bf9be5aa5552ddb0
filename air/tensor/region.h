#pragma once

#include "air/tensor/builder.h"

// Bounds inference, and nodes that compute a region of their result from regions of their operands.
namespace air {

// Neighbouring positions along an axis. Both fields may name dimensions, a repeat's counter among them.
struct SPAN {
  bool operator==(const SPAN&) const = default;
  static SPAN Between(EXPR from, EXPR end) { return {from, end - from}; }
  EXPR End() const { return from + size; }

  EXPR from, size;
};
using REGION = std::vector<SPAN>;

REGION Whole(const EXPRS& shape);
EXPRS Shape_of(const REGION& region);
// The smallest region that holds both.
REGION Hull(REGION a, const REGION& b);

// The part of a body's iteration space that is computed.
struct ITERATION {
  REGION points;  // Along each axis of the body.
  // Set for a partial sum: the span of the one axis over which the body's value is a reduction.
  std::optional<SPAN> reduction = {};
};

// For each operand, a region within it that holds every element that the iteration loads. An index that comes from
// data can reach all that its check allows.
std::vector<REGION> Read_regions(const BODY& body, const ITERATION& iteration);

// A tensor that holds one region of a value.
struct HELD_REGION {
  NODE_PTR tensor;
  REGION region;
  // Set if data may pick a position along the first axis that lies outside the region. Such an element is 0.
  bool is_guarded = false;
};

// Builds `node` again for the iteration alone. `held` gives each operand, with at least its Read_regions. With `whole`,
// a mutable of the node's shape, the result is written to its position in that, and not to a tensor of its own.
NODE_PTR Compute_region(TENSOR_BUILDER& build, NODE_PTR node, const ITERATION& iteration,
                        const std::function<HELD_REGION(NODE_PTR operand)>& held, NODE_PTR whole = {});

}  // namespace air
