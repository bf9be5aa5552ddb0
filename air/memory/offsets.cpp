#include "air/memory/offsets.h"

#include <algorithm>

namespace air::dag {

OFFSETS::OFFSETS(const FUNC_SCOPE& dag, std::vector<int64_t> dims) : _dims(std::move(dims)) {
  for (const NODE_PTR node : dag.Nodes(OPCODE::INDEX)) {
    const int64_t value = (*this)(node.Expr());
    _values[node.Id()] = value;
  }
}

int64_t OFFSETS::operator()(EXPR expr) const {
  return expr.Substitute([&](NODE_ID var) { return expr.Lift(_values[var]); }).Evaluate(_dims);
}

std::vector<int64_t> Dims_near(GLOB_SCOPE& glob, int64_t size) {
  std::vector<int64_t> dims;
  for (const DIM_DATA& dim : glob.Given_dims()) dims.push_back(std::clamp(size, dim.min, dim.max));
  return glob.With_bounds(dims);
}

}  // namespace air::dag
