#include <gtest/gtest.h>

#include "air/dag/dag.h"
#include "test/support/failure.h"
#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

TEST(BuildDag, OnlyValuesThatAreNotResultsAreAllocated) {
  const PROGRAM program = After("dag", [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR product = b.Matmul(b.Op(EXP, {b.Input({3, 4})}), b.Input({4, 5}));
    return {product, b.Reduce(SUM, product, {1})};
  });
  EXPECT_EQ(Opcodes(program), "alloc launch output launch output launch");
  EXPECT_EQ(Result_value(program, 0).As<air::LAUNCH>().kind, "Linear");
  EXPECT_EQ(Result_value(program, 1).As<air::LAUNCH>().kind, "Reduce");
  EXPECT_EQ(Origins(Result_value(program, 0)), "dot");
}

TEST(BuildDag, AResultThatIsAnInputOrAConstantIsCopied) {
  EXPECT_EQ(Opcodes(After("dag", [](PROGRAM_BUILDER& b) -> NODES { return {b.Input({b.Dim("n")})}; })),
            "output launch");
  EXPECT_EQ(Opcodes(After("dag", [](PROGRAM_BUILDER& b) -> NODES { return {b.Weights({4})}; })),
            "weight output launch");
  EXPECT_EQ(Opcodes(After("dag", [](PROGRAM_BUILDER& b) -> NODES { return {b.Constant(DTYPE::I64, 7)}; })),
            "weight output launch");
}

TEST(BuildDag, ARepeatedResultIsComputedOnceAndThenCopied) {
  const PROGRAM program = After("dag", [](PROGRAM_BUILDER& b) -> NODES { return NODES(3, b.Op(EXP, {b.Input({4})})); });
  EXPECT_EQ(program->Entry().Nodes(OUTPUT).size(), 3U);
  for (const size_t copy : {1U, 2U}) {
    EXPECT_TRUE(BODY(Result_value(program, copy).Func()).Is_view());
    EXPECT_TRUE(Result_value(program, copy).Operand(1) == Result_value(program, 0));
  }
}

TEST(BuildDag, ASharedWeightIsStoredOnceAndEachStartsAligned) {
  const PROGRAM program = After("dag", [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR shared = b.Weights({5, 5});
    return {b.Op(ADD, {b.Matmul(b.Matmul(b.Input({3, 5}), shared), shared), b.Weights({5})})};
  });
  const NODES weights = program->Entry().Nodes(WEIGHT);
  ASSERT_EQ(weights.size(), 2U);
  EXPECT_EQ(weights[0].Int(), 0);
  EXPECT_EQ(weights[1].Int(), 128);
  EXPECT_EQ(dag::Weight_bytes(program->Entry()), 192);
}

TEST(BuildDag, WorkOnLargeConstantsIsAWeightAndIsRecordedAsFolded) {
  const PROGRAM program = After("dag", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Op(ADD, {b.Op(EXP, {b.Weights({1025})}), b.Input({1025})})};
  });
  ASSERT_EQ(Opcodes(program), "map weight output launch");
  const SOURCE_TAB& sources = program->Sources();
  EXPECT_EQ(sources.Removal(sources.Flatten(program->Entry().Nodes(MAP)[0].Origin()).at(0)), REMOVAL::FOLDED);
}

TEST(BuildDag, ACompositeAndAProgramWithoutResultsAreRefused) {
  const PROGRAM composite = Make_program([](PROGRAM_BUILDER& b) -> NODES { return {b.Softmax(b.Input({4}), {0})}; });
  EXPECT_FAILS_WITH(dag::Build_dag(composite->Entry()), "decompose first");
  EXPECT_FAILS_WITH(dag::Build_dag(FUNC_SCOPE(*composite)), "no results");
}

}  // namespace
}  // namespace air::test
