#include "air/opt/passes.h"
#include "air/tensor/backward.h"
#include "air/tensor/builder.h"

namespace air::opt {

FUNC_SCOPE Keep_for_backward(const FUNC_SCOPE& func) {
  FUNC_SCOPE kept = Rewrite(func, [](const MATCH&, BUILDER&) { return std::optional<NODE_PTR>(); });
  const auto is_constant = Constant_nodes(kept);
  ID_MAP<NODE_ID, bool> is_kept;
  for (const NODE_PTR keep : kept.Nodes(OPCODE::KEEP)) is_kept[keep.Operand(0).Id()] = true;
  BUILDER build(kept);
  for (const NODE_PTR node : kept.Nodes()) {
    for (const NODE_PTR value : Backward_reads(node)) {
      // Weights are never written.
      if (is_constant[value.Id()] || std::exchange(is_kept[value.Id()], true)) continue;
      build.Bind(value.Origin());
      build.Make(OPCODE::KEEP, func.Glob().None_type(), {value}, build.Fields().Str(value.Tensor_name()));
    }
  }
  return kept;
}

}  // namespace air::opt
