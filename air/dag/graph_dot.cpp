#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "air/base/text.h"
#include "air/dag/vocabulary.h"

namespace air::dag {
namespace {

// A tag up to its first numbered module: "/model/layers.3". Empty if it has none.
std::string_view Layer_of(std::string_view tag) {
  for (size_t start = 0; start < tag.size();) {
    const size_t end = std::min(tag.find('/', start + 1), tag.size());
    const size_t last = tag.substr(0, end).find_last_not_of("0123456789");
    if (last != std::string_view::npos && last + 1 < end && tag[last] == '.') return tag.substr(0, end);
    start = end;
  }
  return {};
}

// Which node is drawn in the place of each, and the labels of those that stand for layers.
struct FOLDING {
  std::vector<size_t> drawn;
  std::map<size_t, std::string> labels;
};

void Fold_layers(const GRAPH& graph, FOLDING& folding) {
  struct LAYER {
    std::string_view name;
    std::vector<size_t> nodes = {};
    std::multiset<std::pair<std::string_view, DEVICES>> contents = {};
  };
  // Of each replica in each run of a phase, in the order in which they start.
  std::map<std::tuple<std::string_view, std::optional<int64_t>, int64_t>, std::vector<LAYER>> stacks;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const GRAPH_NODE& node = graph.nodes[i];
    std::string_view name;
    for (const std::string& tag : node.tags) name = name.empty() ? Layer_of(tag) : name;
    if (name.empty() || node.devices.empty() || Is_point_to_point(Kind_named(node.kind))) continue;
    std::vector<LAYER>& stack = stacks[{node.phase, node.step, node.devices[0] / graph.mesh.Shards()}];
    auto layer = std::find_if(stack.rbegin(), stack.rend(), [&](const LAYER& other) { return other.name == name; });
    LAYER& own = layer == stack.rend() ? stack.emplace_back(LAYER{name}) : *layer;
    own.nodes.push_back(i);
    own.contents.emplace(node.kind, node.devices);
  }
  for (const auto& entry : stacks) {
    const std::vector<LAYER>& stack = entry.second;
    std::set<decltype(LAYER::contents)> seen;
    size_t first = 0;  // Of the run of repeats.
    for (size_t i = 0; i < stack.size(); ++i) {
      if (seen.insert(stack[i].contents).second) {
        first = i + 1;
        continue;
      }
      const size_t stand_in = stack[first].nodes[0];
      for (const size_t node : stack[i].nodes) folding.drawn[node] = stand_in;
      folding.labels[stand_in] =
          fmt::format("{} more layer{}\n{}{}", i + 1 - first, i == first ? "" : "s", Printable(stack[first].name),
                      i == first ? "" : "\nto " + Printable(stack[i].name));
    }
  }
}

std::string Node_text(const GRAPH_NODE& node) {
  const NODE_CLASS group = Class_of(node.kind);
  std::string label = Printable(node.kind);
  for (const std::string& role : node.roles) label += " + " + Printable(role);
  if (node.tags.empty() && node.step) label += fmt::format(" {}", *node.step);
  if (group == NODE_CLASS::COMMUNICATION)
    label += fmt::format(" [{}] to [{}]", Join(node.source), Join(node.destination));
  for (const std::string& line : {node.cache.empty() && !node.tags.empty() ? node.tags[0] : node.cache, node.type}) {
    if (!line.empty()) label += "\n" + Printable(line);
  }
  const char* shape = group == NODE_CLASS::COMPUTE         ? "box"
                      : group == NODE_CLASS::COMMUNICATION ? "ellipse, style=filled, fillcolor=lightblue"
                      : group == NODE_CLASS::CACHE         ? "cylinder"
                                                           : "octagon";
  return fmt::format("label={}, shape={}", Dot_string(label), shape);
}

}  // namespace

std::string Graph_dot(const GRAPH& graph, bool folds) {
  FOLDING folding{std::vector<size_t>(graph.nodes.size()), {}};
  std::iota(folding.drawn.begin(), folding.drawn.end(), 0);
  if (folds) Fold_layers(graph, folding);
  // A folded node goes in a device's cluster only if all that it stands for does.
  constexpr int64_t SHARED = -1;
  std::map<size_t, int64_t> homes;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const DEVICES& devices = graph.nodes[i].devices;
    const int64_t device = devices.size() == 1 && graph.mesh.Ranks() > 1 ? devices[0] : SHARED;
    int64_t& home = homes.try_emplace(folding.drawn[i], device).first->second;
    if (home != device) home = SHARED;
  }
  std::map<int64_t, std::string> clusters;
  for (const auto& [node, home] : homes) {
    const auto label = folding.labels.find(node);
    clusters[home] +=
        fmt::format("  n{} [{}];\n", node,
                    label == folding.labels.end() ? Node_text(graph.nodes[node])
                                                  : fmt::format("label={}, shape=box3d", Dot_string(label->second)));
  }
  // Ranking all nodes together keeps the clusters side by side.
  std::string text = "digraph dag {\n  newrank=true;\n  node [shape=box];\n";
  for (const auto& [device, nodes] : clusters)
    text += device == SHARED ? nodes
                             : fmt::format("subgraph cluster_{0} {{\n  label=\"device {0}\";\n{1}}}\n", device, nodes);

  std::map<std::pair<size_t, size_t>, bool> is_critical;
  for (const auto& [from, to] : graph.edges) is_critical[{folding.drawn[from], folding.drawn[to]}] = false;
  const std::vector<size_t> path = Critical_path(graph);
  for (size_t i = 1; i < path.size(); ++i) is_critical[{folding.drawn[path[i - 1]], folding.drawn[path[i]]}] = true;
  for (const auto& [edge, is_marked] : is_critical) {
    if (edge.first != edge.second)
      text += fmt::format("  n{} -> n{}{};\n", edge.first, edge.second, is_marked ? " [color=red, penwidth=2]" : "");
  }
  return text + "}\n";
}

}  // namespace air::dag
