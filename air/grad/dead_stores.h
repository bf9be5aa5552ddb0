#pragma once

#include "air/ir/scope.h"

namespace air::grad {

// Removes the scatters into mutables that nothing reads afterwards, and the copies of mutables that are then never
// overwritten.
FUNC_SCOPE Remove_dead_stores(const FUNC_SCOPE& func);

}  // namespace air::grad
