#pragma once

#include "air/ir/scope.h"

// The typed views that only airc itself uses. air/ir/views.h has the public ones.
namespace air {

// A dot.
struct DOT_PRODUCT {
  static DOT_PRODUCT Of(NODE_PTR node) { return {node.Int(0)}; }

  // Its operands may be rounded to this many significant bits, and so may those of an `attend` of it. 0 allows nothing.
  // Of a dot of integers, it says that the right operand's magnitude is at most 2^(bits - 1).
  int64_t bits;
};

// The sum over `axis` of softmax(score) * value.
struct ATTEND {
  static ATTEND Of(NODE_PTR node) {
    return {node.Operand(0), node.Operand(1), node.Operand(2), node.Int(0) != 0, node.Exprs(1)};
  }

  NODE_PTR score, value, axis;
  bool zeroes_nan;  // Weights that are NaN count as 0.
  EXPRS range;      // Empty for the whole axis, or [from, to). A third is a run: see doc/ir.md.
};

struct ENCODE {
  // What the operands are.
  enum class SOURCE : uint8_t {
    FLOATS,  // Matrices, which may be encoded themselves.
    LEVELS,  // One quantised matrix's packed levels, its scales and any zero points.
    GGML,    // Matrices of bytes, with a row of ggml's blocks for each column.
  };

  static ENCODE Of(NODE_PTR node) {
    const SOURCE source = node.Operand(0).Dtype() != DTYPE::U8                          ? SOURCE::FLOATS
                          : node.Operand(node.Operand_count() - 1).Dtype() == DTYPE::U8 ? SOURCE::GGML
                                                                                        : SOURCE::LEVELS;
    return {source, node.Int(0) != 0, node.Ints(1)};
  }

  SOURCE source;
  bool is_transposed;              // The matrices are [depth, columns].
  std::span<const int64_t> first;  // The column and the step at which its part of them starts, or empty.
};

// A begin_phase.
struct PHASE_START {
  static PHASE_START Of(NODE_PTR node) { return {node.Str(0), node.Expr(1), node.Ints(2)}; }
  // The one whose weights file and cache the phase's offsets are in.
  int64_t First_shard() const { return shards.empty() ? 0 : shards[0]; }

  std::string_view name;
  EXPR size;
  std::span<const int64_t> shards;
};

// A measure, a repeat or an end_repeat.
struct CONTROL {
  static CONTROL Of(NODE_PTR node) { return {node.Expr(0), node.Is(OPCODE::REPEAT) ? node.Expr(1) : EXPR()}; }

  EXPR dim;     // The dimension that it gives a value.
  EXPR rounds;  // Of a repeat, at most.
};

// A weight or a buffer.
struct ALLOCATION {
  static ALLOCATION Of(NODE_PTR node) { return {node.Is(OPCODE::WEIGHT) ? node.Glob().Int(node.Int()) : node.Expr()}; }

  EXPR offset;  // In bytes, among the weights or in the workspace.
};

}  // namespace air
