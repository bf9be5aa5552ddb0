#pragma once

#include <span>
#include <vector>

#include "air/ir/dtype.h"
#include "air/ir/opcode.h"

namespace air {

// What an arithmetic opcode means on operands of `dtype`. A unary opcode ignores `b`. Floats are computed as f64 and
// the result is not yet narrowed. Integers wrap, and division by zero gives zero.
NUMBER Compute_arithmetic(OPCODE opcode, DTYPE dtype, NUMBER a, NUMBER b);

// The inner loop of the evaluator's reductions. For each lane, it combines the `depth` values that start at `left`,
// in order and without narrowing the total. If there are rows in `right` it sums products: a `dot`'s as they are, and
// a `sum`'s narrowed to `dtype`.
std::vector<NUMBER> Reduce_rows(OPCODE reduction, DTYPE dtype, size_t depth, std::span<const NUMBER* const> left,
                                std::span<const NUMBER* const> right);

}  // namespace air
