#pragma once

#include "air/ir/dtype.h"
#include "air/ir/opcode.h"

namespace air {

// What an arithmetic opcode means on operands of `dtype`. A unary opcode ignores `b`. Floats are computed as f64 and
// the result is not yet narrowed. Integers wrap, and division by zero gives zero.
NUMBER Compute_arithmetic(OPCODE opcode, DTYPE dtype, NUMBER a, NUMBER b);

}  // namespace air
