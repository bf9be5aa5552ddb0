#pragma once

#include "codegen/gpu/run.h"
#include "codegen/loop/attention_parts.h"

// What the schedules for attention share.
namespace air::codegen::gpu {

// One query's softmax, while its keys go by. Several neighbouring threads may each take some of those.
struct ONLINE_SOFTMAX {
  ONLINE_SOFTMAX(const BLOCK_BUILDER& builder, const ATTENTION& parts, LOWERING row, int64_t thread_count);

  // -inf for a position outside the query's range. `key` is the position if that is a key, and otherwise any key.
  SCALAR Score(EXPR position, EXPR key, SCALAR dot) const;
  // Turns this thread's scores into weights. Returns what the earlier weighted sums must be multiplied by.
  SCALAR Weigh(SCALARS& scores) const;
  // Of all the threads' keys.
  SCALAR Total_weight() const { return gpu.Combine_in_warp(OPCODE::ADD, weight_sum.Get(), 1, threads); }

  const BLOCK_BUILDER& gpu;
  const ATTENTION& attention;
  LOWERING at;
  int64_t threads;
  EXPR from, to;
  VARIABLE maximum;
  VARIABLE weight_sum;  // Of this thread's keys.
};

// Exponentials are taken from this. A row that has seen only -inf then has weights of 0, not NaN.
SCALAR Base_of(SCALAR maximum);

// The attention's value, from a weighted sum of values and the sum of the weights.
SCALAR Weighted_mean(const BLOCK_BUILDER& gpu, const ATTENTION& attention, LOWERING& row, SCALAR sum,
                     SCALAR weight_sum);

// Has the warps take turns at `count` queries. `write` gets a query's number, a step of depth, and the values from
// there on.
void For_each_query(BLOCK_BUILDER& gpu, const ATTENTION& attention, int64_t count,
                    const std::function<LOWERING(EXPR row)>& row,
                    const std::function<void(EXPR row, EXPR step, const SCALARS& values)>& write);

}  // namespace air::codegen::gpu
