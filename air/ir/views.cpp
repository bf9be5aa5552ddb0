#include "air/ir/views.h"

namespace air {

std::vector<PHASE> Phases(const FUNC_SCOPE& func) {
  std::vector<PHASE> phases;
  for (const NODE_PTR node : func.Nodes()) {
    if (node.Is(OPCODE::BEGIN_PHASE)) phases.push_back({node.Str(0), node.Expr(1), node.Id(), {}});
    if (node.Is(OPCODE::END_PHASE) && !phases.empty()) phases.back().end = node.Id();
  }
  return phases;
}

ID_MAP<NODE_ID, NODE_PTR> Storages(const FUNC_SCOPE& dag) {
  ID_MAP<NODE_ID, NODE_PTR> storages;
  for (const NODE_PTR node : dag.Nodes()) {
    const bool is_inside = (node.Is(OPCODE::VIEW) || node.Is(OPCODE::LAUNCH)) && node.Operand_count() > 0;
    const NODE_PTR storage = is_inside ? storages[node.Operand(0).Id()] : node;
    storages[node.Id()] = storage;
  }
  return storages;
}

bool Writes_in_place(NODE_PTR node) {
  if (!node.Is(OPCODE::LAUNCH)) return false;
  NODE_PTR destination = node.Operand(0);
  while (destination.Is(OPCODE::VIEW)) destination = destination.Operand(0);
  return destination.Is(OPCODE::LAUNCH) || destination.Is(OPCODE::STATE);
}

}  // namespace air
