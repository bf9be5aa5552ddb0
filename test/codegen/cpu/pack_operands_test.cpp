#include <gtest/gtest.h>

#include <set>
#include "codegen/target.h"

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

TEST(PackOperands, WeightsBecomePanelsOfWholeVectorsAtCompileTime) {
  for (const char* cpu : {"generic", "neon", "avx2", "avx512"}) {
    SCOPED_TRACE(cpu);
    const PROGRAM program = After(
        "pack,dag,schedule",
        [](PROGRAM_BUILDER& b) -> NODES {
          return {b.Matmul(b.Input({b.Dim("m"), 19}), b.Weights({19, 67}))};
        },
        cpu);
    ASSERT_EQ(program->Entry().Nodes(LAUNCH).size(), 1U);
    const auto launch = Result_value(program).As<air::LAUNCH>();
    ASSERT_EQ(launch.schedule.family, "gemm");
    const int64_t width = launch.schedule.tile[1];
    EXPECT_EQ(width % codegen::Find_target(cpu).lanes, 0);
    EXPECT_TRUE(launch.inputs[1].Shape() == program->Ints(DIMS{(67 + width - 1) / width, 19, width}));
    EXPECT_EQ(Origins(Result_value(program)), "dot");
  }
}

TEST(PackOperands, AnInputIsPackedAtRunTimeOnlyForSeveralRows) {
  EXPECT_EQ(Opcodes(After("pack",
                          [](PROGRAM_BUILDER& b) -> NODES {
                            return {b.Matmul(b.Input({2, 4}), b.Input({4, 9}))};
                          })),
            "map contract");
  EXPECT_TRUE(Leaves_alone("pack", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Matmul(b.Input({1, 4}), b.Input({4, 9}))};
  }));
}

TEST(PackOperands, ALeftOperandWithoutASteadyStepIsCopiedOut) {
  const RECIPE recipe = [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Matmul(b.Reshape(b.Transpose(b.Input({2, 3, 4}), {0, 2, 1}), b.Shape({2, 12})), b.Weights({12, 9}))};
  };
  EXPECT_EQ(Opcodes(After("fuse", recipe)), "contract");
  const PROGRAM program = After("fuse,pack", recipe);
  EXPECT_EQ(Opcodes(program), "map contract");
  EXPECT_EQ(Result_value(program).Operand(0).Type().Text(), "f32[2, 12]");
}

TEST(PackOperands, ProductsThatGemmCannotTakeAreLeftAlone) {
  EXPECT_TRUE(Leaves_alone("pack", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Matmul(b.Input({3, 4}), b.Weights({4}))};
  }));
  EXPECT_TRUE(Leaves_alone("pack", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Matmul(b.Input({3, 4}, DTYPE::I32), b.Input({4, 5}, DTYPE::I32))};
  }));
  EXPECT_TRUE(Leaves_alone("pack", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Matmul(b.Weights({40, 4}), b.Weights({4, 40}))};
  }));
}

TEST(PackOperands, BytesLieInQuadsAndAnImagesChannelsAreFilledUpToOne) {
  const PROGRAM program = After(
      "layout,fuse,pack",
      [](PROGRAM_BUILDER& b) -> NODES {
        const NODE_PTR image = b.Input({1, 3, 9, 9}, DTYPE::U8);
        return {b.Convolve(image, b.Input({8, 3, 2, 2}, DTYPE::I8))};
      },
      "avx2");
  const NODE_PTR product = program->Entry().Nodes(OPCODE::CONTRACT).at(0);
  std::set<std::string> operands;
  for (const NODE_PTR operand : product.Operands()) operands.insert(operand.Type().Text());
  EXPECT_EQ(operands, (std::set<std::string>{"u8[1, 9, 9, 4]", "i8[1, 2, 2, 1, 8, 4]"}));
}

TEST(PackOperands, BytesUseTheInstructionThatSaturatesOnlyIfTheWeightsCannotMakeIt) {
  for (const int largest : {-65, -64, 64, 65}) {
    const RECIPE recipe = [&](PROGRAM_BUILDER& b) -> NODES {
      const auto filled = [&](NODE_PTR like, DTYPE dtype, int level) {
        return b.Map({like}, [&](SCALAR x) { return Cast(Min(Abs(x), 0) + level, dtype); });
      };
      return {b.Matmul(filled(b.Input({3, 8}), DTYPE::U8, 255), filled(b.Weights({8, 5}), DTYPE::I8, largest))};
    };
    const PROGRAM program = After("fold,pack", recipe, "avx2");
    EXPECT_EQ(Result_value(program).Func().Nodes(OPCODE::DOT)[0].Int(), std::abs(largest) == 64 ? 7 : 0);
  }
}

}  // namespace
}  // namespace air::test
