#pragma once

#include "air/tag/flow.h"

namespace air::opt {

// Adds a result, named as the tensor is, for each of these that a function as it was imported has a node for. One that
// has none was folded away, or is dead.
FUNC_SCOPE Expose_tensors(const FUNC_SCOPE& func, const tag::DATA_FLOW& flow, const tag::TENSOR_IDS& tensors);

}  // namespace air::opt
