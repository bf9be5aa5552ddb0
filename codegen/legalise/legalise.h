#pragma once

#include "air/ir/legality.h"
#include "codegen/target.h"

// The passes that make every decision that a loop-level program needs before it can be printed. Each may be run
// again.
namespace air::codegen {

inline HOST Host_of(const TARGET& target) { return target.is_cuda ? HOST::STREAMS : HOST::THREADS; }

// A GPU's registers have 32 bits, so there an index is only as wide as it must be.
FUNC_SCOPE Choose_index_widths(const FUNC_SCOPE& entry, const TARGET& target);

// Guards each launch that may have nothing to do, and marks those that one thread of a CPU runs.
FUNC_SCOPE Set_launch_conditions(const FUNC_SCOPE& entry, const TARGET& target);

// Has a CPU's threads meet wherever one could otherwise overtake another. It needs the launches' conditions. In a timed
// program they also meet before an empty launch and at the end, where the clock is read.
FUNC_SCOPE Place_barriers(const FUNC_SCOPE& entry, const TARGET& target, bool is_timed);

// Turns a GPU's waits into events. A timed program gets one stream instead, so that the time between two launches is
// one launch's.
FUNC_SCOPE Place_events(const FUNC_SCOPE& entry, const TARGET& target, bool is_timed);

// All four, in this order.
FUNC_SCOPE Legalise(const FUNC_SCOPE& entry, const TARGET& target, bool is_timed);

}  // namespace air::codegen
