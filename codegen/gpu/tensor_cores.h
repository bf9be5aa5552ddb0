#pragma once

#include "codegen/gpu/tile_loader.h"

// A warp multiplies fragments: 16 lines of each operand, with 32 bytes of depth. codegen/prelude/cuda/tensor_cores.cuh
// says which thread holds what.
namespace air::codegen::gpu {

constexpr int64_t FRAGMENT = 16;
// A thread's share of a fragment of sums.
constexpr int64_t FRAGMENT_SUMS = 8;

// How a product runs on tensor cores. An operand with several parts is an f32 as a sum: its rounded value, and the
// rounded value of what each part before has lost.
struct TENSOR_FORM {
  // For floats that are the widenings of these types, if of any, and may be rounded to `bits` unless that is 0.
  static std::optional<TENSOR_FORM> Of_floats(const TARGET& target, std::optional<DTYPE> left,
                                              std::optional<DTYPE> right, int64_t bits);

  // Takes each part of each side.
  void Multiply_add(const VARIABLE& sums, const SCALARS& left, const SCALARS& right) const;

  const MMA* mma;
  int64_t left_parts = 1, right_parts = 1;
};

// For each part, the values as one vector of the narrower type.
SCALARS Parts_of(const BLOCK_BUILDER& gpu, const SCALARS& values, DTYPE dtype, int64_t parts);

// The parts of the fragment that starts at this line and step.
SCALARS Read_fragment(const BLOCK_BUILDER& gpu, const TENSOR_FORM& form, const SHARED_TILE& tile, bool is_right,
                      EXPR line, EXPR step);

// Where sum number `i` of this thread lies in its fragment. An even one has the next beside it.
inline int64_t Half_of_sum(int64_t i) { return i / 2 % 2; }
EXPR Row_in_half(const BLOCK_BUILDER& gpu, int64_t half);
EXPR Column_of_sum(const BLOCK_BUILDER& gpu, int64_t i);
// Into a row-major array.
void Write_sums(const BLOCK_BUILDER& gpu, NODE_PTR memory, EXPR at, int64_t pitch, const SCALARS& sums);

}  // namespace air::codegen::gpu
