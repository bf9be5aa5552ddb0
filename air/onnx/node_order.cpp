#include <queue>
#include <unordered_map>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/onnx/proto.h"

namespace air::onnx {

std::vector<size_t> Needed_nodes(const GRAPH_PROTO& graph) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string_view name : graph.nodes[i].outputs) {
      if (!name.empty() && !producers.emplace(name, i).second) Fail("two nodes make the tensor {}", Quote(name));
    }
  }

  struct STATE {
    bool is_needed = false;
    size_t waits_for = 0;
    std::vector<size_t> users;
  };
  std::vector<STATE> states(graph.nodes.size());
  std::vector<size_t> needed;
  const auto need = [&](std::string_view name) -> STATE* {
    const auto found = producers.find(name);
    if (found == producers.end()) return nullptr;
    STATE& state = states[found->second];
    if (!state.is_needed) needed.push_back(found->second);
    state.is_needed = true;
    return &state;
  };
  for (const VALUE_PROTO& output : graph.outputs) need(output.name);

  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t next = 0; next < needed.size();) {
    const size_t node = needed[next++];
    for (const std::string_view name : Reads(graph.nodes[node])) {
      STATE* producer = need(name);
      if (producer == nullptr) continue;
      producer->users.push_back(node);
      ++states[node].waits_for;
    }
    if (states[node].waits_for == 0) ready.push(node);
  }

  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const size_t user : states[order.back()].users) {
      if (--states[user].waits_for == 0) ready.push(user);
    }
  }
  for (size_t i = needed.size(); i-- > 0;) {
    const NODE_PROTO& node = graph.nodes[needed[i]];
    if (states[needed[i]].waits_for > 0)
      Fail("the graph has a cycle, at {} {}", Printable(node.op_type), Quote(node.name));
  }
  return order;
}

}  // namespace air::onnx
