#include "air/dag/summary.h"

#include <algorithm>
#include <set>

#include "air/dag/dag.h"
#include "air/dag/offsets.h"
#include "air/tag/modules.h"
#include "air/tensor/decoder_info.h"

namespace air::dag {

std::vector<int64_t> Largest_dims(const FUNC_SCOPE& dag, std::vector<int64_t> otherwise) {
  const auto decoder = DECODER_INFO::Of(dag.Glob());
  if (!decoder) return otherwise;
  return std::max<std::vector<int64_t>>(
      {decoder->chunk, decoder->chunk, 0}, {0, 0, decoder->max_batch},
      [&](const auto& a, const auto& b) { return Workspace_bytes(dag, a, 0) < Workspace_bytes(dag, b, 0); });
}

SUMMARY Summarise(const FUNC_SCOPE& dag, const ID_MAP<SOURCE_ID, EXPR>& flops) {
  const tag::MODULE_TREE tree(dag.Glob().Sources());
  std::vector<MODULE_SUMMARY> modules;
  for (const tag::MODULE& module : tree.Modules()) {
    EXPR sum = dag.Glob().Int(0);
    for (const SOURCE_ID id : module.operations) sum = sum + flops[id];
    modules.push_back({module.path, module.depth, module.operations.size(), sum});
  }
  const NODES launches = dag.Nodes(OPCODE::LAUNCH);
  std::set<FUNC_ID> kernels;
  for (const NODE_PTR launch : launches) kernels.insert(launch.Func().Id());
  int64_t parameters = 0;
  for (const NODE_PTR constant : dag.Nodes(OPCODE::CONSTANT)) {
    if (Is_float(constant.Dtype())) parameters += constant.Type().Elements().Evaluate({});
  }
  const std::vector<int64_t> dims = Largest_dims(dag, Dims_near(dag.Glob(), TYPICAL_SIZE));
  const int64_t planned = Workspace_bytes(dag, dims, 0);
  return {
      modules,          parameters, launches.size(), kernels.size(),        Weight_bytes(dag),
      State_bytes(dag), dims,       planned,         Live_bytes(dag, dims), Workspace_bytes(dag, dims, 1) - planned};
}

}  // namespace air::dag
