#pragma once

#include "air/ir/scope.h"

// Tensor passes that only the pipeline runs. The public ones are in air/opt/passes.h.
namespace air::opt {

// Computes in f32 what the program computes in these 16-bit types, with no rounding between operations. Inputs, outputs
// and weights keep their types, and a conversion from another type still rounds.
FUNC_SCOPE Widen_halves(const FUNC_SCOPE& func, std::span<const DTYPE> dtypes);

// Rewrites each norm over an image whose channels will be innermost, so that it reads the image in that order.
FUNC_SCOPE Split_norms(const FUNC_SCOPE& func);

// Moves out of each repeat what all its rounds would compute alike, such as the packing of trained weights.
FUNC_SCOPE Hoist_invariants(const FUNC_SCOPE& func);

}  // namespace air::opt
