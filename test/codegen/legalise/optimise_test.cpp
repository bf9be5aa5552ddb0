#include <gtest/gtest.h>

#include <random>
#include <set>

#include "codegen/lower.h"
#include "test/support/program.h"

namespace air::test {
namespace {

size_t Kernel_count(const RECIPE& recipe, const std::string& target) {
  const PROGRAM program = Make_program(recipe);
  codegen::Lower(*program, {.target = target});
  std::set<FUNC_ID> kernels;
  for (const NODE_PTR launch : program->Entry().Nodes(OPCODE::LAUNCH)) kernels.insert(launch.Func().Id());
  return kernels.size();
}

NODES Mirrored_rows(PROGRAM_BUILDER& b) {
  const NODE_PTR x = b.Input({6, b.Dim("n"), 20});
  NODES sums;
  for (int64_t step = 0; step < 6; ++step) {
    sums.push_back(b.Compute({x.Shape()[1], x.Shape()[2]}, [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR forward = body.Load(x, {at[0].Lift(step), at[0], at[1]});
      return forward - body.Load(x, {at[0].Lift(5 - step), at[0], at[1]});
    }));
  }
  return sums;
}

TEST(ShareKernels, SlicesThatMoveApartShareOneKernel) {
  EXPECT_EQ(Kernel_count(Mirrored_rows, "avx2"), 1);
  Expect_schedule("pointwise", {{1}, {7}}, Mirrored_rows);
}

TEST(ShareKernels, OnAGpuOnlyAlignedSlicesShareWideAccesses) {
  const auto slices = [](PROGRAM_BUILDER& b) {
    const NODE_PTR x = b.Input({(1 << 18) + 16});
    NODES results;
    for (const int64_t start : {4, 1, 12, 7}) {
      results.push_back(b.Compute(b.Shape({1 << 18}),
                                  [&](BODY_BUILDER& body, const EXPRS& at) { return -body.Load(x, {at[0] + start}); }));
    }
    return results;
  };
  EXPECT_EQ(Kernel_count(slices, "cuda"), 2);
  Expect_gpu_schedules("pointwise pointwise pointwise pointwise", {{}}, slices);
}

TEST(SplitLoops, RandomWindowsAreRightWhetherTheInteriorIsEmptyOrNot) {
  Expect_schedule("pointwise", {{1}, {2}, {9}, {40}}, [](PROGRAM_BUILDER& b) {
    std::mt19937 random(1);
    const auto below = [&](unsigned bound) { return static_cast<int64_t>(random() % bound); };
    const NODE_PTR x = b.Input({b.Dim("n")});
    NODES sums;
    for (int round = 0; round < 12; ++round) {
      sums.push_back(b.Compute({x.Shape()[0] + below(5)}, [&](BODY_BUILDER& body, const EXPRS& at) {
        SCALAR sum = Literal(body, DTYPE::F32, 0);
        for (int tap = 0; tap < 2; ++tap) {
          const int64_t stride = below(6) - 2;
          const EXPR position = at[0] * stride + (stride < 0 ? x.Shape()[0] : at[0].Lift(0)) + (below(9) - 4);
          sum = sum + body.Load(x, {position}, 0 <= position && position < x.Shape()[0]);
        }
        return sum;
      }));
    }
    return sums;
  });
}

TEST(Hoist, NamedPartsThatAreNegativeKeepTheirValues) {
  Expect_schedule("pointwise", {{1, 3}, {5, 4}, {4, 9}}, [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Input({b.Dim("h"), b.Dim("w")});
    const EXPR h = x.Shape()[0];
    const EXPR w = x.Shape()[1];
    return {b.Compute(x.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const EXPR ratio = (at[0] - h * w) / (w - 5);
      const EXPR value = ratio / 3 + (ratio + at[1]) % 4 + Min(at[0] - 3, 1) / 2 + Select(at[0] < at[1], ratio, w);
      return Cast(Value_of(body, value), DTYPE::F32) + body.Load(x, at);
    })};
  });
}

}  // namespace
}  // namespace air::test
