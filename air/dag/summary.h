#pragma once

#include "air/ir/views.h"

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
  int64_t parameters;                   // Elements of the float constants that the weights are made from.
  size_t launches;
  size_t kernels;
  int64_t weight_bytes;
  int64_t cache_bytes;
  // The buffers' bytes as planned, and the least that any plan could take. Symbolic dimensions have these sizes.
  std::vector<int64_t> dims;
  int64_t planned_bytes;
  int64_t live_bytes;
  int64_t scratch_bytes;  // For each thread.
};

// The sizes that a decoder's workspace is for: its largest prefill or its largest decode step. `otherwise` for any
// other planned dag.
std::vector<int64_t> Largest_dims(const FUNC_SCOPE& dag, std::vector<int64_t> otherwise);

// Of a planned dag, and of what Operation_flops said before it was lowered.
SUMMARY Summarise(const FUNC_SCOPE& dag, const ID_MAP<SOURCE_ID, EXPR>& flops);

}  // namespace air::dag
