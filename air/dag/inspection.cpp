#include "air/dag/inspection.h"

#include <unordered_set>

#include "air/base/text.h"

namespace air::dag {

INSPECTION::INSPECTION(const GRAPH& inspected)
    : graph(inspected), topology(inspected), _position(inspected.nodes.size()) {
  for (size_t i = 0; i < topology.order.size(); ++i) _position[topology.order[i]] = i;
  for (const GRAPH_NODE& node : graph.nodes) _classes.push_back(Class_of(node.kind));
}

void INSPECTION::Conclude() {
  if (_count > _faults.size()) _faults.push_back(fmt::format("and {} more", _count - _faults.size()));
  if (_count != 0) Fail("the DAG is invalid:\n{}", Join(_faults, "\n"));
}

// Searches only the nodes that stand between the two in the order.
bool INSPECTION::Has_path(size_t from, size_t to) const {
  if (Has_edge(from, to)) return true;
  std::unordered_set<size_t> seen;
  for (std::vector pending = {from}; !pending.empty();) {
    const size_t node = pending.back();
    pending.pop_back();
    for (const size_t next : topology.successors[node]) {
      if (next == to) return true;
      if (_position[next] < _position[to] && seen.insert(next).second) pending.push_back(next);
    }
  }
  return false;
}

bool Share_a_device(const DEVICES& a, const DEVICES& b) { return std::ranges::find_first_of(a, b) != a.end(); }

}  // namespace air::dag
