#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

RECIPE Spelt_norm(const DIMS& mean_axes, const DIMS& variance_axes, bool is_centred = true, bool inverts = false) {
  return [=](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Input({b.Dim("n"), 4, 4});
    const NODE_PTR centred = b.Op(SUB, {x, b.Mean(x, mean_axes)});
    const NODE_PTR variance = b.Mean(b.Op(MUL, {centred, is_centred ? centred : x}), variance_axes);
    const NODE_PTR deviation = b.Op(SQRT, {b.Op(ADD, {variance, 0.125})});
    return {inverts ? b.Op(MUL, {centred, b.Op(DIV, {1.0, deviation})}) : b.Op(DIV, {centred, deviation})};
  };
}

TEST(MatchLayerNorm, ThePiecesBecomeOneNodeWithTheirAxesAndEpsilon) {
  for (const DIMS& axes : {DIMS{2}, DIMS{1, 2}, DIMS{0}}) {
    const PROGRAM program = After("match-layer-norm", Spelt_norm(axes, axes));
    ASSERT_EQ(Opcodes(program), "layer_norm");
    EXPECT_EQ(Result_value(program).As<NORMALISATION>().axes, axes);
    EXPECT_EQ(Result_value(program).As<NORMALISATION>().epsilon, 0.125);
    EXPECT_EQ(Origins(Result_value(program)), "add div div div mul sqrt sub");
  }
}

TEST(MatchLayerNorm, AProductWithTheReciprocalMatchesToo) {
  EXPECT_EQ(Opcodes(After("match-layer-norm", Spelt_norm({2}, {2}, true, true))), "layer_norm");
}

TEST(MatchLayerNorm, AVarianceOfOtherAxesOrOtherValuesIsLeftAlone) {
  EXPECT_TRUE(Leaves_alone("match-layer-norm", Spelt_norm({2}, {1})));
  EXPECT_TRUE(Leaves_alone("match-layer-norm", Spelt_norm({2}, {2}, false)));
}

}  // namespace
}  // namespace air::test
