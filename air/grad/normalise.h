#pragma once

#include "air/ir/scope.h"

namespace air::grad {

// Rewrites the nodes that depend on `sources(func)` into the forms that have a rule:
//   - a body has at most one reduction, and nothing but conversions after it;
//   - a dot's operands are loads, where they have a gradient, and an extreme compares values that it has only loaded;
//   - attention is a softmax between two products.
// It also drops sections, keeps and is_lazy, which the passes after differentiation decide again.
FUNC_SCOPE Normalise(const FUNC_SCOPE& func, const std::function<NODES(const FUNC_SCOPE&)>& sources);

// The value without the conversions between floats that end it.
NODE_PTR Unconverted(NODE_PTR value);

}  // namespace air::grad
