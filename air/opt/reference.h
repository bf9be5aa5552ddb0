#pragma once

#include "air/ir/scope.h"
#include "air/tag/flow.h"

// Turn a function into a reference for other builds of it. For the first three, all its nodes must have bodies.
namespace air::opt {

// Every sum of f32 terms is computed in f64, and rounded once.
FUNC_SCOPE Widen_sums(const FUNC_SCOPE& func);

// Whether it rounds any value to a whole number at run time, as quantising does.
bool Rounds_values(const FUNC_SCOPE& func);
// Adds a first parameter, an f32 scalar, to each such value before it is rounded. A small one sends the values near a
// tie the other way, as another order of summation might.
FUNC_SCOPE Nudge_rounding(const FUNC_SCOPE& func);

// Adds a result, named as the tensor is, for each of these that a function as it was imported has a node for. One that
// has none was folded away, or is dead.
FUNC_SCOPE Expose_tensors(const FUNC_SCOPE& func, const tag::DATA_FLOW& flow, const tag::TENSOR_IDS& tensors);

}  // namespace air::opt
