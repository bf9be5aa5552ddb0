#pragma once

#include "air/ir/scope.h"
#include "codegen/target.h"

// The passes that make the kernels of a loop-level program fewer, or quicker to build and to run. None is needed.
namespace air::codegen {

// Makes one kernel of those that differ only in constant offsets of their accesses. The launches pass the offsets.
FUNC_SCOPE Share_kernels(const FUNC_SCOPE& entry);

// Splits a loop that has guarded reads into an interior without those guards, and edges with them. It leaves a GPU's
// kernels alone: the threads of a warp would take both paths.
FUNC_SCOPE Split_loops(const FUNC_SCOPE& entry, const TARGET& target);

// Computes index arithmetic once, outside the loops that do not change it.
FUNC_SCOPE Hoist_indices(const FUNC_SCOPE& entry, const TARGET& target);

}  // namespace air::codegen
