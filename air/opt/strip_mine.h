#pragma once

#include "air/ir/scope.h"

namespace air::opt {

// Nodes that follow each other but for constants, of which only the last is used elsewhere. All are maps, reductions,
// contractions or attentions, in a function without phases.
struct CHAIN {
  NODES nodes;
  size_t axis;   // Of the last one's result, with a constant size. The others' strips follow by bounds inference.
  int64_t rows;  // Of a strip along that axis, fewer than it has.
};

// Runs the chain in a repeat, a strip in each round, so that only its last tensor ever exists whole.
FUNC_SCOPE Run_in_strips(const FUNC_SCOPE& func, const CHAIN& chain);

// Does that to the chain that most lowers the peak of live memory, if there is one. It can be run again.
FUNC_SCOPE Strip_mine(const FUNC_SCOPE& func);

}  // namespace air::opt
