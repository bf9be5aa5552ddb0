#include "air/dag/graph.h"

#include <algorithm>

#include "air/base/text.h"
#include "air/dag/vocabulary.h"
#include "air/decoder/interface.h"

namespace air::dag {

NODE_CLASS Class_of(std::string_view kind) {
  const LAUNCH_KIND launched = Kind_named(kind);
  if (Is_exchange(launched)) return NODE_CLASS::COMMUNICATION;
  if (launched == LAUNCH_KIND::KV_WRITE || kind == KV_READ) return NODE_CLASS::CACHE;
  if (launched != LAUNCH_KIND::OTHER) return NODE_CLASS::COMPUTE;
  for (const NODE_CLASS which : {NODE_CLASS::BEGIN, NODE_CLASS::END}) {
    if (kind == Marker(decoding::PREFILL, which) || kind == Marker(decoding::DECODE, which)) return which;
  }
  return NODE_CLASS::UNKNOWN;
}

std::string_view Marker(std::string_view phase, NODE_CLASS which) {
  const bool begins = which == NODE_CLASS::BEGIN;
  if (phase == decoding::PREFILL) return begins ? "PrefillBegin" : "PrefillEnd";
  if (phase == decoding::DECODE) return begins ? "DecodeStepBegin" : "DecodeStepEnd";
  return {};
}

std::string GRAPH_NODE::Describe() const {
  return fmt::format("{} {}{}", Printable(kind), Printable(id),
                     tags.empty() || tags[0] == "/" ? "" : " in " + Printable(tags[0]));
}

TOPOLOGY::TOPOLOGY(size_t nodes, const std::vector<std::pair<size_t, size_t>>& edges)
    : predecessors(nodes), successors(nodes) {
  std::vector<size_t> waits_for(nodes);
  for (const auto& [from, to] : edges) {
    successors.at(from).push_back(to);
    predecessors.at(to).push_back(from);
    ++waits_for[to];
  }
  for (size_t node = 0; node < waits_for.size(); ++node) {
    std::sort(predecessors[node].begin(), predecessors[node].end());
    if (waits_for[node] == 0) order.push_back(node);
  }
  for (size_t next = 0; next < order.size(); ++next) {
    for (const size_t successor : successors[order[next]]) {
      if (--waits_for[successor] == 0) order.push_back(successor);
    }
  }
}

int64_t Bytes_sent(const GRAPH_NODE& node, int64_t device) {
  if (Class_of(node.kind) != NODE_CLASS::COMMUNICATION || Is(node, LAUNCH_KIND::RECV) ||
      std::ranges::count(node.source, device) == 0)
    return 0;
  const int64_t ranks = std::ssize(node.source);
  if (Is(node, LAUNCH_KIND::ALL_REDUCE)) return 2 * node.bytes / ranks * (ranks - 1);
  if (Is(node, LAUNCH_KIND::ALL_GATHER)) return node.bytes / ranks * (ranks - 1);
  return node.bytes * (std::ssize(node.destination) - std::ranges::count(node.destination, device));
}

std::vector<size_t> Critical_path(const GRAPH& graph) {
  // About the FLOPs that a core does in the time that it reads a byte from memory.
  constexpr double FLOPS_PER_BYTE = 5;
  const TOPOLOGY topology(graph);
  std::vector<double> finish(graph.nodes.size());
  const auto latest = [&](const std::vector<size_t>& nodes) {
    return std::ranges::max(nodes, {}, [&](size_t node) { return finish[node]; });
  };
  for (const size_t node : topology.order) {
    const std::vector<size_t>& before = topology.predecessors[node];
    // Even a marker takes some time, so that the path runs through to the last one.
    finish[node] = (before.empty() ? 0 : finish[latest(before)]) + 1 + static_cast<double>(graph.nodes[node].flops) +
                   FLOPS_PER_BYTE * static_cast<double>(graph.nodes[node].bytes);
  }
  std::vector<size_t> path;
  for (const auto* nodes = &topology.order; !nodes->empty(); nodes = &topology.predecessors[path.back()])
    path.push_back(latest(*nodes));
  std::reverse(path.begin(), path.end());
  return path;
}

}  // namespace air::dag
