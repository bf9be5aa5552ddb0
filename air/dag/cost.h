#pragma once

#include "air/ir/views.h"

namespace air::dag {

// The arithmetic of each source operation. Fusion blurs this, so it is taken from the function as it was imported;
// a node with several origins counts for the first. Work on constants is done at compile time, and counts as none.
ID_MAP<SOURCE_ID, EXPR> Operation_flops(const FUNC_SCOPE& func);

// The next two are of a launch whose kernel is a body. Where data picks among experts, and the shard has only some of
// them, they count that share of the work.
int64_t Launch_flops(NODE_PTR launch, std::span<const int64_t> dims);
// Its result, and as much of each input as it reads, each element once.
int64_t Launch_bytes(NODE_PTR launch, std::span<const int64_t> dims);

}  // namespace air::dag
