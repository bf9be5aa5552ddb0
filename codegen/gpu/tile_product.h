#pragma once

#include "codegen/gpu/tensor_cores.h"
#include "codegen/product/product.h"

namespace air::codegen::gpu {

// How a block computes one tile of a product.
struct PRODUCT_TILE {
  static constexpr int64_t THREADS = 128;
  static constexpr int64_t MIN_ROWS = 32;
  static constexpr int64_t MIN_COLUMNS = 64;
  // A deeper product in registers is summed in blocks.
  static constexpr int64_t MAX_PLAIN_DEPTH = 8192;

  // With as many stages as the target has room for, but at least two.
  PRODUCT_TILE(const PRODUCT& product, const TARGET& target, int64_t tile_rows, int64_t tile_columns);

  // Whether its sums and its stages leave this many bytes of a block's shared memory.
  bool Fits(const TARGET& target, int64_t spare_bytes = 0) const;

  std::optional<TENSOR_FORM> form;
  int64_t rows, columns;
  int64_t steps;  // Of depth, in a stage.
  TILE_LAYOUT left, right;
  int64_t stages;
};

// A tile's sums in shared memory. From there the epilogue is one short loop along the result.
struct TILE_SUMS {
  static int64_t Bytes(int64_t rows, int64_t columns);

  // `row` gives the lowering for each of the first `row_count` rows. `node` is the fold whose values these are.
  void Store(const BLOCK_BUILDER& gpu, NODE_PTR node, EXPR row_count, const TILE_LOADER::LINE& row, NODE_PTR column,
             EXPR first_column) const;

  NODE_PTR memory;
  int64_t rows, columns, pitch;
};
// For sums that tensor cores have made, or else threads. They reuse shared memory from this byte on.
TILE_SUMS Shared_sums(BLOCK_BUILDER& gpu, int64_t from_byte, DTYPE dtype, int64_t rows, int64_t columns,
                      NODE_PTR column, bool are_fragments);

// Which part of the product a block has.
struct TILE_PLACE {
  const LOWERING& batch;
  TILE_LOADER::SPAN rows;
  EXPR first_column;
  EXPR first_stage, end_stage;  // Along the depth.
  TILE_LOADER::LINE row = {};   // As TILE_LOADER takes it.
};

// All the block's threads must get here. They have met at a barrier since they wrote the sums.
TILE_SUMS Multiply_tile(BLOCK_BUILDER& gpu, const PRODUCT& product, const PRODUCT_TILE& tile, const TILE_PLACE& place);

}  // namespace air::codegen::gpu
