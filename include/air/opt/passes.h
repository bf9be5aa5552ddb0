#pragma once

#include "air/ir/scope.h"

// The tensor passes. Each reads a function and builds a new one that computes the same.
namespace air::opt {

// Computes small results whose operands are constants, and drops nodes that change nothing.
FUNC_SCOPE Fold_constants(const FUNC_SCOPE& func);

// Each of these finds one operation spelt out in the pieces that exporters write.
FUNC_SCOPE Match_gelu(const FUNC_SCOPE& func);
FUNC_SCOPE Match_layer_norm(const FUNC_SCOPE& func);
FUNC_SCOPE Match_softmax(const FUNC_SCOPE& func);
// matmul, any scaling and masking, softmax, an optional NaN guard, matmul.
FUNC_SCOPE Match_attention(const FUNC_SCOPE& func);

// Turns the softmax and layer_norm nodes that are left into reductions.
FUNC_SCOPE Decompose(const FUNC_SCOPE& func);

// Puts the features of each convolution innermost, and has what follows keep that order.
FUNC_SCOPE Choose_layouts(const FUNC_SCOPE& func);

// Inlines views into their users, elementwise producers into their one user, and elementwise users into a fold.
FUNC_SCOPE Fuse(const FUNC_SCOPE& func);

}  // namespace air::opt
