#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

std::string After_splitting(const RECIPE& recipe) {
  return Opcodes(After("decompose,split-reductions", recipe, "avx2"));
}

TEST(SplitReductions, OnlyALongReductionWithFewResultsIsSplit) {
  const auto sum = [](int rows, int length, int64_t axis) {
    return After_splitting([=](PROGRAM_BUILDER& b) -> NODES {
      return {b.Reduce(SUM, b.Input({rows, length}), {axis})};
    });
  };
  EXPECT_EQ(sum(1, 100'000, 1), "reduce reduce map");
  EXPECT_EQ(sum(1000, 20, 0), "reduce reduce map");
  EXPECT_EQ(sum(1, 10'000, 1), "reduce");
  EXPECT_EQ(sum(100, 20, 0), "reduce");
  EXPECT_EQ(sum(8, 100'000, 1), "reduce");
}

TEST(SplitReductions, EachReductionOfASoftmaxIsSplit) {
  EXPECT_EQ(After_splitting([](PROGRAM_BUILDER& b) -> NODES { return {b.Softmax(b.Input({100'000}), {0})}; }),
            "reduce reduce reduce reduce map");
}

TEST(SplitReductions, ResultsAreRightOnBothSidesOfABlock) {
  Expect_schedule("", {{1}, {127}, {128}, {129}, {16383}, {16384}, {33000}}, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR n = b.Dim("n", 1);
    const NODE_PTR x = b.Input({n});
    return {b.Mean(x, {0}), b.Reduce(LEAST, x, {0}), b.Softmax(x, {0}), b.Layer_norm(x, {0}, 0.01),
            b.Mean(b.Input({1, n, 9}), {1})};
  });
}

}  // namespace
}  // namespace air::test
