#include "codegen/profile/profile.h"

#include <algorithm>

#include "air/dag/cost.h"
#include "air/dag/dag.h"
#include "air/ir/field_views.h"
#include "air/ir/section.h"
#include "air/memory/footprint.h"
#include "air/memory/lifetimes.h"
#include "air/tensor/body.h"
#include "codegen/emit/kernel_text.h"
#include "codegen/emit/unit.h"

namespace air::codegen {
namespace {

// In proportion to each operation's arithmetic, or equally if none has any.
std::vector<std::pair<size_t, double>> Shares(const tag::MODULE_TREE& tree, const std::vector<SOURCE_OP>& operations,
                                              std::vector<double> weights) {
  if (operations.empty()) return {{0, 1}};
  if (std::ranges::max(weights) == 0) std::ranges::fill(weights, 1);
  double total = 0;
  for (const double weight : weights) total += weight;
  std::map<size_t, double> shares;
  for (size_t i = 0; i < operations.size(); ++i) {
    const std::vector<std::string> modules = tag::Own_modules(operations[i]);
    for (const std::string& path : modules)
      shares[tree.Position(path)] += weights[i] / total / static_cast<double>(modules.size());
  }
  std::vector<std::pair<size_t, double>> ranked(shares.begin(), shares.end());
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  return ranked;
}

bool Is_low_precision(const FUNC_SCOPE& kernel) {
  const auto is_narrow = [](NODE_PTR input) {
    return input.Type().Is_encoded() || (input.Dtype() != DTYPE::BOOL && Size_of(input.Dtype()) < Size_of(DTYPE::F32));
  };
  const auto may_round = [](NODE_PTR dot) { return dot.As<DOT_PRODUCT>().bits != 0; };
  const BODY body(kernel);
  return std::ranges::any_of(body.Captures(), is_narrow) || std::ranges::any_of(kernel.Nodes(OPCODE::DOT), may_round);
}

}  // namespace

PROFILE Describe_dag(const FUNC_SCOPE& dag, const ID_MAP<SOURCE_ID, EXPR>& flops, std::span<const int64_t> dims) {
  const SOURCE_TAB& sources = dag.Glob().Sources();
  const tag::MODULE_TREE tree(sources);
  PROFILE profile;
  for (size_t i = 0; i < dims.size(); ++i) profile.dims.emplace_back(dag.Glob().Dims()[i].name, dims[i]);
  for (const tag::MODULE& module : tree.Modules())
    profile.modules.push_back({{}, module.path, module.depth, module.parent});

  const auto sections = Sections(dag);
  ID_MAP<NODE_ID, size_t> latest_launch;
  for (const NODE_PTR node : dag.Nodes()) {
    if (node.Is(OPCODE::LAUNCH)) {
      LAUNCH_PROFILE& launch = profile.launches.emplace_back();
      launch.flops = static_cast<double>(dag::Launch_flops(node, dims));
      launch.bytes = static_cast<double>(dag::Launch_bytes(node, dims));
      launch.kind = node.As<LAUNCH>().kind;
      launch.schedule = node.As<LAUNCH>().schedule.family;
      launch.is_backward = sections[node.Id()] != SECTION::RUN;
      launch.is_low_precision = Is_low_precision(node.Func());
      launch.type = node.Type().Text();
      std::vector<double> weights;
      for (const SOURCE_ID id : sources.Flatten(node.Origin())) {
        if (!sources[id].Is_operation()) continue;
        launch.operations.push_back(sources[id]);
        weights.push_back(static_cast<double>(flops[id].Evaluate(dims)));
      }
      launch.shares = Shares(tree, launch.operations, weights);
    }
    latest_launch[node.Id()] = profile.launches.size() - 1;
  }

  const dag::OFFSETS offsets(dag, {dims.begin(), dims.end()});
  profile.workspace_bytes = dag::Workspace_bytes(dag, dims, 0);
  for (const dag::LIFETIME& life : dag::Lifetimes(dag, OPCODE::BUFFER)) {
    profile.buffers.push_back({dag.Node(life.first).Tensor_name(), offsets(life.storage.As<ALLOCATION>().offset),
                               offsets(life.storage.Type().Bytes()), latest_launch[life.first],
                               latest_launch[life.last]});
  }
  return profile;
}

void Describe_kernels(PROFILE& profile, GLOB_SCOPE& glob) {
  const UNIT unit(glob, "model");
  profile.target = unit.target.name;
  for (size_t i = 0; i < unit.launches.size(); ++i) {
    const std::string& name = profile.launches.at(i).kernel = unit.Kernel_name(unit.launches[i]);
    if (!profile.kernels.contains(name))
      profile.kernels[name] = Kernel_text(unit.launches[i].Func(), name, unit.dialect, unit.dim_names);
  }
}

void Time_launches(PROFILE& profile, const std::function<std::vector<double>()>& run, int iterations) {
  constexpr size_t MAX_SAMPLES = size_t{1} << 26U;
  const size_t count = profile.launches.size();
  profile.iterations = std::min(Iterations(run, iterations), MAX_SAMPLES / count + 1);

  std::vector<std::vector<float>> samples(count);
  for (size_t iteration = 0; iteration < profile.iterations; ++iteration) {
    const std::vector<double> ms = run();
    for (size_t i = 0; i < count; ++i) samples[i].push_back(static_cast<float>(ms[i]));
  }
  for (size_t i = 0; i < count; ++i) profile.launches[i].ms = Median({samples[i].begin(), samples[i].end()});
  Charge_modules(profile);
}

void Charge_modules(PROFILE& profile) {
  for (const LAUNCH_PROFILE& launch : profile.launches) {
    for (const auto& [position, share] : launch.shares) {
      profile.modules[position].self_ms += launch.ms * share;
      for (MODULE_PROFILE* module = &profile.modules[position];; module = &profile.modules[module->parent]) {
        module->ms += launch.ms * share;
        module->backward_ms += launch.is_backward ? launch.ms * share : 0;
        module->flops += launch.flops * share;
        module->bytes += launch.bytes * share;
        if (module->depth == 0) break;
      }
    }
  }
}

}  // namespace air::codegen
