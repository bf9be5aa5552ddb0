#include "codegen/emit/signature.h"

#include <algorithm>
#include <set>

#include "air/ir/loop_views.h"

namespace air::codegen {

SIGNATURE::SIGNATURE(const FUNC_SCOPE& kernel, const DIALECT& dialect)
    : takes_scratch(!kernel.Nodes(OPCODE::SCRATCH).empty()),
      takes_failed(!kernel.Nodes(OPCODE::CHECK).empty()),
      takes_counters(!kernel.Nodes(OPCODE::ARRIVE).empty()),
      takes_thread(dialect.coordinate.empty() && !kernel.Nodes(OPCODE::THREAD).empty()),
      takes_barrier(takes_thread && !kernel.Nodes(OPCODE::BARRIER).empty()),
      takes_blas(!kernel.Nodes(OPCODE::BLAS_PRODUCT).empty()) {
  const auto is_live = kernel.Live_nodes();
  for (const NODE_PTR capture : kernel.Nodes(OPCODE::CAPTURE))
    takes_pointer.push_back(takes_pointer.empty() || is_live[capture.Id()]);
  std::set<DIM_ID> used;
  for (const NODE_PTR node : kernel.Nodes()) {
    for (const EXPR expr : node.Is(OPCODE::CHECK) ? node.Shape() : node.All_exprs())
      used.insert(expr.Dims().begin(), expr.Dims().end());
    if (node.Is(OPCODE::THREAD) && node.Type().Bound()) block_threads = node.Type().Bound().Range().max;
    if (node.Is(OPCODE::SHARED))
      shared_bytes = std::max(shared_bytes, node.As<SHARED_ARRAY>().offset + node.As<SHARED_ARRAY>().bytes);
  }
  dims.assign(used.begin(), used.end());
}

}  // namespace air::codegen
