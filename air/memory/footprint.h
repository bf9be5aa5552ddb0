#pragma once

#include "air/ir/scope.h"

// The sizes and offsets of a planned dag, and the RAM that it takes.
namespace air::dag {

struct FOOTPRINT {
  int64_t Ram() const { return buffers + scratch + tensors + cache; }

  // The sizes that these are for: each dimension's upper bound, or TYPICAL_SIZE if it has none.
  std::vector<int64_t> dims;
  int64_t buffers;  // The workspace is these and each thread's scratch.
  int64_t scratch;
  int64_t tensors;  // Inputs and outputs; of a decoder, those of a decode step.
  int64_t cache;    // Of the largest shard.
};

FOOTPRINT Footprint(const FUNC_SCOPE& dag);

// Fails if a dimension has no bound, so that no amount of RAM is sure to be enough.
void Check_bounded(GLOB_SCOPE& glob);
// Fails if a run on one thread could need more, and names the modules at the peak.
void Check_ram(const FUNC_SCOPE& dag, int64_t limit);

// The sizes that a decoder's workspace is for: its largest prefill or its largest decode step. `otherwise` for any
// other dag.
std::vector<int64_t> Largest_dims(const FUNC_SCOPE& dag, std::vector<int64_t> otherwise);

// Evaluates the offsets and sizes of a planned dag, which may name its `index` nodes, for one size of each dimension.
class OFFSETS {
 public:
  OFFSETS(const FUNC_SCOPE& dag, std::vector<int64_t> dims);
  int64_t operator()(EXPR expr) const;

 private:
  std::vector<int64_t> _dims;
  ID_MAP<NODE_ID, int64_t> _values;
};

// Each dimension as near to `size` as its range allows.
std::vector<int64_t> Dims_near(GLOB_SCOPE& glob, int64_t size);

// The size for which a plan with symbolic dimensions is made as tight as it can be.
constexpr int64_t TYPICAL_SIZE = 64;
// Dimensions near that, or near the least of its doublings that the program accepts, as a speech model needs.
std::vector<int64_t> Typical_dims(GLOB_SCOPE& glob);
// Whether they meet the requirements that are checked on entry.
bool Accepts(GLOB_SCOPE& glob, std::span<const int64_t> dims);

}  // namespace air::dag
