#include <gtest/gtest.h>

#include <cmath>

#include "air/tensor/evaluate.h"
#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

HOST_TENSOR Pair(double first, double second) {
  const std::vector<NUMBER> values = {{.real = first}, {.real = second}};
  return HOST_TENSOR::Of(DTYPE::F32, {2}, values);
}

TEST(Decompose, CompositesBecomeReductionsThatKeepTheirKindAndOrigin) {
  const PROGRAM program = After("decompose", [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Input({b.Dim("n"), 4, 5});
    return {b.Softmax(x, {1}), b.Layer_norm(x, {0, 2}, 1e-5)};
  });
  EXPECT_EQ(Opcodes(program), "reduce reduce");
  EXPECT_STREQ(Result_value(program, 0).Attr(KIND_KEY), "Softmax");
  EXPECT_STREQ(Result_value(program, 1).Attr(KIND_KEY), "Norm");
  EXPECT_EQ(Origins(Result_value(program, 0)), "softmax");
  EXPECT_EQ(Origins(Result_value(program, 1)), "layer_norm");
}

TEST(Decompose, LargeInputsGiveTheValuesWorkedOutByHand) {
  const PROGRAM program = After("decompose", [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Input({2});
    return {b.Softmax(x, {0}), b.Layer_norm(x, {0}, 3)};
  });
  const double low = 1 / (1 + std::exp(2));
  Expect_close(Evaluate(program->Entry(), TENSORS{Pair(10000, 10002)}), {Pair(low, 1 - low), Pair(-0.5, 0.5)});
}

TEST(Decompose, PlainReductionsAreLeftAlone) {
  EXPECT_TRUE(Leaves_alone("decompose", [](PROGRAM_BUILDER& b) -> NODES { return {b.Mean(b.Input({3, 4}), {1})}; }));
}

}  // namespace
}  // namespace air::test
