#pragma once

#include "air/ir/scope.h"

namespace air::codegen {

// A warning for each kernel whose scalar code is a large part of a program's estimated time. It names the modules and
// the reason. The kernels must be loop functions, as the `loops` pass leaves them.
std::vector<std::string> Scalar_launches(const FUNC_SCOPE& entry);

}  // namespace air::codegen
