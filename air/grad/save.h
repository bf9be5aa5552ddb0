#pragma once

#include "air/ir/scope.h"

namespace air::grad {

// The section `backward` runs in a later call, and may run several times. So this keeps each value of the run that it
// reads, and copies into the workspace those that are the caller's or that the next run replaces.
FUNC_SCOPE Save_for_backward(const FUNC_SCOPE& func);

}  // namespace air::grad
