// What each shard holds.
#include <algorithm>
#include <set>

#include "air/base/lists.h"
#include "air/dag/dag.h"
#include "air/ir/field_views.h"
#include "air/ir/views.h"

namespace air::dag {

NODES Nodes_of_shard(const FUNC_SCOPE& func, OPCODE opcode, int64_t shard) {
  const std::vector<PHASE> phases = Phases(func);
  if (phases.empty()) return func.Nodes(opcode);
  NODES nodes;
  for (const PHASE& phase : phases) {
    for (size_t id = phase.begin.Value(); phase.Runs_on(shard) && id < phase.end.Value(); ++id) {
      if (func.Node(NODE_ID(id)).Is(opcode)) nodes.push_back(func.Node(NODE_ID(id)));
    }
  }
  return nodes;
}

NODES Weights_of_shard(const FUNC_SCOPE& dag, int64_t shard) {
  std::set<std::pair<int64_t, NODE_ID>> read;
  for (const NODE_PTR launch : Nodes_of_shard(dag, OPCODE::LAUNCH, shard)) {
    for (NODE_PTR input : launch.Operands()) {
      while (input.Is(OPCODE::VIEW)) input = input.Operand(0);
      if (input.Is(OPCODE::WEIGHT)) read.emplace(input.As<ALLOCATION>().offset.Evaluate({}), input.Id());
    }
  }
  return Mapped(read, [&](const auto& entry) { return dag.Node(entry.second); });
}

int64_t State_bytes(const FUNC_SCOPE& func, int64_t shard) {
  int64_t end = 0;
  for (const NODE_PTR state : Nodes_of_shard(func, OPCODE::STATE, shard))
    end = std::max(end, Round_up(state.Type().Bytes() + state.As<STATE>().offset, ALIGNMENT).Evaluate({}));
  return end;
}

int64_t Weight_bytes(const FUNC_SCOPE& dag, int64_t shard) {
  int64_t end = 0;
  for (const NODE_PTR weight : Weights_of_shard(dag, shard))
    end = std::max(end, (Round_up(weight.Type().Bytes(), ALIGNMENT) + weight.As<ALLOCATION>().offset).Evaluate({}));
  return end;
}

}  // namespace air::dag
