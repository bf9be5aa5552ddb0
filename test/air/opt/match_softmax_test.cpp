#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

// Without `peak_axes`, nothing is subtracted.
RECIPE Spelt_softmax(const DIMS& peak_axes, const DIMS& total_axes, OPCODE total = SUM) {
  return [=](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Input({b.Dim("n"), 4, 4});
    const NODE_PTR powers = b.Op(EXP, {peak_axes.empty() ? x : b.Op(SUB, {x, b.Reduce(GREATEST, x, peak_axes)})});
    return {b.Op(DIV, {powers, b.Reduce(total, powers, total_axes)})};
  };
}

TEST(MatchSoftmax, ThePiecesBecomeOneNodeWithOrWithoutThePeak) {
  const PROGRAM program = After("match-softmax", Spelt_softmax({1}, {1}));
  EXPECT_EQ(Opcodes(program), "softmax");
  EXPECT_EQ(Origins(Result_value(program)), "div exp greatest sub sum");
  EXPECT_EQ(Opcodes(After("match-softmax", Spelt_softmax({}, {0, 2}))), "softmax");
}

TEST(MatchSoftmax, APeakAlongAnotherAxisStaysOutside) {
  EXPECT_EQ(Opcodes(After("match-softmax", Spelt_softmax({1}, {2}))), "reduce map softmax");
}

TEST(MatchSoftmax, ADivisorThatIsNotTheRowsSumIsLeftAlone) {
  EXPECT_TRUE(Leaves_alone("match-softmax", Spelt_softmax({2}, {2}, GREATEST)));
  EXPECT_TRUE(Leaves_alone("match-softmax", [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR powers = b.Op(EXP, {b.Input({4, 4})});
    return {b.Op(DIV, {powers, b.Reshape(b.Reduce(SUM, powers, {1}), b.Shape({4}))})};
  }));
}

}  // namespace
}  // namespace air::test
