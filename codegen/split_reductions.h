#pragma once

#include "air/ir/scope.h"

namespace air::codegen {

// Gives a long reduction with few results a first stage over blocks, which threads or a GPU's blocks can share.
FUNC_SCOPE Split_reductions(const FUNC_SCOPE& func, bool is_for_gpu);

}  // namespace air::codegen
