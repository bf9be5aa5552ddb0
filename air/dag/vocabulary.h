#pragma once

#include "air/dag/graph.h"
#include "air/ir/launch_kind.h"

namespace air::dag {

enum class NODE_CLASS : uint8_t { UNKNOWN, COMPUTE, COMMUNICATION, CACHE, BEGIN, END };
NODE_CLASS Class_of(std::string_view kind);
inline bool Is(const GRAPH_NODE& node, LAUNCH_KIND kind) { return node.kind == Name_of(kind); }

// A graph also has nodes that are no launches: these, and the markers.
constexpr std::string_view KV_READ = "KVRead";
// The strategy of the communication that gives every rank the logits.
constexpr std::string_view OUTPUT_STRATEGY = "output";
// Of a program that has no phases.
constexpr std::string_view FORWARD = "forward";

// The kind that begins or ends a phase, or nothing if the phase has none.
std::string_view Marker(std::string_view phase, NODE_CLASS which);

// The edges as lists, and an order in which each node follows its predecessors.
struct TOPOLOGY {
  explicit TOPOLOGY(const GRAPH& graph) : TOPOLOGY(graph.nodes.size(), graph.edges) {}
  TOPOLOGY(size_t nodes, const std::vector<std::pair<size_t, size_t>>& edges);

  std::vector<std::vector<size_t>> predecessors;
  std::vector<std::vector<size_t>> successors;
  std::vector<size_t> order;  // It lacks the nodes on or after a cycle.
};

}  // namespace air::dag
