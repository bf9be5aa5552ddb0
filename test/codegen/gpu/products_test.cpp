#include <gtest/gtest.h>

#include "test/support/recipes.h"

namespace air::test {
namespace {

using enum OPCODE;

// In f32, since a sum that is rounded to 16 bits could differ by more than the tolerance.
NODE_PTR Half_product(PROGRAM_BUILDER& b, DTYPE dtype, EXPR rows, int depth, int columns) {
  const NODE_PTR left = b.Input({rows, depth}, dtype);
  const NODE_PTR right = b.Input({depth, columns}, dtype);
  return b.Compute(b.Shape({rows, columns}), [&](BODY_BUILDER& body, const EXPRS& at) {
    const AXES k = body.New_axes(b.Shape({depth}));
    return body.Fold(DOT, {body.Load(left, {at[0], k.index[0]}), body.Load(right, {k.index[0], at[1]})}, k.nodes);
  });
}

SCHEDULE Schedule_of(const PROGRAM& program) { return program->Entry().Nodes(LAUNCH)[0].As<air::LAUNCH>().schedule; }

TEST(GpuGemm, SymbolicProductsAreRightAtEveryEdgeOfATile) {
  const std::vector<DIMS> sizes = {{0, 3, 5}, {3, 0, 5}, {3, 5, 0}, {1, 1, 1}, {32, 16, 64}, {33, 17, 65}, {70, 35, 3}};
  Expect_gpu_schedules("gemm", sizes, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPRS n = {b.Dim("m"), b.Dim("k"), b.Dim("n")};
    const NODE_PTR product = b.Matmul(b.Input({n[0], n[1]}), b.Input({n[1], n[2]}));
    return {b.Op(ADD, {b.Op(MAX, {b.Op(ADD, {product, b.Input({n[2]})}), 0.0}), b.Input({n[0], n[2]})})};
  });
}

// The batch makes enough tiles for the large one.
TEST(GpuGemm, ALaunchChoosesBetweenASmallAndALargeTile) {
  const auto recipe = [](PROGRAM_BUILDER& b) -> NODES {
    const EXPRS n = {b.Dim("batch"), b.Dim("rows")};
    return {b.Matmul(b.Input({n[0], n[1], 4}), b.Input({n[0], 4, 4}))};
  };
  const PROGRAM program = Expect_gpu_schedules("gemm", "f32", 1e-6, {{1, 129}, {108, 129}}, recipe);
  const EXPR blocks = Schedule_of(program).tasks;
  EXPECT_EQ(blocks.Evaluate(DIMS{107, 129}), 107 * 5);
  EXPECT_EQ(blocks.Evaluate(DIMS{108, 129}), 108 * 2);
}

TEST(GpuGemm, TilesAndStagesFollowTheArchitecture) {
  const auto recipe = [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR batch = b.Dim("batch");
    return {b.Matmul(b.Input({batch, 65, 2}, DTYPE::F16), b.Input({batch, 2, 66}, DTYPE::F16))};
  };
  for (const auto& [target, batch, tile] :
       {std::tuple{"cuda", 108, DIMS{128, 128, 64, 32, 3, 32, 1}}, {"sm_90", 264, DIMS{128, 128, 128, 32, 5, 32, 1}}})
    EXPECT_EQ(Schedule_of(Expect_gpu_schedules("gemm", "f32", 1e-3, {{1}, {batch}}, recipe, target)).tile, tile);
}

TEST(GpuGemm, SixteenBitsAreRightWhetherOrNotTheirRowsAreAligned) {
  Expect_gpu_schedules("gemm gemm gemm", {{1}, {65}}, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR rows = b.Glob().New_dim({"rows", 0, 100});
    return {Half_product(b, DTYPE::F16, rows, 2, 70), Half_product(b, DTYPE::BF16, rows, 136, 24),
            Half_product(b, DTYPE::F16, rows, 33, 5)};
  });
}

// With each operand either way round.
TEST(GpuGemm, EachPrecisionUsesItsInstructionAndKeepsItsBits) {
  const auto recipe = [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Matmul(b.Input({35, 100}), b.Weights({100, 68})),
            b.Matmul(b.Transpose(b.Input({37, 36}), {1, 0}), b.Transpose(b.Input({21, 37}), {1, 0}))};
  };
  for (const auto& [precision, tolerance, mma] :
       {std::tuple{"bf16x3", 2e-5, "mma_bf16"}, {"tf32", 6e-4, "mma_tf32"}, {"bf16", 5e-3, "mma_bf16"}}) {
    SCOPED_TRACE(precision);
    const PROGRAM program = Expect_gpu_schedules("gemm gemm", precision, tolerance, {{}}, recipe);
    for (const NODE_PTR launch : program->Entry().Nodes(LAUNCH))
      EXPECT_EQ(launch.Func().Nodes(MULTIPLY_IN_WARP).at(0).Str(), mma);
  }
}

TEST(GpuGemm, ProductsOfBytesAreExact) {
  const auto recipe = [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR rows = b.Glob().New_dim({"rows", 0, 100});
    const auto spread = [&](NODE_PTR x) { return b.Map({x}, [](SCALAR small) { return small * 61; }); };
    return {b.Matmul(b.Input({rows, 160}, DTYPE::U8), b.Byte_weights({160, 68})),
            b.Matmul(spread(b.Input({rows, 67}, DTYPE::I8)), spread(b.Input({67, 12}, DTYPE::I8))),
            b.Matmul(spread(b.Input({rows, 1100}, DTYPE::U8)), b.Byte_weights({1100, 5}))};
  };
  Expect_gpu_schedules("gemm pointwise pointwise gemm pointwise gemm", "f32", 0, {{1}, {35}}, recipe);
}

