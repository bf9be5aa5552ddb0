#include <gtest/gtest.h>

#include "air/ir/field_views.h"
#include "air/ir/precision.h"
#include "codegen/lower.h"
#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

// The bits of each dot after the passes, and the type that its node stores: "8:bf16 0:f32".
std::string Dots(const PROGRAM& program, const std::vector<const char*>& passes, const std::string& cpu) {
  for (const char* pass : passes) codegen::Run_pass(*program, pass, {.target = cpu});
  std::string text;
  for (const NODE_PTR node : program->Entry().Nodes(CONTRACT)) {
    text += (text.empty() ? "" : " ") + std::to_string(node.Func().Nodes(DOT).back().As<DOT_PRODUCT>().bits) + ":" +
            std::string(Name_of(node.Dtype()));
  }
  return text;
}

RECIPE Product(int rows, int depth, int columns) {
  return [=](PROGRAM_BUILDER& b) -> NODES { return {b.Matmul(b.Input({rows, depth}), b.Weights({depth, columns}))}; };
}

std::string Rounded(const std::string& precision, const std::string& cpu,
                    const RECIPE& recipe = Product(64, 128, 128)) {
  return Dots(With_precision(precision, recipe), {"round"}, cpu);
}

TEST(Round, APrecisionIsUsedOnlyWhereTheTargetHasAFasterWay) {
  EXPECT_EQ(Rounded("f32", "amx"), "0:f32");
  EXPECT_EQ(Rounded("bf16", "amx"), "8:f32");
  EXPECT_EQ(Rounded("bf16x3", "amx"), "16:f32");
  EXPECT_EQ(Rounded("tf32", "amx"), "11:f32");
  EXPECT_EQ(Rounded("bf16", "avx512bf16"), "8:f32");
  EXPECT_EQ(Rounded("bf16x3", "avx512bf16"), "0:f32");
  EXPECT_EQ(Rounded("bf16", "i8mm"), "8:f32");
  EXPECT_EQ(Rounded("bf16", "avx512"), "0:f32");
}

TEST(Round, AProductThatWouldMostlyBePaddingOrIsVeryDeepStaysF32) {
  EXPECT_EQ(Rounded("bf16", "amx", Product(64, 2, 5)), "0:f32");
  EXPECT_EQ(Rounded("bf16", "amx", Product(64, 65537, 2)), "0:f32");
}

TEST(Round, OperandsThatAreBf16AlreadyNeedNoLeave) {
  const auto recipe = [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Matmul(b.Input({256, 128}, DTYPE::BF16), b.Input({128, 128}, DTYPE::BF16))};
  };
  EXPECT_EQ(Rounded("f32", "amx", recipe), "24:bf16");
}

TEST(Round, ANodeWithTwoPrecisionsGetsTheFiner) {
  const PROGRAM program = With_precision("bf16", Product(64, 128, 128));
  const NODE_PTR node = Result_value(program);
  STR_TAB& strings = program->Strings();
  node.Set_attr_id(node.Attr_tab().With_also(node.Attr_id(), strings.Intern(PRECISION::KEY), strings.Intern("bf16x3")));
  EXPECT_EQ(Dots(program, {"round"}, "amx"), "16:f32");
}

// Three products, of which the last adds the first's result.
RECIPE Residual(int rows, bool is_normed = false) {
  return [=](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR first = b.Matmul(b.Input({rows, 64}), b.Weights({64, 64}));
    const NODE_PTR third = b.Op(ADD, {b.Matmul(b.Matmul(first, b.Weights({64, 64})), b.Weights({64, 64})), first});
    return is_normed ? NODES{third, b.Mean(first, {1})} : NODES{third};
  };
}

std::string Narrowed(const std::string& precision, const RECIPE& recipe) {
  return Dots(With_precision(precision, recipe), {"fuse", "round", "pack", "narrow"}, "amx");
}

TEST(Narrow, ASmallTensorIsBf16OnlyIfEveryReaderWouldRoundIt) {
  EXPECT_EQ(Narrowed("bf16", Residual(64)), "8:f32 8:bf16 8:f32");
  EXPECT_EQ(Narrowed("bf16x3", Residual(64)), "16:f32 16:f32 16:f32");
}

TEST(Narrow, ALargeResidualIsBf16TooUnlessAnotherKindOfKernelReadsIt) {
  EXPECT_EQ(Narrowed("bf16", Residual(4096)), "8:bf16 8:bf16 8:f32");
  EXPECT_EQ(Narrowed("bf16", Residual(4096, true)), "8:f32 8:bf16 8:f32");
}

}  // namespace
}  // namespace air::test
