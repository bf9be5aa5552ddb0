#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

struct SPELLING {
  int64_t axis = 2;
  std::optional<double> nan_replacement = {};
  bool returns_scores = false;
  bool returns_weights = false;
};

RECIPE Spelt_attention(SPELLING spelling) {
  return [=](PROGRAM_BUILDER& b) -> NODES {
    const EXPR n = b.Dim("n");
    const NODE_PTR scaled = b.Op(MUL, {b.Matmul(b.Input({2, n, 4}), b.Input({2, 4, n})), 0.5});
    const NODE_PTR scores = b.Op(ADD, {b.Input({n, n}), scaled});
    NODE_PTR weights = b.Softmax(scores, {spelling.axis});
    if (spelling.nan_replacement) weights = b.Op(SELECT, {b.Op(IS_NAN, {weights}), *spelling.nan_replacement, weights});
    NODES results = {b.Matmul(weights, b.Input({2, n, 5}))};
    if (spelling.returns_scores) results.push_back(scores);
    if (spelling.returns_weights) results.push_back(weights);
    return results;
  };
}

int64_t Zeroes_nan(const PROGRAM& program) { return Result_value(program).Func().Nodes(ATTEND).at(0).Int(); }

TEST(MatchAttention, ScalingAndMaskingGoIntoOneNode) {
  const PROGRAM program = After("match-attention", Spelt_attention({}));
  ASSERT_EQ(Opcodes(program), "attention");
  EXPECT_EQ(Zeroes_nan(program), 0);
  EXPECT_EQ(Origins(Result_value(program)), "add dot dot mul softmax");
}

TEST(MatchAttention, TheNanGuardBecomesAFlag) {
  const PROGRAM program = After("match-attention", Spelt_attention({.nan_replacement = 0}));
  ASSERT_EQ(Opcodes(program), "attention");
  EXPECT_EQ(Zeroes_nan(program), 1);
  EXPECT_EQ(Origins(Result_value(program)), "add dot dot is_nan mul select softmax");
}

TEST(MatchAttention, ASoftmaxOverQueriesOrAnotherGuardIsLeftAlone) {
  EXPECT_TRUE(Leaves_alone("match-attention", Spelt_attention({.axis = 1})));
  EXPECT_TRUE(Leaves_alone("match-attention", Spelt_attention({.nan_replacement = 1})));
}

TEST(MatchAttention, ScoresOrWeightsWithAnotherUserAreLeftAlone) {
  EXPECT_TRUE(Leaves_alone("match-attention", Spelt_attention({.returns_scores = true})));
  EXPECT_TRUE(Leaves_alone("match-attention", Spelt_attention({.returns_weights = true})));
  EXPECT_TRUE(Leaves_alone("match-attention", Spelt_attention({.nan_replacement = 0, .returns_weights = true})));
}

}  // namespace
}  // namespace air::test
