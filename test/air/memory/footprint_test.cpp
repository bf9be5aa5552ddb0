#include "air/memory/footprint.h"

#include <gtest/gtest.h>

#include "codegen/lower.h"
#include "test/support/failure.h"
#include "test/support/program.h"

namespace air::test {
namespace {

// x[n, 16] @ w[16, 64] @ w[64, 32]: the one buffer is f32[n, 64].
PROGRAM Two_products(int64_t most_rows) {
  PROGRAM program = Make_program([&](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Input({b.Glob().New_dim({"n", 1, most_rows}), 16});
    return {b.Matmul(b.Matmul(x, b.Weights({16, 64})), b.Weights({64, 32}))};
  });
  codegen::Lower(*program, {.target = "generic", .level = LEVEL::DAG, .is_naive = true});
  return program;
}

TEST(Footprint, CountsBuffersInputsAndOutputsAtTheUpperBounds) {
  const dag::FOOTPRINT used = dag::Footprint(Two_products(100)->Entry());
  EXPECT_EQ(used.buffers, 100 * 64 * 4);
  EXPECT_EQ(used.tensors, 100 * (16 + 32) * 4);
  EXPECT_EQ(used.Ram(), 44800);
}

TEST(Footprint, OneByteTooFewIsRefusedWithWhatThePeakHolds) {
  const PROGRAM program = Two_products(100);
  dag::Check_ram(program->Entry(), 44800);
  EXPECT_FAILS_WITH(dag::Check_ram(program->Entry(), 44799), "25600 bytes, f32[n, 64]");
}

TEST(Footprint, ALimitCannotHoldForAnOpenDimension) {
  EXPECT_FAILS_WITH(dag::Check_bounded(*Two_products(DIM_DATA::LIMIT)), "a bound for the dimension 'n'");
}

}  // namespace
}  // namespace air::test