TEST(GpuGemm, AThinAndDeepProductSplitsItsDepth) {
  const auto recipe = [](PROGRAM_BUILDER& b) -> NODES {
    const EXPRS n = {b.Dim("rows"), b.Dim("depth")};
    return {b.Op(TANH, {b.Matmul(b.Input({n[0], n[1]}), b.Input({n[1], 8}))}),
            Half_product(b, DTYPE::F16, n[0].Lift(40), 1600, 8)};
  };
  const PROGRAM program = Expect_gpu_schedules("gemm gemm", "f32", 2e-5, {{3, 100}, {33, 1555}}, recipe);
  EXPECT_EQ(Schedule_of(program).tasks.Evaluate(DIMS{33, 1555}), 2 * 3);
  EXPECT_EQ(Schedule_of(program).tasks.Evaluate(DIMS{3200, 1555}), 100);
}

TEST(GpuExperts, RowsAreGroupedByTheMatrixThatTheyPick) {
  Expect_gpu_schedules("experts experts experts", {{0}, {1}, {40}, {390}}, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR rows = b.Dim("rows");
    return {Encoded_product(b, rows, 5, 20, ENCODING::F32, true), Encoded_product(b, rows, 68, 7, ENCODING::F16, true),
            Encoded_product(b, rows, 3, 33, ENCODING::Q4, true)};
  });
}

TEST(GpuExperts, ManyRowsAreLookedThroughByMoreBlocks) {
  Expect_gpu_schedules("experts", {{4100}}, [](PROGRAM_BUILDER& b) -> NODES {
    return {Encoded_product(b, b.Dim("rows"), 2, 2, ENCODING::F32, true)};
  });
}

TEST(GpuGemm, EncodedMatricesAreRightAndSixteenBitsKeepTheRowsPrecision) {
  Expect_gpu_schedules("gemm gemm gemm gemm gemm", {{1}, {35}}, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR rows = b.Dim("rows");
    return {Encoded_product(b, rows, 72, 20, ENCODING::F32), Encoded_product(b, rows, 40, 68, ENCODING::F16),
            Encoded_product(b, rows, 7, 5, ENCODING::BF16), Encoded_product(b, rows, 33, 35, ENCODING::Q8),
            Encoded_product(b, rows, 5, 64, ENCODING::Q4)};
  });
}

TEST(GpuGemm, BatchesTransposesAndPaddedConvolutionsNeedNoCopiesOfTheirOperands) {
  Expect_gpu_schedules("gemm gemm gemm gemm transpose", {{1, 1}, {5, 7}}, [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR conv = b.Convolve(b.Input({2, 3, b.Dim("h", 1), b.Dim("w", 1)}), b.Weights({8, 3, 3, 3}), 1);
    return {b.Matmul(b.Input({2, 1, 35, 11}), b.Input({3, 11, 19})),
            b.Op(GELU, {b.Matmul(b.Transpose(b.Input({20, 68}), {1, 0}), b.Transpose(b.Input({33, 20}), {1, 0}))}),
            b.Convolve(b.Op(TANH, {conv}), b.Weights({17, 8, 3, 3}), 1, 2)};
  });
}

TEST(GpuGemv, EveryEncodingIsRightForEachNumberOfRows) {
  Expect_gpu_schedules("gemv gemv gemv gemv gemv gemv gemv", {{0, 0}, {1, 1}, {3, 9}}, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR few = b.Glob().New_dim({"few", 0, 3});
    const EXPR more = b.Glob().New_dim({"more", 0, 9});
    return {Encoded_product(b, few, 33, 5, ENCODING::F32),
            Encoded_product(b, few, 70, 300, ENCODING::F16),
            Encoded_product(b, more, 7, 3, ENCODING::BF16, true),
            Encoded_product(b, more, 9, 1100, ENCODING::Q8),
            Encoded_product(b, few, 38, 70, ENCODING::Q4),
            Encoded_product(b, more, 5, 33, ENCODING::Q4, true),
            b.Matmul(b.Input({more, 37}), b.Transpose(b.Weights({12, 37}), {1, 0}))};
  });
}

TEST(GpuBlas, LargePlainProductsGoToTheLibraryWithoutTheirEpilogues) {
  const auto recipe = [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR rows = b.Glob().New_dim({"rows", 0, 4096});
    return {b.Op(ADD, {b.Matmul(b.Input({rows, 64}), b.Weights({64, 65})), b.Weights({65})}),
            b.Matmul(b.Transpose(b.Input({2, 50, rows}), {0, 2, 1}), b.Transpose(b.Input({2, 60, 50}), {0, 2, 1})),
            Half_product(b, DTYPE::F16, rows, 64, 64), b.Matmul(b.Input({rows, 5}), b.Weights({5, 7}))};
  };
  Expect_gpu_schedules("blas pointwise blas blas gemm", {{0}, {1}, {3}}, recipe, "cuda+cublas");
}

}  // namespace
}  // namespace air::test
