#pragma once

#include "codegen/loop/loop_builder.h"

namespace air::codegen {

// How many terms one f32 accumulator may add in a row. With equal terms, each adds about 1e-8 to the relative error.
struct CHAIN_LIMITS {
  int64_t unblocked;  // A loop that adds no more is left as it is.
  int64_t block;
};
constexpr CHAIN_LIMITS REDUCTION_CHAINS = {128, 128};
// A product has a tile of accumulators, so ending a block costs more.
constexpr CHAIN_LIMITS PRODUCT_CHAINS = {1024, 512};

// Builds the loops of a reduction, so that its rounding error does not grow with its length:
//
//   for each block:
//     sum = 0
//     for each step of the block: sum += ...
//     total += sum                              with Kahan's compensation, if there may be many blocks
//   sum = total
//
// Blocks start at fixed positions, so the result depends on nothing but the terms. Such loops can be nested.
class SUMMATION {
 public:
  // Only sums of f32 need blocks. Any other reduction gets plain loops.
  SUMMATION(LOOP_BUILDER& loop, OPCODE fold, std::vector<VARIABLE> accumulators,
            CHAIN_LIMITS limits = REDUCTION_CHAINS);

  // The loops of LOOP_BUILDER. `terms` is the most that a step adds to one accumulator.
  void Range(EXPR from, EXPR to, EXPR bound, int64_t terms, const LOOP_BUILDER::BLOCK& step) const;
  void Serial(EXPR count, int64_t terms, const LOOP_BUILDER::BLOCK& step) const {
    Range(count.Lift(0), count, count, terms, step);
  }
  // from, from + stride, ... below `count`, where from < stride.
  void Strided(EXPR from, EXPR count, int64_t stride, int64_t terms, const LOOP_BUILDER::BLOCK& step) const;

 private:
  // How many steps make a block. Nothing if that many steps need no blocks.
  std::optional<int64_t> Block_steps(int64_t most_steps, int64_t terms) const;
  void For_each_block(EXPR from, EXPR to, EXPR bound, const LOOP_BUILDER::BLOCK& block) const;

  LOOP_BUILDER* _loop;
  std::vector<VARIABLE> _sums;
  CHAIN_LIMITS _limits;
};

}  // namespace air::codegen
