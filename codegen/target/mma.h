#pragma once

#include "air/format/format.h"
#include "codegen/target.h"

namespace air::codegen {

// One way to compute sums[m, n] += left[m, k] * right[k, n]: an instruction, or a few that stand in for one.
//
// With an n of 0, the sums are one vector of a row. Its left operand's k elements lie together in memory, and each lane
// of its right operand holds the k elements of one column. With an n of 1, it is a loop along a depth that k divides,
// for a core without vectors of floats. Other sums are a vector of m x n, or a tile register.
struct MMA {
  std::string_view name;
  uint64_t needs;  // Features of the target.
  int64_t m, n, k;
  DTYPE left, right, sums;
  int64_t right_bits;  // It is exact if the right operand's values fit in these.
  double cost;         // The time that it takes in a product, where a multiply-add of float vectors takes 1.
  int temporaries;     // Vector registers that it takes beside its operands.
  // In C: {0} is the sums, {1} points at the left operand, and {2} is the right; for tiles, each is a register's
  // number, and on a GPU a thread's share of its matrix. Empty if it has opcodes of its own.
  std::string_view spelling;
  // If set, it is a hand-written micro-kernel for a whole block of this format.
  std::string_view format = {};
  // Whether both operands must first be laid out for it, which the `matrix` schedules do.
  bool is_staged = false;
  // Whether each four weights lie in the order 0, 2, 1, 3, since it widens every other byte at once.
  bool interleaves = false;

  // Multiply-adds in the time of one of float vectors.
  double Rate(const TARGET& target) const { return static_cast<double>(m * (n == 0 ? target.lanes : n) * k) / cost; }
};

// The planner: the cheapest row that the target has for these operands, or null.
const MMA* Choose_mma(const TARGET& target, DTYPE left, DTYPE right, int64_t right_bits);
inline const MMA* Choose_mma(const TARGET& target, DTYPE left, DTYPE right) {
  return Choose_mma(target, left, right, 8 * Size_of(right));
}
// The same for weights of a format. It multiplies floats unless the format and the target both allow integers.
const MMA& Choose_mma(const TARGET& target, const FORMAT& format);

// The fastest of the staged rows, or null.
const MMA* Choose_staged_mma(const TARGET& target, DTYPE left, DTYPE right);

// The fastest of the loops, for this many rows at once. Every target has one for 1 and for 4.
const MMA& Choose_loop_mma(const TARGET& target, int64_t rows);

// Fails if there is none.
const MMA& Find_mma(std::string_view name);

}  // namespace air::codegen
