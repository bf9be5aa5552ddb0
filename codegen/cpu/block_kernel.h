#pragma once

#include "codegen/loop/block_reader.h"
#include "codegen/target/mma.h"

namespace air::codegen::cpu {

// The micro-kernels for one panel of a block format, generated from its FORMAT and from the MMA chosen for it.
// `sums` is [rows][PANEL]. Activations are filled up with zeros to whole groups.
class BLOCK_KERNEL {
 public:
  static constexpr int64_t GROUP = FORMAT::MAX_GROUP;
  // A group of rounded activations: its levels as bytes, its scale, and a word for the sum of each run of levels that
  // meets one scale of the weights.
  static int64_t Rounded_floats(const FORMAT& format) { return GROUP / 4 + 1 + GROUP / format.Scaled_steps(); }

  BLOCK_KERNEL(LOOP_BUILDER& loop, const FORMAT& format, const MMA& mma, EXPR depth)
      : _loop(loop), _format(format), _mma(mma), _groups(Ceil_div(depth, format.Group())) {}

  // For an MMA of integers. `rounded` is [groups][capacity] of rounded groups, of which `rows` are in use.
  void Round_group(NODE_PTR rounded, NODE_PTR floats) const;
  void Multiply_rounded(NODE_PTR sums, NODE_PTR panel, NODE_PTR rounded, int64_t capacity, EXPR rows) const;

  // For floats. One row decodes the weights in registers; many share a decoded copy.
  void Multiply_row(NODE_PTR sums, NODE_PTR panel, NODE_PTR floats) const;
  // `write` gets the weights of four steps, from `step` on, for a vector of columns.
  void Decode(NODE_PTR panel, const std::function<void(EXPR step, EXPR column, const SCALARS& quad)>& write) const;

 private:
  BLOCK_READER Reader(NODE_PTR panel, EXPR group) const;
  void Stream(NODE_PTR panel, EXPR group) const;
  // The positions in its block of a group's first step and first word.
  EXPR First_step(EXPR group) const { return group * _format.Group() % _format.block; }
  EXPR First_word(EXPR group) const { return _format.Level_position(First_step(group)).word; }
  // One for each run of a group's steps that share it.
  std::vector<BLOCK_READER::SCALING> Scalings(const BLOCK_READER& block, EXPR group, EXPR column) const;
  // The steps, within a group, that its first word holds. Each further word's are four later.
  std::vector<int64_t> Steps_of_word() const;
  void Multiply_group(NODE_PTR sums, const BLOCK_READER& block, EXPR group, NODE_PTR rounded, EXPR rows) const;

  LOOP_BUILDER& _loop;
  const FORMAT& _format;
  const MMA& _mma;
  EXPR _groups;
};

}  // namespace air::codegen::cpu
