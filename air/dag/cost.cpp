#include "air/dag/cost.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "air/dag/dag.h"
#include "air/ir/mesh.h"
#include "air/ir/rewrite.h"
#include "air/ir/section.h"
#include "air/tag/modules.h"
#include "air/tensor/composite.h"

namespace air::dag {
namespace {

double Share_present(const BODY& body) {
  for (const NODE_PTR access : body.Loads()) {
    const LOAD load = access.As<LOAD>();
    if (load.guard.empty() || !load.tensor.Type().Is_encoded() || load.tensor.Rank() != 3) continue;
    const RANGE picks = load.index[0].Range();
    return static_cast<double>(load.tensor.Shape()[0].Range().max) / (static_cast<double>(picks.max - picks.min) + 1);
  }
  return 1;
}

// The share of the rows that have an expert on a rank, if routes are even: the mean over the ranks but the first.
double Share_routed(NODE_PTR launch, const EXCHANGE& exchange) {
  const int64_t ranks = MESH::Of(launch.Glob())[exchange.strategy];
  const int64_t routes = std::min(launch.As<LAUNCH>().inputs.back().Shape()[1].Evaluate({}), exchange.experts);
  double share = 0;
  for (int64_t place = 1; place < ranks; ++place) {
    const int64_t own = Cut(exchange.experts, ranks, 1, place + 1) - Cut(exchange.experts, ranks, 1, place);
    double missed = 1;
    for (int64_t left = exchange.experts; left > exchange.experts - routes && missed > 0; --left)
      missed *= static_cast<double>(left - own) / static_cast<double>(left);
    share += (1 - missed) / static_cast<double>(ranks - 1);
  }
  return share;
}

// Products that share a launch each have their own columns, and a guard that keeps them out of the others'.
int64_t Skipped_flops(const BODY& body, std::span<const int64_t> dims) {
  int64_t skipped = 0;
  for (const NODE_PTR dot : body.Func().Nodes(OPCODE::DOT)) {
    const NODE_PTR right = dot.Operand(1);
    if (!right.Is(OPCODE::LOAD) || right.As<LOAD>().guard.empty() || right.Operand(0).Rank() != 2) continue;
    const int64_t absent = (body.Volume(body.Free(right)) - right.Operand(0).Type().Elements()).Evaluate(dims);
    skipped += 2 * std::max<int64_t>(absent, 0) * body.Volume(body.Free(dot) & ~body.Free(right)).Evaluate(dims);
  }
  return skipped;
}

ID_MAP<SOURCE_ID, EXPR> Flops_of(const FUNC_SCOPE& func, bool counts_run) {
  const auto sections = Sections(func);
  const SOURCE_TAB& sources = func.Glob().Sources();
  ID_MAP<SOURCE_ID, EXPR> flops;
  for (size_t i = 0; i < sources.Size(); ++i) flops[SOURCE_ID(i)] = func.Glob().Int(0);
  const auto is_constant = Constant_nodes(func);
  for (const NODE_PTR node : func.Nodes()) {
    if (is_constant[node.Id()] || !(node.Meta().Has(PROP_BODY) || node.Is(OPCODE::LAUNCH) || Is_composite(node)))
      continue;
    if (!counts_run && sections[node.Id()] == SECTION::RUN) continue;
    const std::vector<SOURCE_ID> origins = sources.Flatten(node.Origin());
    const auto first = std::ranges::find_if(origins, [&](SOURCE_ID id) { return sources[id].Is_operation(); });
    if (first == origins.end()) continue;
    const FUNC_SCOPE& body = Is_composite(node) ? *Composite_body(node, node.Operand(0)).body : node.Func();
    flops[*first] = flops[*first] + BODY(body).Work();
  }
  return flops;
}

}  // namespace

ID_MAP<SOURCE_ID, EXPR> Operation_flops(const FUNC_SCOPE& func) { return Flops_of(func, true); }
ID_MAP<SOURCE_ID, EXPR> Backward_flops(const FUNC_SCOPE& func) { return Flops_of(func, false); }

int64_t Launch_flops(NODE_PTR launch, std::span<const int64_t> dims) {
  const BODY body(launch.Func());
  return std::llround(static_cast<double>(body.Work().Evaluate(dims) - Skipped_flops(body, dims)) *
                      Share_present(body));
}

int64_t Launch_bytes(NODE_PTR launch, std::span<const int64_t> dims) {
  if (const auto exchange = EXCHANGE::Of(launch)) {
    const double share = exchange->Is_routed() ? Share_routed(launch, *exchange) : 1;
    return std::llround(share * static_cast<double>(launch.Type().Bytes().Evaluate(dims)));
  }
  const BODY body(launch.Func());
  ID_MAP<NODE_ID, int64_t> loaded;
  for (const NODE_PTR load : body.Loads()) loaded[load.Operand(0).Id()] += body.Volume(body.Free(load)).Evaluate(dims);
  if (body.Value().Is(OPCODE::PLACE)) loaded[body.Value().As<PLACE>().target.Operand(0).Id()] = 0;
  int64_t bytes = body.Points().Evaluate(dims) * Size_of(launch.Dtype());
  for (const NODE_PTR capture : body.Captures()) {
    const auto elements = static_cast<double>(capture.Type().Elements().Evaluate(dims));
    const double part =
        std::min(1.0, static_cast<double>(loaded[capture.Id()]) *
                          (capture.Type().Is_encoded() ? Share_present(body) : 1) / std::max(elements, 1.0));
    bytes += std::llround(part * static_cast<double>(capture.Type().Bytes().Evaluate(dims)));
  }
  return bytes;
}

SUMMARY Summarise(const FUNC_SCOPE& dag, const ID_MAP<SOURCE_ID, EXPR>& flops,
                  const ID_MAP<SOURCE_ID, EXPR>& backward) {
  const tag::MODULE_TREE tree(dag.Glob().Sources());
  std::vector<MODULE_SUMMARY> modules;
  for (const tag::MODULE& module : tree.Modules()) {
    const auto total = [&](const ID_MAP<SOURCE_ID, EXPR>& counts) {
      EXPR sum = dag.Glob().Int(0);
      for (const SOURCE_ID id : module.operations) sum = counts[id] ? sum + counts[id] : sum;
      return sum;
    };
    modules.push_back({module.path, module.depth, module.operations.size(), total(flops), total(backward)});
  }
  const NODES launches = dag.Nodes(OPCODE::LAUNCH);
  std::set<FUNC_ID> kernels;
  for (const NODE_PTR launch : launches) kernels.insert(launch.Func().Id());
  int64_t parameters = 0;
  for (const NODE_PTR constant : dag.Nodes(OPCODE::CONSTANT)) {
    const bool is_level = constant.Dtype() == DTYPE::I8 || constant.Dtype() == DTYPE::U8;
    if (Is_float(constant.Dtype()) || is_level) parameters += constant.Type().Elements().Evaluate({});
  }
  const FOOTPRINT memory = Footprint(dag);
  return {
      modules, parameters, launches.size(), kernels.size(), Weight_bytes(dag), memory, Live_bytes(dag, memory.dims)};
}

}  // namespace air::dag
