#pragma once

#include "air/tensor/builder.h"
#include "codegen/target.h"

namespace air::codegen::cpu {

// Gives each product of bytes the kind of left operand that the target's instructions take: unsigned for vectors, and
// signed for Helium. It moves the levels by 128, and takes that times the sum of a column off again.
FUNC_SCOPE With_signs_for(const FUNC_SCOPE& func, const TARGET& target);

}  // namespace air::codegen::cpu
