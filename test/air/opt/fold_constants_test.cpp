#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

// The builder would fold this node itself.
NODE_PTR Unfolded(PROGRAM_BUILDER& b, NODE_PTR input, SCALAR (*function)(SCALAR)) {
  FUNC_SCOPE func(b.Glob());
  BODY_BUILDER body(func);
  const AXES axes = body.New_axes(input.Shape());
  const auto closure = body.Finish(function(body.Load(input, axes.index)), axes);
  return b.Make(MAP, input.Type(), closure.operands, b.Fields().Func(*closure.body));
}

TEST(FoldConstants, AChainOnConstantsBecomesOneConstant) {
  const PROGRAM program =
      After("fold", [](PROGRAM_BUILDER& b) -> NODES { return {Unfolded(b, Unfolded(b, b.Weights({4}), Exp), Sqrt)}; });
  EXPECT_EQ(Opcodes(program), "");
  EXPECT_TRUE(Result_value(program).Is(CONSTANT));
}

TEST(FoldConstants, ACopyIsDroppedAndRecordedAsAnIdentity) {
  const PROGRAM program = After("fold", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Op(EXP, {Unfolded(b, b.Input({4}), [](SCALAR x) { return x; })})};
  });
  EXPECT_EQ(Opcodes(program), "map");
  EXPECT_EQ(Origins(Result_value(program)), "exp");
  EXPECT_EQ(program->Sources().Removal(SOURCE_ID(1)), REMOVAL::IDENTITY);
}

TEST(FoldConstants, LargeOrSymbolicResultsAreLeftAlone) {
  EXPECT_TRUE(Leaves_alone("fold", [](PROGRAM_BUILDER& b) -> NODES { return {Unfolded(b, b.Weights({1025}), Exp)}; }));
  EXPECT_TRUE(Leaves_alone("fold", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Broadcast(b.Weights({4}), b.Input({b.Dim("n"), 4}).Shape())};
  }));
}

}  // namespace
}  // namespace air::test
