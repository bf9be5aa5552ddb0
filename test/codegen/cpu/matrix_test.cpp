#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

constexpr double BF16 = 1e-2;
constexpr double BF16X3 = 2e-5;

NODES Symbolic_rows(PROGRAM_BUILDER& b) {
  const EXPR rows = b.Dim("m");
  const NODE_PTR x = b.Input({rows, 83});
  return {b.Op(
      ADD, {b.Op(MAX, {b.Op(ADD, {b.Matmul(x, b.Weights({83, 77})), b.Weights({77})}), 0.0}), b.Input({rows, 77})})};
}

std::vector<DIMS> Row_counts() { return {{0}, {1}, {9}, {16}, {17}, {32}, {33}, {49}, {81}, {167}, {530}}; }

TEST(Matrix, ProductsAreRightAtEveryEdgeOfATileAndABlock) {
  Expect_matrix_schedules({"amx", "avx512bf16", "i8mm"}, "bf16", BF16, Row_counts(), Symbolic_rows);
}

TEST(Matrix, TwoPartsKeepSixteenBits) {
  Expect_matrix_schedules({"amx"}, "bf16x3", BF16X3, Row_counts(), Symbolic_rows);
}

NODES Computed_operands(PROGRAM_BUILDER& b) {
  const NODE_PTR x = b.Input({2, b.Dim("m"), 90});
  const EXPR columns = b.Dim("n");
  return {b.Matmul(x, b.Input({2, 90, columns})), b.Matmul(x, b.Transpose(b.Input({2, columns, 90}), {0, 2, 1}))};
}

TEST(Matrix, ARightOperandIsStagedWhicheverWayItLies) {
  const std::vector<DIMS> sizes = {{5, 0}, {1, 1}, {35, 17}, {3, 64}, {40, 75}};
  Expect_matrix_schedules({"amx", "i8mm"}, "bf16", BF16, sizes, Computed_operands);
  Expect_matrix_schedules({"amx"}, "bf16x3", BF16X3, sizes, Computed_operands);
}

// The first has runs that straddle steps, the second is padded as it is staged, and the third copies words.
NODES Convolutions(PROGRAM_BUILDER& b) {
  const NODE_PTR image = b.Input({b.Dim("n"), 3, b.Dim("h", 1), 13});
  const NODE_PTR stem = b.Op(MAX, {b.Convolve(image, b.Op(MUL, {b.Weights({80, 3, 5, 5}), 0.2}), 2, 2), 0.0});
  const NODE_PTR dilated = b.Convolve(stem, b.Op(MUL, {b.Weights({64, 80, 3, 3}), 0.1}), 2, 1, 1, 2);
  return {b.Convolve(dilated, b.Weights({128, 32, 3, 2}), 1, 2, 2)};
}

TEST(Matrix, StridedDilatedAndGroupedConvolutionsAreRight) {
  const std::vector<DIMS> sizes = {{0, 3}, {1, 1}, {2, 23}};
  Expect_matrix_schedules({"amx"}, "bf16", 2 * BF16, sizes, Convolutions);
  Expect_matrix_schedules({"amx"}, "bf16x3", 2 * BF16X3, sizes, Convolutions);
}

TEST(Matrix, BytesAreExactWithNoOption) {
  Expect_matrix_schedules({"amx"}, "f32", 0, Row_counts(), [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR rows = b.Dim("m");
    NODES products;
    for (const int depth : {128, 132, 135}) {
      const NODE_PTR levels = b.Map({b.Weights({depth, 70})}, [](SCALAR x) { return Cast(x * 127, DTYPE::I8); });
      products.push_back(b.Matmul(b.Input({rows, depth}, DTYPE::U8), levels));
    }
    return products;
  });
}

NODES Masked_attention(PROGRAM_BUILDER& b) {
  const EXPR queries = b.Dim("q");
  const EXPR keys = b.Dim("k", 1);
  const NODE_PTR scores = b.Matmul(b.Input({2, queries, 60}), b.Transpose(b.Input({2, keys, 60}), {0, 2, 1}));
  const NODE_PTR weights = b.Softmax(b.Op(ADD, {b.Op(MUL, {scores, 0.3}), b.Input({queries, keys})}), {2});
  return {b.Matmul(weights, b.Input({2, keys, 61}))};
}

TEST(Matrix, AttentionIsRightAtEveryEdgeOfATileAndAPanel) {
  const std::vector<DIMS> sizes = {{0, 1}, {1, 1}, {17, 31}, {32, 64}, {41, 33}, {261, 3}};
  Expect_matrix_schedules({"amx", "i8mm"}, "bf16", BF16, sizes, Masked_attention);
  Expect_matrix_schedules({"amx"}, "bf16x3", BF16X3, sizes, Masked_attention);
}

}  // namespace
}  // namespace air::test
