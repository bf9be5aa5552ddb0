#pragma once

#include "air/ir/views.h"
#include "air/memory/footprint.h"

namespace air::dag {

// The arithmetic of each source operation. Fusion blurs this, so it is taken from the function as it was imported;
// a node with several origins counts for the first. Work on constants is done at compile time, and counts as none.
ID_MAP<SOURCE_ID, EXPR> Operation_flops(const FUNC_SCOPE& func);
// The part of that which differentiation has added.
ID_MAP<SOURCE_ID, EXPR> Backward_flops(const FUNC_SCOPE& func);

// The next two are of a launch whose kernel is a body. Where data picks among experts, and the shard has only some of
// them, they count that share of the work.
int64_t Launch_flops(NODE_PTR launch, std::span<const int64_t> dims);
// Its result, and as much of each input as it reads, each element once.
int64_t Launch_bytes(NODE_PTR launch, std::span<const int64_t> dims);

// Counts include the submodules.
struct MODULE_SUMMARY {
  std::string path;
  size_t depth;
  size_t operations;
  EXPR flops;
  EXPR backward_flops;  // Part of those.
};

struct SUMMARY {
  std::vector<MODULE_SUMMARY> modules;  // The root first, and each before its submodules.
  int64_t parameters;                   // Elements of the float and 8-bit constants behind the weights.
  size_t launches;
  size_t kernels;
  int64_t weight_bytes;
  FOOTPRINT memory;
  int64_t live_bytes;  // The least that any plan of the buffers could take.
};

// Of a planned dag, and of what Operation_flops said before it was lowered.
SUMMARY Summarise(const FUNC_SCOPE& dag, const ID_MAP<SOURCE_ID, EXPR>& flops,
                  const ID_MAP<SOURCE_ID, EXPR>& backward = {});

}  // namespace air::dag
