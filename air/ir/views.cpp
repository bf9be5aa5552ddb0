#include "air/ir/views.h"

#include <algorithm>

#include "air/ir/field_views.h"
#include "air/ir/launch_kind.h"

namespace air {
namespace {

// In the order of the enumerators.
constexpr auto KIND_NAMES = std::to_array<std::string_view>(
    {"",        "Linear",    "Conv",      "LMHead",     "ExpertFFN",   "Attention",    "Softmax",
     "Norm",    "Reduce",    "Embedding", "Activation", "Elementwise", LAUNCH::ASSIGN, LAUNCH::TRANSFER,
     "KVWrite", "AllReduce", "AllGather", "Scatter",    "Gather",      "Send",         "Recv"});
static_assert(KIND_NAMES.size() == static_cast<size_t>(LAUNCH_KIND::RECV) + 1);

}  // namespace

bool PHASE::Runs_on(int64_t shard) const { return shards.empty() || std::ranges::count(shards, shard) != 0; }

bool Is_exchange(NODE_PTR node) {
  return node.Is(OPCODE::EXCHANGE) || (node.Is(OPCODE::LAUNCH) && node.Str(2) == EXCHANGE::FAMILY);
}

std::optional<EXCHANGE> EXCHANGE::Of(NODE_PTR node) {
  if (!Is_exchange(node)) return std::nullopt;
  const bool is_launch = node.Is(OPCODE::LAUNCH);
  const std::string_view kind = node.Str(is_launch ? 1 : 0);
  const auto link = node.Ints(is_launch ? 3 : 1);
  if (!Is_exchange(Kind_of(node))) Fail("an exchange is an AllReduce, AllGather, Scatter, Gather, Send or Recv");
  const bool is_routed = link.size() == 5 && link[4] > 0 && link[4] <= INT32_MAX;
  if ((link.size() != 4 && !is_routed) || link[0] < 0 || link[0] >= static_cast<int64_t>(STRATEGY::DP) || link[2] < 0 ||
      (Kind_of(node) == LAUNCH_KIND::ALL_GATHER && link[2] >= static_cast<int64_t>(node.Rank())) || link[3] < 1)
    Fail("an exchange's link is its axis of the mesh, its id, an axis and a unit of its tensor, and any experts");
  return EXCHANGE{kind, static_cast<STRATEGY>(link[0]), link[1], link[2], link[3], is_routed ? link[4] : 0};
}

std::vector<int64_t> EXCHANGE::Link() const {
  std::vector link = {static_cast<int64_t>(strategy), id, axis, unit};
  if (Is_routed()) link.push_back(experts);
  return link;
}

NODES Outputs(const FUNC_SCOPE& func) {
  NODES results = func.Nodes(OPCODE::RESULT);
  ID_MAP<SYM_ID, bool> is_listed;
  std::erase_if(results, [&](NODE_PTR result) { return std::exchange(is_listed[result.Sym().Id()], true); });
  return results;
}

std::vector<PHASE> Phases(const FUNC_SCOPE& func) {
  std::vector<PHASE> phases;
  for (const NODE_PTR node : func.Nodes()) {
    if (node.Is(OPCODE::BEGIN_PHASE)) {
      const auto [name, size, shards] = node.As<PHASE_START>();
      phases.push_back({name, size, node.Id(), {}, {shards.begin(), shards.end()}});
    }
    if (node.Is(OPCODE::END_PHASE) && !phases.empty()) phases.back().end = node.Id();
  }
  return phases;
}

REPEATS::REPEATS(const FUNC_SCOPE& func) {
  NODE_PTR open;
  for (const NODE_PTR node : func.Nodes()) {
    if (open) _around[node.Id()] = open;
    if (node.Is(OPCODE::REPEAT)) open = node;
    if (!node.Is(OPCODE::END_REPEAT)) continue;
    if (!open) Fail("an end_repeat has no repeat");
    _ends[open.Id()] = node;
    open = Around(open);
  }
  if (open) Fail("a repeat does not end");
}

bool Is_control(NODE_PTR node) {
  return node.Is(OPCODE::MEASURE) || node.Is(OPCODE::REPEAT) || node.Is(OPCODE::END_REPEAT);
}

bool Has_control(const FUNC_SCOPE& func) { return std::ranges::any_of(func.Nodes(), Is_control); }

ID_MAP<NODE_ID, std::vector<REQUIREMENT>> Measured_requirements(const FUNC_SCOPE& func) {
  ID_MAP<DIM_ID, uint32_t> places;
  for (const NODE_PTR node : func.Nodes()) {
    if (Is_control(node)) places[node.As<CONTROL>().dim.As_dim()] = node.Id().Value();
  }
  ID_MAP<NODE_ID, std::vector<REQUIREMENT>> facts;
  for (const REQUIREMENT& fact : func.Glob().Requirements()) {
    if (!fact.nonnegative.Is_measured()) continue;
    uint32_t last = 0;
    for (const DIM_ID dim : fact.nonnegative.Dims()) last = std::max(last, places[dim]);
    facts[NODE_ID(last)].push_back(fact);
  }
  return facts;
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

std::string_view Name_of(LAUNCH_KIND kind) { return KIND_NAMES[static_cast<size_t>(kind)]; }

LAUNCH_KIND Kind_named(std::string_view name) {
  const auto* found = std::ranges::find(KIND_NAMES, name);
  return found == KIND_NAMES.end() ? LAUNCH_KIND::OTHER : static_cast<LAUNCH_KIND>(found - KIND_NAMES.begin());
}

LAUNCH_KIND Kind_of(NODE_PTR node) {
  if (node.Is(OPCODE::LAUNCH)) return Kind_named(node.Str(1));
  return node.Is(OPCODE::EXCHANGE) ? Kind_named(node.Str(0)) : LAUNCH_KIND::OTHER;
}

}  // namespace air
