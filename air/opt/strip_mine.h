#pragma once

#include <map>

#include "air/tensor/region.h"

namespace air::opt {

// Nodes that follow each other but for constants, of which only the last is used elsewhere. All are maps, reductions,
// contractions or attentions, in a function without phases.
struct CHAIN {
  NODES nodes;
  // Of the last one's result. The others' strips follow by bounds inference. If its size is symbolic, the last strip is
  // cut short, and the buffers are small only where the nodes read each other without a halo.
  size_t axis;
  int64_t rows;  // Of a strip along that axis, fewer than it has if that is known.
};

// Whether a node can be part of a chain.
bool Can_run_in_strips(NODE_PTR node);
// What each node computes for strip number `strip`.
using STRIP_REGIONS = std::map<NODE_ID, REGION>;
STRIP_REGIONS Strip_regions(const CHAIN& chain, EXPR strip);

// Runs each chain in a repeat, a strip in each round, so that only its last tensor ever exists whole.
FUNC_SCOPE Run_in_strips(const FUNC_SCOPE& func, std::span<const CHAIN> chains);

// Does that to the chain that most lowers the peak of live memory, if there is one. It can be run again. If
// `keeps_lines`, a chain of fixed sizes without products of floats gets line buffers instead.
FUNC_SCOPE Strip_mine(const FUNC_SCOPE& func, bool keeps_lines = false);

// What a run does, with every round of its repeats counted and each dimension at its bound.
struct RUN_COST {
  static RUN_COST Of(const FUNC_SCOPE& func);

  double arithmetic = 0;
  int64_t launches = 0;
};

}  // namespace air::opt
