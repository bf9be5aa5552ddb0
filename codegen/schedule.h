#pragma once

#include "air/ir/scope.h"
#include "codegen/target.h"

namespace air::codegen {

// Gives each launch the first family that takes its body, or the naive one if that is asked for.
FUNC_SCOPE Choose_schedules(const FUNC_SCOPE& dag, const TARGET& target, bool is_naive);

// Replaces each launch's body by the loop function that its schedule builds.
FUNC_SCOPE Lower_kernels(const FUNC_SCOPE& dag, const TARGET& target);

}  // namespace air::codegen
