#pragma once

#include "air/grad/cotangent.h"

namespace air::grad {

// What is left to do of a scatter's transpose: to pass each point's cotangent on to these loads.
struct PLACED_VALUES {
  NODE_PTR cotangents;  // In the shape of the points.
  NODES loads;
  // If loads of the base saw what earlier points had placed: each such load, and its value at each point.
  std::vector<std::pair<NODE_PTR, NODE_PTR>> seen = {};
};

// Takes `base` from the cotangent of a scatter's result to that of what it scatters into.
PLACED_VALUES Transpose_scatter(TENSOR_BUILDER& build, const FORWARD& forward, NODE_PTR image, COTANGENT& base);

}  // namespace air::grad
