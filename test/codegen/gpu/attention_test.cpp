#include <gtest/gtest.h>

#include "test/support/recipes.h"

namespace air::test {
namespace {

using enum OPCODE;

TEST(GpuAttention, SymbolicSizesWithAnAddedMaskAreRight) {
  const std::vector<DIMS> sizes = {{0, 2, 2, 2, 2}, {2, 0, 2, 2, 2},  {2, 2, 0, 2, 2},    {2, 2, 2, 0, 2},
                                   {1, 1, 1, 1, 1}, {3, 7, 17, 5, 9}, {1, 33, 65, 17, 3}, {1, 2, 3, 2, 67}};
  Expect_gpu_schedules("attention", sizes, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPRS n = {b.Dim("heads"), b.Dim("queries"), b.Dim("keys"), b.Glob().New_dim({"depth", 0, 20}),
                     b.Dim("columns")};
    const NODE_PTR scores = Scores(b, b.Input({n[0], n[1], n[3]}), b.Input({n[0], n[2], n[3]}));
    return {b.Matmul(b.Softmax(b.Op(ADD, {scores, b.Input({n[2]})}), {2}), b.Input({n[0], n[2], n[4]}))};
  });
}

TEST(GpuAttention, AFullyMaskedRowIsZeroWithTheGuardAndNanWithout) {
  Expect_gpu_schedules("attention attention", {{1}, {3}, {35}}, Masked_attention);
}

TEST(GpuAttention, RangesAreRightAtEveryEdge) {
  const std::vector<DIMS> sizes = {{0, 0}, {1, 31}, {1, 32}, {1, 95}, {3, 30}, {33, 31}};
  Expect_gpu_schedules("matrix_attention attention", sizes, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR rows = b.Dim("rows");
    const EXPR first = b.Dim("first");
    b.Input({first});
    return {Ranged_attention(b, rows, first, 0, 16, DTYPE::F16), Ranged_attention(b, rows, first, 7, 5, DTYPE::F32)};
  });
}

TEST(GpuAttention, FewQueriesShareTheKeysAmongWarpsAndBlocks) {
  const std::vector<DIMS> sizes = {{1, 1}, {2, 33}, {1, 128}, {2, 129}, {1, 2100}};
  Expect_gpu_schedules("attention attention", sizes, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR heads = b.Dim("heads");
    const EXPR keys = b.Dim("keys");
    const auto attend = [&](EXPR count, int queries) {
      return b.Matmul(b.Softmax(Scores(b, b.Input({count, queries, 4}), b.Input({count, keys, 4})), {2}),
                      b.Input({count, keys, 3}));
    };
    return {attend(heads.Lift(2), 3), attend(heads, 1)};
  });
}

TEST(GpuMatrixAttention, ModelsOfSixteenBitsAreRightAtEveryEdge) {
  const std::vector<DIMS> sizes = {{0, 2}, {2, 0}, {1, 1}, {17, 33}, {65, 130}};
  for (const auto& [dtype, depth, tolerance] : {std::tuple{DTYPE::F16, 40, 3e-3}, {DTYPE::BF16, 7, 2e-2}}) {
    const auto recipe = [type = dtype, size = depth](PROGRAM_BUILDER& b) -> NODES {
      const EXPRS n = {b.Dim("queries"), b.Dim("keys")};
      const NODE_PTR keys = b.Transpose(b.Input({2, n[1], size}, type), {0, 2, 1});
      const NODE_PTR scores = b.Op(ADD, {b.Matmul(b.Input({2, n[0], size}, type), keys), b.Input({n[1]}, type)});
      return {b.Matmul(b.Softmax(scores, {2}), b.Input({2, n[1], 24}, type))};
    };
    Expect_gpu_schedules("matrix_attention", "f32", tolerance, sizes, recipe);
  }
}

TEST(GpuMatrixAttention, APrecisionBringsFloatsToTensorCores) {
  const auto recipe = [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR scores = Scores(b, b.Input({1, 20, 64}), b.Input({1, 70, 64}));
    return {b.Matmul(b.Softmax(scores, {2}), b.Input({1, 70, 132}))};
  };
  Expect_gpu_schedules("matrix_attention", "tf32", 3e-5, {{}}, recipe, "sm_90");
  Expect_gpu_schedules("matrix_attention", "bf16", 1e-2, {{}}, recipe);
  Expect_gpu_schedules("matrix_attention matrix_attention", "bf16x3", 3e-5, {{1}, {35}}, Masked_attention);
}

TEST(GpuMatrixAttention, AWindowSkipsTheTilesBeforeIt) {
  Expect_gpu_schedules("matrix_attention", {{1, 95}, {40, 50}}, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPRS n = {b.Dim("rows"), b.Dim("first")};
    b.Input({n[1]});
    return {Ranged_attention(b, n[0], n[1], 7, 24, DTYPE::F16)};
  });
}

}  // namespace
}  // namespace air::test
