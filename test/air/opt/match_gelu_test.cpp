#include <gtest/gtest.h>

#include <numbers>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

NODE_PTR Gate(PROGRAM_BUILDER& b, NODE_PTR x, double divisor = std::numbers::sqrt2, double one = 1) {
  return b.Op(ADD, {b.Op(ERF, {b.Op(DIV, {x, divisor})}), one});
}

TEST(MatchGelu, EveryGroupingOfTheFactorsBecomesOneNode) {
  for (size_t last = 0; last < 3; ++last) {
    const PROGRAM program = After("match-gelu", [=](PROGRAM_BUILDER& b) -> NODES {
      const NODE_PTR x = b.Input({b.Dim("n"), 5});
      const NODES factors = {x, Gate(b, x), b.Constant(DTYPE::F32, 0.5)};
      return {b.Op(MUL, {b.Op(MUL, {factors[(last + 1) % 3], factors[(last + 2) % 3]}), factors[last]})};
    });
    ASSERT_EQ(Opcodes(program), "map");
    EXPECT_TRUE(BODY(Result_value(program).Func()).Value().Is(GELU));
    EXPECT_EQ(Origins(Result_value(program)), "add div erf mul mul");
  }
}

TEST(MatchGelu, OtherNumbersOrAnotherTensorAreLeftAlone) {
  const auto spelt = [](double divisor, double one, double half, bool is_same) -> RECIPE {
    return [=](PROGRAM_BUILDER& b) -> NODES {
      const NODE_PTR x = b.Input({5});
      return {b.Op(MUL, {half, b.Op(MUL, {is_same ? x : b.Input({5}), Gate(b, x, divisor, one)})})};
    };
  };
  EXPECT_FALSE(Leaves_alone("match-gelu", spelt(std::numbers::sqrt2, 1, 0.5, true)));
  EXPECT_TRUE(Leaves_alone("match-gelu", spelt(1.414, 1, 0.5, true)));
  EXPECT_TRUE(Leaves_alone("match-gelu", spelt(std::numbers::sqrt2, 2, 0.5, true)));
  EXPECT_TRUE(Leaves_alone("match-gelu", spelt(std::numbers::sqrt2, 1, 0.501, true)));
  EXPECT_TRUE(Leaves_alone("match-gelu", spelt(std::numbers::sqrt2, 1, 0.5, false)));
}

}  // namespace
}  // namespace air::test
