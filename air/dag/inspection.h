#pragma once

#include <algorithm>

#include "air/dag/vocabulary.h"

namespace air::dag {

// What the validator's rules share: the graph's order, and the faults found so far.
class INSPECTION {
 public:
  explicit INSPECTION(const GRAPH& inspected);

  template <typename... ARGS>
  void Report(std::string_view rule, fmt::format_string<ARGS...> format, ARGS&&... args) {
    constexpr size_t MAX_FAULTS = 20;
    if (_count++ < MAX_FAULTS)
      _faults.push_back(fmt::format("rule {}: {}", rule, fmt::format(format, std::forward<ARGS>(args)...)));
  }
  bool Has_faults() const { return _count != 0; }
  // Fails with a line for each fault, if there is any.
  void Conclude();

  std::string Name(size_t node) const { return graph.nodes[node].Describe(); }
  NODE_CLASS Class(size_t node) const { return _classes[node]; }
  bool Has_edge(size_t from, size_t to) const { return std::ranges::binary_search(topology.predecessors[to], from); }
  bool Has_path(size_t from, size_t to) const;

  const GRAPH& graph;
  const TOPOLOGY topology;

 private:
  std::vector<size_t> _position;  // In the topology's order.
  std::vector<NODE_CLASS> _classes;
  std::vector<std::string> _faults;
  size_t _count = 0;
};

bool Share_a_device(const DEVICES& a, const DEVICES& b);

// The graph must be acyclic, and keep to the vocabulary.
void Check_ranks(INSPECTION& inspection);

}  // namespace air::dag
