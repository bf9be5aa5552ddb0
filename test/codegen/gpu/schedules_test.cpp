#include <gtest/gtest.h>

#include "air/tensor/sequence.h"
#include "test/support/recipes.h"

namespace air::test {
namespace {

using enum OPCODE;

NODE_PTR As(PROGRAM_BUILDER& b, DTYPE dtype, NODE_PTR input) {
  return b.Map({input}, [&](SCALAR x) { return Cast(x, dtype); });
}

TEST(GpuPointwise, EveryTypeIsRightWithRaggedEndsBroadcastsAndGuards) {
  const std::vector<DIMS> sizes = {{0}, {1}, {3}, {16}, {17}, {1025}};
  Expect_gpu_schedules("pointwise pointwise pointwise pointwise pointwise pointwise", sizes,
                       [](PROGRAM_BUILDER& b) -> NODES {
                         const EXPR n = b.Dim("n");
                         return {b.Op(ADD, {b.Input({n}), b.Input({n})}),
                                 b.Op(MUL, {b.Input({n, 12}), b.Weights({12})}),
                                 As(b, DTYPE::BF16, b.Input({n, 3}, DTYPE::F16)),
                                 b.Op(NOT, {b.Input({n}, DTYPE::BOOL)}),
                                 b.Op(SUB, {b.Input({n, 6}, DTYPE::I64), b.Input({n, 1}, DTYPE::I64)}),
                                 b.Concat({b.Input({n, 8}), b.Input({n, 3}), b.Input({n, 5})}, 1)};
                       });
}

TEST(GpuTranspose, SquaresAreRightAtEveryEdge) {
  const std::vector<DIMS> sizes = {{0, 3}, {1, 1}, {32, 32}, {33, 31}, {5, 70}};
  Expect_gpu_schedules("transpose transpose", sizes, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPRS n = {b.Dim("m"), b.Dim("n")};
    return {b.Op(ADD, {b.Transpose(b.Input({n[0], n[1]}), {1, 0}), b.Input({n[0]})}),
            b.Transpose(b.Input({2, n[0], 3, 5}, DTYPE::I16), {0, 2, 3, 1})};
  });
}

TEST(GpuRow, AWarpOrABlockFoldsEachRow) {
  const std::vector<DIMS> sizes = {{0, 3}, {1, 1}, {5, 33}, {2, 100}};
  Expect_gpu_schedules("row row row row window naive window", sizes, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPRS n = {b.Dim("rows"), b.Glob().New_dim({"length", 0, 5000})};
    return {b.Softmax(b.Input({n[0], n[1]}), {1}),
            b.Layer_norm(b.Input({n[0], 1280}), {1}, 1e-5),
            b.Reduce(GREATEST, b.Input({n[0], 256}, DTYPE::I8), {1}),
            b.Reduce(SUM, b.Input({n[0], 40}, DTYPE::F64), {1}),
            b.Reduce(LEAST, b.Input({1030, 2}), {0}),
            b.Reduce(SUM, b.Input({9, n[1]}), {0})};
  });
}

TEST(GpuRow, ALongReductionHasAFirstStageOverManyBlocks) {
  const auto recipe = [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Reduce(SUM, b.Input({b.Dim("n")}), {0}), b.Reduce(GREATEST, b.Input({2, 30000}, DTYPE::I64), {1})};
  };
  const PROGRAM program = Expect_gpu_schedules("row row row row", "f32", 1e-5, {{0}, {5}, {9000}}, recipe);
  EXPECT_EQ(program->Entry().Nodes(LAUNCH)[0].As<air::LAUNCH>().schedule.tasks.Evaluate(DIMS{1 << 20}), 256);
}

TEST(GpuWindow, DepthwiseConvolutionsAreRightAtEveryEdge) {
  const auto recipe = [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Input({1, b.Glob().New_dim({"h", 3, 512}), b.Glob().New_dim({"w", 3, 512}), 12});
    const auto depthwise = [&](int64_t stride) {
      const NODE_PTR y = b.Convolve(b.Transpose(x, {0, 3, 1, 2}), b.Weights({12, 1, 3, 3}), 1, stride, 12);
      return b.Transpose(b.Op(MAX, {y, 0.0}), {0, 2, 3, 1});
    };
    return {depthwise(1), depthwise(2), b.Convolve(b.Input({2, 3, 9, 11}), b.Weights({3, 1, 5, 5}), 2, 1, 3)};
  };
  Expect_gpu_schedules("window window window", {{3, 3}, {4, 8}, {7, 13}}, recipe);
}

// Integers have many ties.
TEST(GpuSort, ABlockSortsEachRowInSharedOrInScratchMemory) {
  const std::vector<DIMS> sizes = {{0, 5}, {1, 1}, {3, 2}, {2, 77}, {1, 2048}, {2, 4500}};
  Expect_gpu_schedules("pointwise sort pointwise sort pointwise sort", sizes, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPRS n = {b.Dim("rows"), b.Dim("length")};
    return {Sorted_positions(b, b.Input({n[0], n[1]}, DTYPE::I32), n[1]),
            Sorted_positions(b, b.Input({n[0], n[1]}), n[1].Lift(40), true),
            Sorted_positions(b, b.Input({n[0], 100}, DTYPE::I32), n[1].Lift(100))};
  });
}

TEST(GpuScan, AWarpOrABlockScansEachRow) {
  const std::vector<DIMS> sizes = {{0, 5}, {2, 0}, {1, 1}, {5, 33}, {2, 34}, {1, 1100}};
  Expect_gpu_schedules("pointwise scan pointwise scan pointwise scan", sizes, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPRS n = {b.Dim("rows"), b.Dim("length")};
    return {Accumulated(b, ADD, b.Input({n[0], n[1]}, DTYPE::I64), 1),
            Accumulated(b, ADD, b.Input({n[1]}, DTYPE::F64), 0), Accumulated(b, MAX, b.Input({n[1], 3}), 0)};
  });
}

// There are five targets. Halving what is there makes the result depend on the order of the updates.
TEST(GpuScatter, UpdatesThatCollideKeepTheirOrder) {
  const auto recipe = [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR n = b.Dim("n");
    const auto scatter = [&](int width, bool overwrites) {
      const NODE_PTR indices = b.Input({n}, DTYPE::I64);
      const NODE_PTR updates = b.Input({n, width});
      return Updated(b, b.Input({5, width}), updates.Shape(), 2,
                     [&](BODY_BUILDER& body, NODE_PTR current, const EXPRS& at) -> PLACEMENT {
                       const EXPRS index = {body.Checked(body.Load(indices, {at[0]}), n.Lift(5)), at[1]};
                       const SCALAR update = body.Load(updates, at);
                       return {index, overwrites ? update : body.Load(current, index) * 0.5 + update};
                     });
    };
    return {scatter(1, false), scatter(1, true), scatter(37, false), scatter(3, true)};
  };
  Expect_gpu_schedules("pointwise scatter pointwise scatter pointwise scatter pointwise scatter",
                       {{0}, {1}, {9}, {300}}, recipe);
}

}  // namespace
}  // namespace air::test
