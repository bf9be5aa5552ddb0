#include "air/dag/steps.h"

#include <algorithm>
#include <unordered_set>

#include "air/dag/cost.h"
#include "air/dag/dag.h"
#include "air/ir/launch_kind.h"

namespace air::dag {
namespace {

// Unless SP cuts them, a decoder's symbolic sizes are its plain dimensions.
bool Has_share_of_tokens(NODE_PTR launch) {
  GLOB_SCOPE& glob = launch.Glob();
  return std::ranges::any_of(launch.Shape(), [&](EXPR size) {
    for (size_t dim = 0; dim < glob.Dims().size(); ++dim) {
      if (size == glob.Dim(DIM_ID(dim))) return false;
    }
    return !size.Constant();
  });
}

// A node says its device itself, so the type need not.
std::string Type_text(NODE_PTR value, const MESH& mesh) {
  return (mesh.Shards() == 1 ? value.Type() : value.Glob().Tensor_type(value.Dtype(), value.Shape())).Text();
}

STEP Step(NODE_PTR node, const MESH& mesh, const ID_MAP<NODE_ID, NODE_PTR>& storages) {
  const LAUNCH launch = node.As<LAUNCH>();
  const NODE_PTR own = storages[node.Id()];
  STEP step{node,
            own,
            {.id = {}, .kind = launch.kind, .tags = node.Tags(), .type = Type_text(node, mesh)},
            node.Tensor_name(),
            {},
            EXCHANGE::Of(node)};
  GRAPH_NODE& entry = step.node;
  entry.is_distributed = node.Type().Tensor_attrs().is_distributed;
  if (step.exchange) {
    entry.strategy = Name_of(step.exchange->strategy);
  } else {
    entry.roles = Roles(node);
    if (mesh[STRATEGY::SP] > 1 && Has_share_of_tokens(node)) entry.strategy = Name_of(STRATEGY::SP);
  }
  if (Kind_of(node) == LAUNCH_KIND::ATTENTION) entry.roles.emplace_back(Name_of(LAUNCH_KIND::SOFTMAX));
  std::erase(entry.roles, launch.kind);
  if (own.Is(OPCODE::STATE)) entry.cache = own.As<STATE>().name;
  for (NODE_PTR input : launch.inputs) {
    while (input.Is(OPCODE::VIEW)) input = input.Operand(0);
    const NODE_PTR storage = storages[input.Id()];
    if (storage.Is(OPCODE::WEIGHT)) continue;
    STEP::INPUT& read = step.inputs.emplace_back(STEP::INPUT{input, storage});
    if (input.Is(OPCODE::PARAM)) read.name = input.Sym().Name();
    if (!storage.Is(OPCODE::STATE) || storage == own) continue;
    read.name = storage.As<STATE>().name;
    read.cache_type = Type_text(input, mesh);
  }
  return step;
}

}  // namespace

std::vector<STEP> Steps(const FUNC_SCOPE& dag, const PHASE& phase, const ID_MAP<NODE_ID, NODE_PTR>& storages,
                        const std::optional<std::vector<int64_t>>& dims) {
  const MESH mesh = MESH::Of(dag.Glob());
  std::vector<STEP> steps;
  std::unordered_set<std::string> names = {std::string(STEP::SHARED_OUTPUT)};
  for (const NODE_PTR param : dag.Nodes(OPCODE::PARAM)) names.emplace(param.Sym().Name());
  const auto make_unique = [&](std::string& name) {
    while (!names.insert(name).second) name += fmt::format("#{}", steps.size());
  };
  const size_t end = phase.begin ? phase.end.Value() : dag.Last().Id().Value() + size_t{1};
  for (size_t id = phase.begin ? phase.begin.Value() : 0; id < end; ++id) {
    const NODE_PTR node = dag.Node(NODE_ID(id));
    if (!node.Is(OPCODE::LAUNCH)) continue;
    STEP& step = steps.emplace_back(Step(node, mesh, storages));
    for (STEP::INPUT& input : step.inputs) {
      if (!input.cache_type.empty()) make_unique(input.name);
    }
    make_unique(step.name);
    if (step.storage.Is(OPCODE::OUTPUT)) step.output_bytes = dims ? node.Type().Bytes().Evaluate(*dims) : 0;
    if (!dims) continue;
    step.node.flops = step.exchange ? 0 : Launch_flops(node, *dims);
    step.node.bytes = Launch_bytes(node, *dims);
  }
  return steps;
}

}  // namespace air::dag
