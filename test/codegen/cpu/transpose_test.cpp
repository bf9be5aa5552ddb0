#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

TEST(TransposeSchedule, IsRightAtEveryEdgeOfASquareAndABlock) {
  const std::vector<DIMS> sizes = {{0, 5}, {5, 0}, {1, 1}, {7, 9}, {8, 8}, {16, 32}, {65, 17}, {23, 130}};
  Expect_schedule("transpose", sizes, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR m = b.Dim("m");
    const EXPR n = b.Dim("n");
    NODES results;
    for (const DTYPE dtype : {DTYPE::F32, DTYPE::F16, DTYPE::I8})
      results.push_back(b.Transpose(b.Input({m, n}, dtype), {1, 0}));
    // The second operand lies the other way, so this one has no squares.
    results.push_back(b.Op(OPCODE::SUB, {b.Transpose(b.Input({m, n}), {1, 0}), b.Input({n, m})}));
    return results;
  });
}

TEST(TransposeSchedule, MergesTheAxesOfAnImageInBothDirections) {
  Expect_schedule("transpose", {{}}, [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Op(OPCODE::TANH, {b.Transpose(b.Input({2, 9, 11, 19}), {0, 3, 1, 2})}),
            b.Transpose(b.Input({2, 19, 9, 11}), {0, 2, 3, 1}), b.Transpose(b.Input({2, 7, 7, 3}), {0, 3, 1, 2})};
  });
}

}  // namespace
}  // namespace air::test
