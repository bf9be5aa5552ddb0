#pragma once

#include "air/ir/views.h"
#include "air/memory/footprint.h"

namespace air::dag {

// Counts include the submodules.
struct MODULE_SUMMARY {
  std::string path;
  size_t depth;
  size_t operations;
  EXPR flops;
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
SUMMARY Summarise(const FUNC_SCOPE& dag, const ID_MAP<SOURCE_ID, EXPR>& flops);

}  // namespace air::dag
