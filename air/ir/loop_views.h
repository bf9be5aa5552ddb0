#pragma once

#include "air/ir/scope.h"

// Typed views of the loop level's opcodes, like those of air/ir/views.h.
namespace air {

// A `for`, whose node is its counter.
struct COUNTED_LOOP {
  static COUNTED_LOOP Of(NODE_PTR node) { return {node.Expr(0), node.Expr(1), node.Expr(2)}; }

  EXPR from, to, step;
};

// A `read`. It gives 0, and reads nothing, unless every guard is >= 0.
struct GUARDED_READ {
  static GUARDED_READ Of(NODE_PTR node) { return {node.Operand(0), node.Expr(0), node.Exprs(1)}; }

  NODE_PTR pointer;
  EXPR at;
  EXPRS guard;
};

// What a `read` finds in memory. Only a vector of 16-bit floats may be widened as it is read.
inline TYPE_PTR Stored_type(NODE_PTR read) {
  return read.Glob().Vector_type(read.Operand(0).Dtype(), read.Type().Lanes());
}

// How many lanes of a masked `read` or `write` touch memory, which is at least one. A read fills the others with copies
// of the first. Empty if all do.
inline EXPRS Active_lanes(NODE_PTR access) { return access.Exprs(access.Is(OPCODE::READ) ? 2 : 1); }

// A `shared`: bytes of a block's shared memory.
struct SHARED_ARRAY {
  static SHARED_ARRAY Of(NODE_PTR node) { return {node.Int(0), node.Int(1)}; }

  int64_t offset, bytes;
};

// A `read_fragment` or a `write_fragment`.
struct FRAGMENT_ACCESS {
  static FRAGMENT_ACCESS Of(NODE_PTR node) {
    return {node.Operand(0), node.Expr(0), node.Int(1), node.Is(OPCODE::READ_FRAGMENT) && node.Int(2) != 0};
  }

  NODE_PTR pointer;
  EXPR at;
  int64_t stride;
  bool is_right;  // The product's right operand.
};

// A `multiply_add`: each lane of `sums` gains the dot of its part of `right` with the elements at `left[at]`.
struct MMA_STEP {
  static MMA_STEP Of(NODE_PTR node) {
    // An `add_quads` names no instruction, and gets the one that every target has.
    return {node.Operand(0), node.Operand(1), node.Operand(2), node.Expr(0),
            node.Is(OPCODE::ADD_QUADS) ? "dot_u8_i8" : node.Str(1)};
  }

  NODE_PTR sums, left, right;
  EXPR at;
  std::string_view mma;
};

// Both are 0 for a plain prefetch.
struct PREFETCH_STREAMS {
  static PREFETCH_STREAMS Of(NODE_PTR node) { return {node.Int(1), node.Int(2)}; }

  int64_t streams;
  int64_t bytes;
};

// A `load_tile` or a `store_tile`: 16 rows of 16 words, which lie `stride` words apart.
struct TILE_ACCESS {
  static constexpr int64_t REGISTERS = 8;
  static TILE_ACCESS Of(NODE_PTR node) {
    return {node.Operand(0), node.Expr(0), node.Expr(1), node.Int(2), node.Is(OPCODE::LOAD_TILE) && node.Int(3) != 0};
  }

  NODE_PTR pointer;
  EXPR at, stride;
  int64_t tile;
  bool streams;  // The rows will not be needed again soon, so they need not stay in the first cache.
};

// A `multiply_tiles`, with the numbers of its three registers.
struct TILE_STEP {
  static TILE_STEP Of(NODE_PTR node) { return {node.Str(0), node.Int(1), node.Int(2), node.Int(3)}; }

  std::string_view mma;
  int64_t sums, left, right;
};

// A `multiply_block`.
struct BLOCK_STEP {
  static BLOCK_STEP Of(NODE_PTR node) { return {node.Str(0), node.Expr(1)}; }

  std::string_view encoding;
  EXPR rows;
};

// A `multiply_rows`. Its operands point at the sums, the staged rows and one column of weights.
struct ROWS_STEP {
  static ROWS_STEP Of(NODE_PTR node) { return {node.Str(0), node.Int(1), node.Int(2), node.Expr(3)}; }

  std::string_view mma;
  int64_t depth;
  int64_t stride;  // From one row's sum to the next.
  EXPR adds;       // If it is 0, the sums start afresh.
};

// A `copy_async` of `count` elements to shared memory. It writes zeros, and reads nothing, unless every guard is >= 0.
struct ASYNC_COPY {
  static ASYNC_COPY Of(NODE_PTR node) {
    return {node.Operand(0), node.Operand(1), node.Expr(0), node.Expr(1), node.Exprs(2), node.Int(3)};
  }

  NODE_PTR to, from;
  EXPR to_at, from_at;
  EXPRS guard;
  int64_t count;
};

// A `load_matrices`. Each thread of the warp gives the start of one row of 16 bytes.
struct MATRIX_LOAD {
  static MATRIX_LOAD Of(NODE_PTR node) { return {node.Operand(0), node.Expr(0), node.Int(1) != 0}; }

  NODE_PTR pointer;
  EXPR at;
  bool is_transposed;
};

// A `sort_row` or a `sort_in_block`. Each list is of the result and then of the keys. The latter has one more size: the
// pairs of words that its third operand has room for.
struct ROW_SORT {
  static ROW_SORT Of(NODE_PTR node) { return {node.Exprs(0), node.Exprs(1)}; }

  EXPRS sizes, strides;
};

// A `blas_product`.
struct BLAS_CALL {
  static BLAS_CALL Of(NODE_PTR node) { return {node.Exprs(0), node.Exprs(1), node.Exprs(2)}; }

  EXPRS sizes;                        // Batch, rows, columns and depth.
  EXPRS left_strides, right_strides;  // Batch, row and column.
};

// An `arrive`.
struct ARRIVAL {
  static ARRIVAL Of(NODE_PTR node) { return {node.Expr(0), node.Expr(1)}; }

  EXPR counter, blocks;
};

// A `record_event` or a `wait_event`.
struct STREAM_EVENT {
  static STREAM_EVENT Of(NODE_PTR node) { return {node.Int(0), node.Int(1)}; }

  int64_t stream, event;
};

}  // namespace air
