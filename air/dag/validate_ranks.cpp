// The rules about ranks, by the names that errors give them.
//
//   pairing   Each Send has an edge to one Recv, with the same two ends, type and size, and each Recv has one Send.
//   order     A path orders any two communications of a device. With each Send and its Recv taken as one, these orders
//             fit into a single one, so no rank waits for ever, even if sends are synchronous.
//   sp        No node of SP is in a decode step, and a share of the tokens is read only as such, or by a communication.
//   replica   No node but the gathering of outputs and the markers spans replicas, and no edge joins two.
#include <map>
#include <numeric>

#include "air/base/text.h"
#include "air/dag/inspection.h"
#include "air/decoder/interface.h"

namespace air::dag {
namespace {

// A Send is only its sender's, and a Recv its receiver's.
DEVICES Members(const GRAPH_NODE& node) {
  if (Is(node, LAUNCH_KIND::SEND)) return node.source;
  if (Is(node, LAUNCH_KIND::RECV)) return node.destination;
  DEVICES members = node.devices;
  members.insert(members.end(), node.source.begin(), node.source.end());
  members.insert(members.end(), node.destination.begin(), node.destination.end());
  Sort_unique(members);
  return members;
}

// Returns, for each Recv, its Send; and for any other node, itself.
std::vector<size_t> Check_pairs(INSPECTION& check) {
  const std::vector<GRAPH_NODE>& nodes = check.graph.nodes;
  std::vector<size_t> meetings(nodes.size());
  std::iota(meetings.begin(), meetings.end(), 0);
  // Messages between two ranks arrive in the order in which they were sent.
  std::map<std::pair<DEVICES, DEVICES>, std::array<std::vector<size_t>, 2>> channels;
  for (const size_t node : check.topology.order) {
    const GRAPH_NODE& own = nodes[node];
    if (Is_point_to_point(Kind_named(own.kind)))
      channels[{own.source, own.destination}][Is(own, LAUNCH_KIND::RECV) ? 1 : 0].push_back(node);
  }
  for (const auto& channel : channels) {
    const auto& [sends, recvs] = channel.second;
    for (size_t i = 0; i < std::max(sends.size(), recvs.size()); ++i) {
      if (i >= sends.size() || i >= recvs.size()) {
        const bool is_send = i < sends.size();
        check.Report("pairing", "{} has no {}", check.Name(is_send ? sends[i] : recvs[i]), is_send ? "Recv" : "Send");
        continue;
      }
      const GRAPH_NODE& send = nodes[sends[i]];
      const GRAPH_NODE& recv = nodes[recvs[i]];
      meetings[recvs[i]] = sends[i];
      if (!check.Has_edge(sends[i], recvs[i]))
        check.Report("pairing", "{} has no edge from {}", check.Name(recvs[i]), check.Name(sends[i]));
      if (send.type != recv.type || send.bytes != recv.bytes) {
        check.Report("pairing", "{} sends {} of {} bytes, but {} takes {} of {}", check.Name(sends[i]),
                     Quote(send.type), send.bytes, check.Name(recvs[i]), Quote(recv.type), recv.bytes);
      }
    }
  }
  return meetings;
}

void Check_order(INSPECTION& check, const std::vector<size_t>& meetings) {
  const GRAPH& graph = check.graph;
  const auto is_marker = [&](size_t node) { return check.Class(node) == NODE_CLASS::BEGIN; };
  std::map<int64_t, size_t> latest;
  for (const size_t node : check.topology.order) {
    // A Begin waits for all that came before, as the rule of phases has shown.
    if (is_marker(node)) latest.clear();
    if (check.Class(node) != NODE_CLASS::COMMUNICATION) continue;
    size_t checked = node;
    for (const int64_t device : Members(graph.nodes[node])) {
      const size_t before = std::exchange(latest.try_emplace(device, node).first->second, node);
      if (before != node && std::exchange(checked, before) != before && !check.Has_path(before, node))
        check.Report("order", "device {} may meet {} and {} in either order", device, check.Name(before),
                     check.Name(node));
    }
  }

  std::vector<std::pair<size_t, size_t>> edges;
  for (const auto& [from, to] : graph.edges) {
    if (meetings[from] != meetings[to]) edges.emplace_back(meetings[from], meetings[to]);
  }
  std::vector<bool> can_run(graph.nodes.size());
  for (const size_t node : TOPOLOGY(graph.nodes.size(), edges).order) can_run[node] = true;
  for (const size_t node : check.topology.order) {
    if (can_run[meetings[node]]) continue;
    check.Report("order", "the ranks meet communication in different orders, so {} would wait for ever",
                 check.Name(node));
    break;
  }
}

void Check_sp(INSPECTION& check) {
  const std::vector<GRAPH_NODE>& nodes = check.graph.nodes;
  const auto is_sp = [&](size_t node) { return nodes[node].strategy == Name_of(STRATEGY::SP); };
  for (size_t node = 0; node < nodes.size(); ++node) {
    if (!is_sp(node)) continue;
    if (nodes[node].phase == decoding::DECODE)
      check.Report("sp", "{} is of SP, but stands in a decode step", check.Name(node));
    if (check.Class(node) != NODE_CLASS::COMPUTE) continue;
    for (const size_t next : check.topology.successors[node]) {
      if (!is_sp(next) && check.Class(next) != NODE_CLASS::COMMUNICATION &&
          std::ranges::find_first_of(nodes[next].reads, nodes[node].writes) != nodes[next].reads.end()) {
        check.Report("sp", "{} needs all tokens, but reads the share of {}: it bypasses the AllGather",
                     check.Name(next), check.Name(node));
      }
    }
  }
}

void Check_replicas(INSPECTION& check) {
  const GRAPH& graph = check.graph;
  if (graph.mesh[STRATEGY::DP] == 1) return;
  std::vector<std::optional<int64_t>> replicas(graph.nodes.size());
  const auto is_marker = [&](size_t node) {
    return check.Class(node) == NODE_CLASS::BEGIN || check.Class(node) == NODE_CLASS::END;
  };
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    const GRAPH_NODE& own = graph.nodes[node];
    if (is_marker(node) || (Is(own, LAUNCH_KIND::GATHER) && own.strategy == OUTPUT_STRATEGY)) continue;
    for (const DEVICES* devices : {&own.devices, &own.source, &own.destination}) {
      for (const int64_t device : *devices) {
        const int64_t replica = device / graph.mesh.Shards();
        if (std::exchange(replicas[node], replica).value_or(replica) != replica)
          check.Report("replica", "{} spans replicas", check.Name(node));
      }
    }
  }
  for (const auto& [from, to] : graph.edges) {
    if (replicas[to] && !is_marker(from) && replicas[from] != replicas[to])
      check.Report("replica", "the edge from {} to {} couples replicas", check.Name(from), check.Name(to));
  }
}

}  // namespace

void Check_ranks(INSPECTION& inspection) {
  Check_order(inspection, Check_pairs(inspection));
  Check_sp(inspection);
  Check_replicas(inspection);
}

}  // namespace air::dag
