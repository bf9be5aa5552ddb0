#include "air/tensor/reduce_rows.h"

#include <algorithm>

#include "air/tensor/arithmetic.h"
#include "air/tensor/scalar.h"

namespace air {

std::vector<NUMBER> Reduce_rows(OPCODE reduction, DTYPE dtype, size_t depth, std::span<const NUMBER* const> left,
                                std::span<const NUMBER* const> right) {
  std::vector<NUMBER> totals(left.size(), Fold_identity(reduction, dtype));
  // Neighbouring lanes advance together, so that each addition need not wait for the one before.
  const auto for_each_term = [&](const auto& add) {
    constexpr size_t TOGETHER = 8;
    for (size_t first = 0; first < totals.size(); first += TOGETHER) {
      const size_t end = std::min(first + TOGETHER, totals.size());
      for (size_t k = 0; k < depth; ++k) {
        for (size_t i = first; i < end; ++i) add(totals[i], i, k);
      }
    }
  };
  if (right.empty()) {
    const OPCODE combiner = Fold_combiner(reduction);
    for_each_term(
        [&](NUMBER& total, size_t i, size_t k) { total = Compute_arithmetic(combiner, dtype, total, left[i][k]); });
  } else if (!Is_float(dtype)) {
    for_each_term([&](NUMBER& total, size_t i, size_t k) {
      int64_t product = 0;
      __builtin_mul_overflow(left[i][k].integer, right[i][k].integer, &product);
      __builtin_add_overflow(total.integer, product, &total.integer);
    });
  } else if (reduction == OPCODE::SUM && dtype == DTYPE::F32) {
    for_each_term([&](NUMBER& total, size_t i, size_t k) {
      total.real += static_cast<float>(left[i][k].real * right[i][k].real);
    });
  } else {
    for_each_term([&](NUMBER& total, size_t i, size_t k) { total.real += left[i][k].real * right[i][k].real; });
  }
  return totals;
}

}  // namespace air
