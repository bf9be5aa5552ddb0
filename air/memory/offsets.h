#pragma once

#include "air/ir/scope.h"

namespace air::dag {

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

}  // namespace air::dag
