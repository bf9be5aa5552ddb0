#pragma once

#include "air/ir/scope.h"

namespace air::opt {

// Lowers the peak of a differentiated function's live bytes by `excess`, or as far as it can. It drops values of the
// run, the cheapest first, and computes each again just before a backward pass first needs it.
FUNC_SCOPE Recompute(const FUNC_SCOPE& func, int64_t excess);

}  // namespace air::opt
