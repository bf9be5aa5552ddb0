#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

NODE_PTR Product(PROGRAM_BUILDER& b) { return b.Matmul(b.Input({6, 4}), b.Weights({4, 5})); }

TEST(Fuse, ElementwiseUsersBecomeAProductsEpilogue) {
  const PROGRAM program = After("fuse", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Op(MAX, {b.Op(ADD, {Product(b), b.Weights({5})}), 0.0})};
  });
  EXPECT_EQ(Opcodes(program), "contract");
  EXPECT_EQ(Origins(Result_value(program)), "add dot max");
}

TEST(Fuse, AProducerWhoseUsersMergeIsTakenInALaterRound) {
  EXPECT_EQ(Opcodes(After("fuse",
                          [](PROGRAM_BUILDER& b) -> NODES {
                            const NODE_PTR x = Product(b);
                            return {b.Op(MUL, {x, b.Op(TANH, {x})})};
                          })),
            "contract");
}

TEST(Fuse, AViewGoesIntoEveryUser) {
  const PROGRAM program = After("fuse", [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR view = b.Transpose(b.Input({b.Dim("n"), 4}), {1, 0});
    return {b.Op(EXP, {view}), b.Reduce(SUM, view, {0})};
  });
  EXPECT_EQ(Opcodes(program), "map reduce");
  EXPECT_EQ(Origins(Result_value(program)), "exp load");
}

TEST(Fuse, AMapGoesIntoTheReductionThatReadsItOnce) {
  const PROGRAM program = After("fuse", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Reduce(SUM, b.Op(EXP, {b.Input({3, 4})}), {1})};
  });
  EXPECT_EQ(Opcodes(program), "reduce");
  EXPECT_EQ(Origins(Result_value(program)), "exp sum");
}

TEST(Fuse, ANodeTakesInOneFoldAtMost) {
  EXPECT_EQ(Opcodes(After("fuse",
                          [](PROGRAM_BUILDER& b) -> NODES {
                            return {b.Op(ADD, {Product(b), Product(b)})};
                          })),
            "contract contract");
}

TEST(Fuse, WorkThatWouldBeRepeatedIsLeftAlone) {
  EXPECT_TRUE(Leaves_alone("fuse", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Op(ADD, {b.Op(EXP, {b.Input({4})}), b.Input({3, 4})})};
  }));
  EXPECT_TRUE(Leaves_alone("fuse", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Matmul(b.Op(EXP, {b.Input({3, 4})}), b.Weights({4, 5}))};
  }));
  EXPECT_TRUE(Leaves_alone("fuse", [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Op(EXP, {b.Input({4})});
    return {x, b.Op(NEG, {x})};
  }));
}

TEST(Fuse, ConstantWorkAndATransposeOfAProductsColumnsAreLeftAlone) {
  EXPECT_TRUE(Leaves_alone("fuse", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Op(ADD, {b.Op(EXP, {b.Weights({1025})}), b.Input({1025})})};
  }));
  EXPECT_TRUE(Leaves_alone("fuse", [](PROGRAM_BUILDER& b) -> NODES { return {b.Transpose(Product(b), {1, 0})}; }));
}

TEST(Fuse, AGroupedConvolutionGetsItsEpilogue) {
  const PROGRAM program = After("layout,fuse", [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR grouped = b.Convolve(b.Input({1, 6, 5, 5}), b.Weights({15, 2, 3, 3}), 0, 1, 3);
    const NODE_PTR shifted = b.Op(EXP, {b.Op(ADD, {grouped, b.Weights({15, 1, 1})})});
    return {b.Convolve(shifted, b.Weights({4, 15, 1, 1}))};
  });
  EXPECT_EQ(program->Entry().Nodes(CONTRACT).at(0).Func().Nodes(EXP).size(), 1U);
}

TEST(Fuse, PaddingStaysZeroAroundAnInlinedFill) {
  EXPECT_EQ(Opcodes(After("fuse",
                          [](PROGRAM_BUILDER& b) -> NODES {
                            const NODE_PTR sevens =
                                b.Broadcast(b.Constant(DTYPE::F32, 7), b.Input({b.Dim("n")}).Shape());
                            return {b.Pad(sevens, b.Shape({1}), b.Shape({2}))};
                          })),
            "map");
}

TEST(Fuse, ALongChainIsCutIntoAFewKernels) {
  const PROGRAM program = After("fuse", [](PROGRAM_BUILDER& b) -> NODES {
    NODE_PTR x = b.Input({4});
    for (int i = 0; i < 500; ++i) x = b.Op(SIN, {x});
    return {x};
  });
  EXPECT_GT(program->Entry().Nodes(MAP).size(), 1U);
  EXPECT_LT(program->Entry().Nodes(MAP).size(), 10U);
}

}  // namespace
}  // namespace air::test
