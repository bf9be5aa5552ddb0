#pragma once

#include "air/tensor/builder.h"

// Operations in which the order of elements matters: scattering, accumulating, sorting and compacting.
namespace air {

NODE_PTR Filled(TENSOR_BUILDER& build, const EXPRS& shape, DTYPE dtype, double value);

// A copy of `base` in which each of the `points` puts a value at an index. They run in order along the last `serial`
// axes, and `current` has what the earlier ones left.
struct PLACEMENT {
  EXPRS index;
  SCALAR value;
};
using PLACER = std::function<PLACEMENT(BODY_BUILDER& body, NODE_PTR current, const EXPRS& point)>;
NODE_PTR Updated(TENSOR_BUILDER& build, NODE_PTR base, const EXPRS& points, size_t serial, const PLACER& update);

// Each element combined with all before it along the axis, by `add`, `mul`, `min` or `max`.
NODE_PTR Accumulated(TENSOR_BUILDER& build, OPCODE opcode, NODE_PTR input, size_t axis);

// Along the last axis, the positions of the `count` least or greatest elements, in order. Equal ones keep theirs, and
// NaN is the greatest.
NODE_PTR Sorted_positions(TENSOR_BUILDER& build, NODE_PTR input, EXPR count, bool is_descending = false);

// Where a vector of bools is true. `name` is that of their number, which is measured.
NODE_PTR True_positions(TENSOR_BUILDER& build, NODE_PTR flags, EXPR bound, const std::string& name);

}  // namespace air
