#pragma once

#include "air/ir/scope.h"
#include "codegen/target.h"

namespace air::codegen {

// The target for a program: the one that it already has, else the one asked for, else the one that its `device`
// attributes call for. Fails if these disagree, or if a kernel is placed where the target cannot run it.
const TARGET& Place(GLOB_SCOPE& glob, std::string_view asked);

}  // namespace air::codegen
