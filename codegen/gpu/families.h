#pragma once

#include "codegen/loop/family.h"
#include "codegen/product/product.h"

// A schedule's tasks are the blocks of its grid, and its tile starts with the threads in a block.
namespace air::codegen::gpu {

// Large products of plain matrices, where the target has a library for them.
FAMILY Blas_family();
// Softmax-weighted sums in one pass over the keys, on tensor cores.
FAMILY Matrix_attention_family();
// The same in f32. With few queries, warps and blocks split the keys.
FAMILY Attention_family();
// Products in which each of many tokens picks its matrix. The tokens of one matrix are multiplied together.
FAMILY Experts_family();
std::optional<PRODUCT> Experts_product(const BODY& body);
// Products of a few rows, whose time goes into reading the matrix. The rows may be normalised on the way in.
FAMILY Gemv_family();
constexpr int64_t MAX_GEMV_ROWS = 32;
constexpr size_t MAX_GEMV_DOTS = 4;
// The dots that it would take: each multiplies a few rows by a matrix that lies along the result's innermost axis.
std::optional<PRODUCT> Gemv_product(const BODY& body);
// Products through tiles in shared memory, on tensor cores where the types or the precision allow. Convolutions are
// these too.
FAMILY Gemm_family();
// A warp or a block for each row that shares folds: softmax, norms, row reductions.
FAMILY Row_family();
// A thread for the reductions of a few neighbouring results: depthwise convolutions, pools, sums down columns.
FAMILY Window_family();
// Maps that read along one axis and write along another.
FAMILY Transpose_family();
// Other maps, 16 bytes a thread.
FAMILY Pointwise_family();
// A block for each row to sort.
FAMILY Sort_family();
// Running sums, products and extrema, with a warp or a block for each row.
FAMILY Scan_family();
// Updates at positions from data, a block's worth at a time. Those that collide keep their order.
FAMILY Scatter_family();
// A thread for each element, or for each row that shares its folds.
FAMILY Naive_family();

// Lets products that are not bound by memory round their operands as far as their precision allows.
FUNC_SCOPE Round_products(const FUNC_SCOPE& func);

// Makes fewer launches of work so small that starting it would take longer than doing it: products of a few rows take
// in their siblings and the norms before them, and a norm goes into the kernel that reads its rows.
FUNC_SCOPE Merge_launches(const FUNC_SCOPE& func);

// Lays each constant right operand out with its columns side by side, and has a product read past the padding of its
// left. Where the target has a library, parts the products that suit it from their epilogues.
FUNC_SCOPE Pack_operands(const FUNC_SCOPE& func, const TARGET& target);

// A product that is large, and whose operands are strided matrices of one type, as a BLAS library takes them.
struct BLAS_PRODUCT : PRODUCT {
  struct MATRIX {
    NODE_PTR load;
    EXPR start;
    EXPRS strides;  // Of the batch, the rows and the columns.
  };

  static std::optional<BLAS_PRODUCT> Of(const BODY& body);
  // Whether the body is the product alone, with its axes as the library writes them.
  bool Is_whole(const BODY& body) const;

  MATRIX left_matrix;
  MATRIX right_matrix;
};

}  // namespace air::codegen::gpu
