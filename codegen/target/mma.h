#pragma once

#include "air/format/format.h"
#include "codegen/target.h"

namespace air::codegen {

// One way to compute sums[m, n] += left[m, k] * right[k, n]: an instruction, or a few that stand in for one.
//
// On a CPU m is 1, and n is a vector's lanes. The k elements of the left operand lie together in memory, and each lane
// of the right operand holds the k elements of one column.
struct MMA {
  std::string_view name;
  uint64_t needs;  // Features of the target.
  int64_t m, n, k;
  DTYPE left, right, sums;
  int64_t right_bits;  // It is exact if the right operand's values fit in these.
  double cost;         // Relative to the other rows of the same types.
  int temporaries;     // Vector registers that it takes beside its operands.
  // In C: {0} is the sums, {1} points at the left operand, and {2} is the right. Empty if it has opcodes of its own.
  std::string_view spelling;
  // If set, it is a hand-written micro-kernel for a whole block of this format.
  std::string_view format = {};
};

// The planner: the cheapest row that the target has for these operands, or null.
const MMA* Choose_mma(const TARGET& target, DTYPE left, DTYPE right, int64_t right_bits);
inline const MMA* Choose_mma(const TARGET& target, DTYPE left, DTYPE right) {
  return Choose_mma(target, left, right, 8 * Size_of(right));
}
// The same for weights of a format. It multiplies floats unless the format and the target both allow integers.
const MMA& Choose_mma(const TARGET& target, const FORMAT& format);

// Fails if there is none.
const MMA& Find_mma(std::string_view name);

}  // namespace air::codegen
