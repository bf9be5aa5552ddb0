#pragma once

#include "air/tensor/scalar.h"
#include "codegen/target/mma.h"

namespace air::codegen {

// Whether a CPU has vectors of this type.
inline bool Has_lanes(DTYPE dtype) { return Size_of(dtype) <= 4 && dtype != DTYPE::U32 && dtype != DTYPE::BOOL; }

// The type of 32 bits that holds such a type's values.
inline DTYPE Word_of(DTYPE dtype) { return Is_float(dtype) ? DTYPE::F32 : DTYPE::I32; }

// A line of the cache.
constexpr int64_t LINE_BYTES = 64;

// A mutable scalar or vector.
class VARIABLE {
 public:
  explicit VARIABLE(SCALAR initial);
  TYPE_PTR Type() const { return _node.Type(); }
  SCALAR Get() const;
  void Set(SCALAR value) const;

 private:
  BUILDER* _build;
  NODE_PTR _node;
};

// Builds a loop function. Its pointers are the destination and then the inputs.
//
// Vectors are written as scalar code in which an index holds Lane(): reading at `i * 8 + Lane()` gives a vector. In
// the tail of a loop the lane has a smaller range, and whatever is read or written at such an index is masked.
class LOOP_BUILDER : public BUILDER {
 public:
  using BLOCK = std::function<void(EXPR index)>;
  static constexpr NODE_ID LANE{UINT32_MAX - 1};

  // An input that `is_in_place` is read through the destination's pointer, so that no two pointers in use alias.
  LOOP_BUILDER(FUNC_SCOPE& func, const LAUNCH& launch, const std::vector<bool>& is_in_place, const TARGET& target,
               int lanes);

  const TARGET& Target() const { return *_target; }
  int Lanes() const { return _lanes; }
  // Zero if there are no vectors.
  EXPR Lane() const { return _lane; }
  // The lane of a vector that has only its first `count`.
  EXPR First_lanes(int64_t count) const;
  NODE_PTR Destination() const { return _pointers[0]; }
  TYPE_PTR Destination_type() const { return _destination_type; }
  NODE_PTR Input(size_t position) const { return _pointers[position + 1]; }
  // Floats that are a CPU thread's own, or a GPU's whole grid's.
  NODE_PTR Scratch() const { return _scratch; }

  void Serial(EXPR count, const BLOCK& block) { Range(count.Lift(0), count, count, block); }
  // [from, to), which lies within [0, bound).
  void Range(EXPR from, EXPR to, EXPR bound, const BLOCK& block);
  void For(EXPR from, EXPR to, EXPR step, EXPR bound, const BLOCK& block);
  // Each of a CPU's threads takes a run of neighbours, as suits its cache.
  void Parallel(EXPR count, const BLOCK& block);
  // How many share the kernel.
  EXPR Threads() const { return _is_shared ? _threads : Glob().Int(1); }
  EXPR Thread() const { return _is_shared ? _thread : Glob().Int(0); }
  // All of a CPU's threads must get to it. In a kernel that has one, Scratch() is the first thread's, and the others'
  // follow it.
  void Barrier() { Make(OPCODE::BARRIER, Glob().None_type(), {}, Fields().Int(0)); }
  // The tasks [from, to) that are this thread's, where a CPU shares them.
  std::pair<EXPR, EXPR> Share(EXPR count);
  // Parallel, for tasks whose cost grows along the loop: neighbours go to different threads.
  void Interleaved(EXPR count, const BLOCK& block);
  // Whole vectors, and then a masked one. `from` is a multiple of Lanes(), and `to` is too unless it is `bound`.
  void Vectorised(EXPR from, EXPR to, EXPR bound, const BLOCK& block);
  void Vectorised(EXPR count, const BLOCK& block) { Vectorised(count.Lift(0), count, count, block); }
  // What whole vectors leave of [0, bound), if `to` is past those.
  void Tail(EXPR to, EXPR bound, const BLOCK& block);
  // The f32 or i32 value in the lanes that the index has, and a number in those that are masked off.
  SCALAR Masked(EXPR at, SCALAR value, NUMBER otherwise);
  void If(SCALAR condition, const std::function<void()>& block);
  void If(const CONDITION& condition, const std::function<void()>& block) { If(Within_guard(*this, condition), block); }

