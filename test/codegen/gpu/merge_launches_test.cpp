#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

NODE_PTR Linear(PROGRAM_BUILDER& b, NODE_PTR x, int columns) {
  return b.Op(ADD, {b.Matmul(x, b.Weights({x.Shape().back(), columns})), b.Weights({columns})});
}

NODE_PTR Norm(PROGRAM_BUILDER& b, NODE_PTR x) { return b.Layer_norm(x, {1}, 1e-5); }

RECIPE Gated(int rows) {
  return [=](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = Norm(b, b.Input({rows, 12}));
    return {b.Op(MUL, {b.Op(TANH, {Linear(b, x, 20)}), Linear(b, x, 20)})};
  };
}

TEST(MergeLaunches, ANormAGateAndItsPartnerBecomeOneKernelThatNamesThemAll) {
  const PROGRAM program = After("decompose,fuse,merge", Gated(2), "cuda");
  EXPECT_EQ(Opcodes(program), "contract");
  EXPECT_EQ(Origins(Result_value(program)), "add add dot dot layer_norm mul tanh");
  EXPECT_EQ(BODY(Result_value(program).Func()).Folds().size(), 5) << "the norm's three folds are made once";
  Expect_gpu_schedules("gemv", {{}}, Gated(2));
}

TEST(MergeLaunches, ProductsOfManyRowsStayApart) {
  EXPECT_EQ(Opcodes(After("decompose,fuse,merge", Gated(33), "cuda")), "reduce contract contract");
}

TEST(MergeLaunches, SiblingsShareAKernelAndTheirUsersKeepTheirOwnOrigins) {
  const RECIPE recipe = [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = Norm(b, b.Input({3, 12}));
    const NODES parts = {Linear(b, x, 40), Linear(b, x, 9), Linear(b, x, 33)};
    NODES results;
    for (const NODE_PTR part : parts) results.push_back(b.Reduce(SUM, part, {0}));
    return results;
  };
  const PROGRAM program = After("decompose,fuse,merge", recipe, "cuda");
  EXPECT_EQ(Opcodes(program), "contract reduce reduce reduce");
  EXPECT_EQ(Origins(Result_value(program)), "sum");
  EXPECT_EQ(Origins(Result_value(program).Operand(0)), "add add add dot dot dot layer_norm");
  Expect_gpu_schedules("gemv window naive naive", {{}}, recipe);
}

TEST(MergeLaunches, ASiblingThatIsUsedBeforeTheNextStaysApart) {
  const PROGRAM program = After(
      "decompose,fuse,merge",
      [](PROGRAM_BUILDER& b) -> NODES {
        const NODE_PTR x = b.Input({3, 12});
        return {b.Reduce(SUM, Linear(b, x, 8), {0}), b.Reduce(SUM, Linear(b, x, 8), {0})};
      },
      "cuda");
  EXPECT_EQ(Opcodes(program), "contract reduce contract reduce");
}

TEST(MergeLaunches, ANormThatAnEpilogueReadsKeepsItsBuffer) {
  const PROGRAM program = After(
      "decompose,fuse,merge",
      [](PROGRAM_BUILDER& b) -> NODES {
        const NODE_PTR x = Norm(b, b.Input({3, 12}));
        return {b.Op(ADD, {Linear(b, x, 12), x})};
      },
      "cuda");
  EXPECT_EQ(Opcodes(program), "reduce contract");
}

}  // namespace
}  // namespace air::test
