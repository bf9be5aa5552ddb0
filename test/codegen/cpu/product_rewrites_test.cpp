#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

size_t Products_after(const std::string& pass, const RECIPE& recipe) {
  return After("layout,fuse," + pass, recipe, "avx2")->Entry().Nodes(CONTRACT).size();
}

RECIPE Dilated(int side, int dilation, int stride = 1) {
  return [=](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x =
        side > 0 ? b.Input({1, 32, side, side}) : b.Input({b.Dim("n"), 32, b.Dim("h", 1), b.Dim("w", 1)});
    return {b.Op(TANH, {b.Convolve(x, b.Weights({9, 32, 3, 3}), dilation, stride, 1, dilation)})};
  };
}

TEST(SplitTaps, EachTapThatMeetsTheImageIsAProductIfMostOfTheWindowIsPadding) {
  EXPECT_EQ(Products_after("split-taps", Dilated(10, 1)), 1);
  EXPECT_EQ(Products_after("split-taps", Dilated(10, 6)), 9);
  EXPECT_EQ(Products_after("split-taps", Dilated(11, 6, 2)), 9);
  EXPECT_EQ(Products_after("split-taps", Dilated(5, 6)), 1);
}

TEST(SplitTaps, SymbolicSizesAreRightOnBothSidesOfTheDilation) {
  EXPECT_EQ(Products_after("split-taps", Dilated(0, 40)), 9);
  Expect_schedule("", {{0, 3, 3}, {2, 1, 1}, {1, 40, 2}, {1, 3, 41}, {1, 43, 45}}, Dilated(0, 40));
}

RECIPE Siblings(int columns, OPCODE last_activation) {
  return [=](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Input({b.Dim("m"), 24});
    const auto layer = [&](OPCODE activation) {
      return b.Op(activation, {b.Op(ADD, {b.Matmul(x, b.Weights({24, columns})), b.Weights({columns})})});
    };
    const NODES parts = {layer(TANH), layer(TANH), layer(last_activation)};
    return {b.Matmul(b.Concat({parts[0], parts[2]}, 0), b.Transpose(parts[1], {1, 0}))};
  };
}

TEST(MergeProducts, SiblingsWithTheSameEpilogueAndWholePanelsBecomeOne) {
  EXPECT_EQ(Products_after("merge-products", Siblings(64, TANH)), 2);
  EXPECT_EQ(Products_after("merge-products", Siblings(64, ERF)), 3);
  EXPECT_EQ(Products_after("merge-products", Siblings(40, TANH)), 4);
  Expect_schedule("", {{0}, {1}, {13}}, Siblings(32, TANH));
}

TEST(Tabulate, ATableGivesWhatTheFunctionGivesForEveryByte) {
  for (const DTYPE dtype : {DTYPE::U8, DTYPE::I8}) {
    const RECIPE recipe = [&](PROGRAM_BUILDER& b) -> NODES {
      const NODE_PTR x = b.Input({300});
      return {b.Compute(x.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
        const SCALAR offset = Cast(Value_of(body, at[0] - 150), DTYPE::F32) + Floor(body.Load(x, at));
        const SCALAR real = Cast(Cast(Cast(offset, DTYPE::I32), dtype), DTYPE::F32) * 0.05;
        return Apply(TANH, {real}) / (1 + Exp(-real));
      })};
    };
    EXPECT_TRUE(Result_value(After("tabulate", recipe, "avx2")).Func().Nodes(EXP).empty());
    Expect_schedule("", {{}}, recipe);
  }
}

TEST(Tabulate, ACheapFunctionIsLeftAlone) {
  EXPECT_TRUE(Leaves_alone("tabulate", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Map({b.Input({9}, DTYPE::U8)}, [](SCALAR x) { return Cast(x, DTYPE::F32) * 3 + 1; })};
  }));
}

}  // namespace
}  // namespace air::test
