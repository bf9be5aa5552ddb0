#include "test/support/warp_accesses.h"

#include <gtest/gtest.h>

#include "air/ir/text.h"
#include "air/tensor/read.h"
#include "codegen/emit/prelude.h"
#include "codegen/lower.h"
#include "test/support/recipes.h"

namespace air::test {
namespace {

std::vector<WARP_ACCESSES> Accesses(GLOB_SCOPE& program) {
  std::vector<WARP_ACCESSES> all;
  for (const NODE_PTR launch : program.Entry().Nodes(OPCODE::LAUNCH))
    all.push_back(WARP_ACCESSES::Of(launch.As<LAUNCH>(), {}));
  return all;
}

PROGRAM Lowered(const RECIPE& recipe, const std::string& precision = "f32", const std::string& target = "cuda") {
  PROGRAM program = With_precision(precision, recipe);
  codegen::Lower(*program, {.target = target});
  return program;
}

TEST(WarpAccesses, ProductsAndAttentionHaveNoBankConflictAndUseTheirSectors) {
  const auto recipe = [](PROGRAM_BUILDER& b) -> NODES {
    NODES results;
    for (const DTYPE dtype : {DTYPE::F32, DTYPE::F16}) {
      const auto turned = [&](int rows, int columns) { return b.Transpose(b.Input({columns, rows}, dtype), {1, 0}); };
      for (const int rows : {64, 8192}) {
        results.push_back(b.Matmul(b.Input({rows, 128}, dtype), b.Input({128, 512}, dtype)));
        results.push_back(b.Matmul(turned(rows, 128), turned(128, 512)));
      }
      const NODE_PTR keys = b.Transpose(b.Input({2, 96, 64}, dtype), {0, 2, 1});
      results.push_back(
          b.Matmul(b.Softmax(b.Matmul(b.Input({2, 96, 64}, dtype), keys), {2}), b.Input({2, 96, 64}, dtype)));
    }
    results.push_back(b.Matmul(b.Input({64, 256}, DTYPE::U8), b.Byte_weights({256, 128})));
    return results;
  };
  for (const auto& [precision, target] : {std::pair{"f32", "cuda"}, {"tf32", "sm_80"}, {"bf16", "sm_90"}}) {
    int launch = 0;
    for (const WARP_ACCESSES& accesses : Accesses(*Lowered(recipe, precision, target))) {
      SCOPED_TRACE(fmt::format("launch {} in {}", launch++, precision));
      EXPECT_EQ(accesses.worst_conflict, 1);
      EXPECT_GE(accesses.Sector_use(), 0.9);
    }
  }
}

TEST(WarpAccesses, ATileWithoutItsPaddingHasConflicts) {
  const PROGRAM padded = Lowered([](PROGRAM_BUILDER& b) -> NODES { return {b.Transpose(b.Input({64, 64}), {1, 0})}; });
  EXPECT_EQ(Accesses(*padded)[0].worst_conflict, 1);
  const std::string text =
      codegen::Replace_all(codegen::Replace_all(Print_air(*padded), "* 33", "* 32"), "* 264", "* 256");
  EXPECT_EQ(Accesses(*Parse_air(text, "edited.air"))[0].worst_conflict, 32);
}

TEST(WarpAccesses, AThreadForEachRowWastesItsSectors) {
  const auto recipe = [](PROGRAM_BUILDER& b) -> NODES { return {b.Softmax(b.Input({128, 64}), {1})}; };
  EXPECT_EQ(Accesses(*Lowered(recipe))[0].Sector_use(), 1);
  const PROGRAM naive = Make_program(recipe);
  codegen::Lower(*naive, {.target = "cuda", .is_naive = true});
  EXPECT_DOUBLE_EQ(Accesses(*naive)[0].Sector_use(), 4.0 / 32);
}

}  // namespace
}  // namespace air::test
