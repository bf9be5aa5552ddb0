#pragma once

#include "codegen/loop/lowering.h"

namespace air::codegen::gpu {

constexpr int64_t WARP = 32;
// The most that a thread reads or writes at once. All tensors start at multiples of it.
constexpr int64_t ACCESS_BYTES = 16;

// What a size is taken to be where a choice depends on it. A dimension that has a close bound is taken at that, and any
// other as `usual`.
int64_t Likely(EXPR size, int64_t usual = 32);
// Every tile starts with the threads of a block. The rest records the family's plan.
SCHEDULE Grid(EXPR blocks, std::vector<int64_t> tile);
inline int64_t Block_threads(const SCHEDULE& schedule) { return schedule.tile.front(); }

// Neighbouring threads that work on one thing: a whole number of warps.
struct TEAM {
  EXPR number;  // Among the block's teams.
  EXPR member;
  int64_t size;
};

// What a kernel on a GPU has beside loops. It describes one thread of one block.
class BLOCK_BUILDER {
 public:
  BLOCK_BUILDER(LOOP_BUILDER& builder, const BODY& kernel, const SCHEDULE& schedule);

  EXPR Int(int64_t value) const { return thread.Lift(value); }
  SCALAR Real(double value) const { return Literal(loop, DTYPE::F32, value); }
  // An expression as a variable of its own, which keeps its range.
  EXPR Let(EXPR value) const;
  // The position of a task, or of the block, in a row-major grid.
  EXPRS Position(EXPR task, const EXPRS& grid) const;
  EXPRS Block_position(const EXPRS& grid) const { return Position(block, grid); }
  TEAM Team(int64_t size) const { return {Let(thread / size), Let(thread % size), size}; }
  // Runs `work` if each index is below its end.
  void If_below(const EXPRS& index, const EXPRS& ends, const std::function<void()>& work) const;
  // Gives each thread of the grid one of `count` tasks.
  void For_each_thread(EXPR count, const LOOP_BUILDER::BLOCK& work) const;
  // A loop over [0, count) that the members share, with a stride of the team's size.
  void Distribute(const TEAM& team, EXPR count, const LOOP_BUILDER::BLOCK& work) const;

  NODE_PTR Shared(DTYPE dtype, int64_t count);
  int64_t Shared_bytes() const { return _shared_bytes; }
  // Later shared arrays reuse the memory of those from this byte on.
  void Reuse_shared(int64_t from) { _shared_bytes = from; }
  // Every thread of the block, or of the warp, must get to these.
  void Barrier() const { loop.Barrier(); }
  void Warp_barrier() const { loop.Make(OPCODE::BARRIER, loop.Glob().None_type(), {}, loop.Fields().Int(1)); }
  // True in the last of `blocks` blocks to get here for this counter, which then sees what the others wrote.
  SCALAR Arrive(EXPR counter, EXPR blocks) const;

  // `width` elements in one access. `at` must be a multiple of that.
  SCALARS Read(NODE_PTR pointer, EXPR at, int64_t width, const EXPRS& guard = {}) const;
  void Write(NODE_PTR pointer, EXPR at, const SCALARS& values) const;
  SCALAR Pack(const SCALARS& values) const;
  SCALARS Unpack(SCALAR packed) const;
  SCALAR Zeros(DTYPE dtype, int64_t count) const {
    return Pack(SCALARS(static_cast<size_t>(count), Literal(loop, dtype, 0.0)));
  }

  // Combines the values of the threads that are a multiple of `step` apart, within each `span` of a warp. Each gets the
  // total.
  SCALAR Combine_in_warp(OPCODE combiner, SCALAR value, int64_t step = 1, int64_t span = WARP) const;
  // The same for a team. All the block's threads must get to this and to Scan, unless a team is one warp.
  SCALAR Combine(const TEAM& team, OPCODE combiner, SCALAR value);
  struct PREFIX {
    SCALAR own;  // Of the members up to this one.
    SCALAR total;
  };
  PREFIX Scan(const TEAM& team, OPCODE combiner, SCALAR value);
  // Has each team compute the reductions that `root` needs and `at` already decides, and gives them to `at`. All the
  // block's threads must get here, unless a team is one warp.
  void Reduce_together(const TEAM& team, LOWERING& at, NODE_PTR root);

  LOOP_BUILDER& loop;
  const BODY& body;
  int64_t threads;
  EXPR thread;
  EXPR block;

 private:
  SCALAR Shuffle(SCALAR value, int64_t mask) const;
  // What each warp of the team has.
  SCALARS Of_each_warp(const TEAM& team, SCALAR value);

  int64_t _shared_bytes = 0;
};

// Accumulators that stay in registers.
class REGISTERS {
 public:
  REGISTERS(const BLOCK_BUILDER& gpu, int64_t rows, int64_t columns) : REGISTERS(gpu.Real(0), rows, columns) {}
  REGISTERS(SCALAR initial, int64_t rows, int64_t columns);

  const VARIABLE& At(int64_t row, int64_t column) const { return _sums[static_cast<size_t>(row * _columns + column)]; }
  SCALARS Part(int64_t row, int64_t first, int64_t count) const;
  void Add(int64_t row, const SCALARS& terms) const;
  void Add_outer_product(const SCALARS& left, const SCALARS& right) const;
  const std::vector<VARIABLE>& Variables() const { return _sums; }

 private:
  int64_t _columns;
  std::vector<VARIABLE> _sums;
};

}  // namespace air::codegen::gpu