  // Computes an index in [0, bound) once. The bound may be unset.
  EXPR Let(EXPR value, EXPR bound = {});
  // The same even for a plain index, where the place in the kernel gives it a tighter bound.
  EXPR Bounded(EXPR value, EXPR bound);
  // An integer that the kernel has computed or read, as an index in [0, bound).
  EXPR Checked(SCALAR value, EXPR bound);
  NODE_PTR Advance(NODE_PTR pointer, EXPR by);
  // The same, as a pointer to another type.
  NODE_PTR Advance_as(DTYPE dtype, NODE_PTR pointer, EXPR by);
  // A vector if `at` holds the lane, which must then be its unit step. The guard must not hold the lane.
  SCALAR Read(NODE_PTR pointer, EXPR at, const EXPRS& guard = {});
  void Write(NODE_PTR pointer, EXPR at, SCALAR value);
  void Prefetch(NODE_PTR pointer, EXPR at);
  // For `count` elements of weights that are read once and in order: prefetches as many, if the target gains from it.
  void Stream(NODE_PTR pointer, EXPR at, int64_t count);
  // Each lane that `at` has on its own.
  void Scatter(NODE_PTR pointer, EXPR at, const std::function<SCALAR(int lane)>& value);
  SCALAR Extract(SCALAR vector, int lane);
  SCALAR Pack(const std::function<SCALAR(int lane)>& value);
  // The listed lanes, where those of `b` are numbered after those of `a`.
  SCALAR Permute(SCALAR a, SCALAR b, const std::vector<int64_t>& lanes);
  // A vector of bools, which has all bits of a lane set or none, from a bool or from numbers that are true unless 0.
  SCALAR As_mask(SCALAR value);
  // Whether a guard holds in each lane. Its parts must have constant steps from lane to lane.
  SCALAR Lanes_within(const EXPRS& guard);
  // Groups of `unit` lanes from one half of each vector, in turn.
  SCALAR Zip(SCALAR a, SCALAR b, int64_t half, int64_t unit);
  // Each lane of two f32 vectors as two bf16 in one word.
  SCALAR Pair(SCALAR even, SCALAR odd);
  // Adds to each lane the dot of the elements in memory at `at` with those in that lane of `right`.
  SCALAR Multiply_add(const MMA& mma, SCALAR sums, NODE_PTR left, EXPR at, SCALAR right);
  // The hand-written micro-kernels, as codegen/prelude/isa/blocks.h describes them.
  void Round_block(NODE_PTR rounded, NODE_PTR floats);
  void Multiply_block(const FORMAT& format, NODE_PTR sums, NODE_PTR block, NODE_PTR rounded, EXPR rows);
  // For each of the instruction's rows, which lie `depth` apart: its dot with the column, into sums `stride` apart.
  void Multiply_rows(const MMA& mma, const NODES& sums_rows_column, int64_t depth, int64_t stride, EXPR adds);

  // A lane that is masked off stands for the first.
  static EXPR At_lane(EXPR expr, int lane);

 private:
  SCALAR Lane_numbers();
  // The `active` field of an access at this index.
  EXPRS Mask(EXPR at) const;

  const TARGET* _target;
  int _lanes;
  bool _is_shared;  // Among threads.
  EXPR _lane;
  int _scalarised = 0;  // How many vectors were made or stored lane by lane.
  TYPE_PTR _destination_type;
  NODES _pointers;
  NODE_PTR _scratch;
  EXPR _thread;
  EXPR _threads;
};

// Folds scalars and vectors alike into one scalar. Several `ways` shorten the chain of dependent operations.
class ACCUMULATOR {
 public:
  ACCUMULATOR(LOOP_BUILDER& loop, OPCODE fold, int ways = 1, DTYPE dtype = DTYPE::F32);
  void Add(SCALAR value, int way = 0) const;
  SCALAR Total() const;
  const std::vector<VARIABLE>& Vectors() const { return _vectors; }
  // The vectors and the scalar.
  std::vector<VARIABLE> Variables() const;

 private:
  LOOP_BUILDER* _loop;
  OPCODE _combiner;
  VARIABLE _scalar;
  std::vector<VARIABLE> _vectors;
};

}  // namespace air::codegen
