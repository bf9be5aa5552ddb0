#include <algorithm>
#include <charconv>
#include <set>
#include <unordered_map>

#include "air/base/json.h"
#include "air/base/text.h"
#include "air/dag/vocabulary.h"

namespace air::dag {
namespace {

constexpr std::string_view FORMAT = "airc-dag";

JSON Id_json(const GRAPH_NODE& node) {
  int64_t number = 0;
  std::from_chars(node.id.data(), node.id.data() + node.id.size(), number);
  return std::to_string(number) == node.id ? JSON(number) : JSON(node.id);
}

JSON Node_json(const GRAPH_NODE& node) {
  JSON json = {{"id", Id_json(node)}, {"kind", node.kind}, {"phase", node.phase}};
  if (node.step) json["step"] = *node.step;
  json["devices"] = node.devices;
  json["tag"] = node.tags.empty() ? "/" : node.tags[0];
  const auto add = [&](const char* key, const auto& value) {
    if (!value.empty()) json[key] = value;
  };
  if (node.tags.size() > 1) json["tags"] = node.tags;
  add("roles", node.roles);
  add("cache", node.cache);
  add("source", node.source);
  add("destination", node.destination);
  add("reads", node.reads);
  add("writes", node.writes);
  add("type", node.type);
  if (node.flops != 0) json["flops"] = node.flops;
  if (node.bytes != 0) json["bytes"] = node.bytes;
  return json;
}

std::string Id_text(const PARSED_JSON& id) {
  if (!id.is_string() && !id.is_number_integer()) Fail("an id must be a whole number or a string");
  return id.is_string() ? id.get<std::string>() : id.dump();
}

// Leaves `value` alone if the key is absent or null.
template <typename T>
void Read_field(const PARSED_JSON& json, const char* key, T& value) {
  if (!json.contains(key) || json[key].is_null()) return;
  try {
    json[key].get_to(value);
  } catch (const PARSED_JSON::exception&) {
    Fail("its `{}` is of the wrong type", key);
  }
}

GRAPH_NODE Parse_node(const PARSED_JSON& json) {
  for (const char* key : {"id", "kind", "phase"}) {
    if (!json.contains(key)) Fail("it has no `{}`", key);
  }
  GRAPH_NODE node{Id_text(json["id"]), {}};
  std::string tag;
  int64_t step = -1;
  for (const auto& [key, text] : {std::pair{"kind", &node.kind},
                                  {"phase", &node.phase},
                                  {"tag", &tag},
                                  {"cache", &node.cache},
                                  {"type", &node.type}})
    Read_field(json, key, *text);
  for (const auto& [key, texts] :
       {std::pair{"tags", &node.tags}, {"roles", &node.roles}, {"reads", &node.reads}, {"writes", &node.writes}})
    Read_field(json, key, *texts);
  for (const auto& [key, devices] :
       {std::pair{"devices", &node.devices}, {"source", &node.source}, {"destination", &node.destination}})
    Read_field(json, key, *devices);
  for (const auto& [key, number] : {std::pair{"step", &step}, {"flops", &node.flops}, {"bytes", &node.bytes}})
    Read_field(json, key, *number);
  if (step > INT32_MAX) Fail("its `step` is too large");
  if (step >= 0) node.step = step;
  if (node.tags.empty() && !tag.empty()) node.tags = {tag};
  return node;
}

}  // namespace

std::string Graph_json(const GRAPH& graph) {
  // A line for each node, so that the file can be read and compared.
  const auto line = [](const JSON& json) { return json.dump(-1, ' ', false, JSON::error_handler_t::replace); };
  const auto id = [&](size_t node) { return line(Id_json(graph.nodes[node])); };
  std::string text = fmt::format("{{\n\"format\": \"{}\",\n\"version\": {},\n", FORMAT, GRAPH_FORMAT_VERSION);
  if (graph.inputs) text += fmt::format("\"inputs\": {},\n", line(*graph.inputs));
  return text +
         fmt::format("\"nodes\": [\n{}\n],\n\"edges\": [{}],\n\"critical_path\": [{}]\n}}\n",
                     Join(graph.nodes, ",\n", [&](const GRAPH_NODE& node) { return line(Node_json(node)); }),
                     Join(graph.edges, ",",
                          [&](const auto& edge) { return fmt::format("[{},{}]", id(edge.first), id(edge.second)); }),
                     Join(Critical_path(graph), ",", id));
}

std::string Graph_dot(const GRAPH& graph) {
  const std::vector<size_t> path = Critical_path(graph);
  std::set<std::pair<size_t, size_t>> critical;
  for (size_t i = 1; i < path.size(); ++i) critical.emplace(path[i - 1], path[i]);
  std::string text = "digraph dag {\n  node [shape=box];\n";
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const GRAPH_NODE& node = graph.nodes[i];
    std::string label = Printable(node.kind);
    for (const std::string& role : node.roles) label += " + " + Printable(role);
    if (node.tags.empty() && node.step) label += fmt::format(" {}", *node.step);
    for (const std::string& line : {node.cache.empty() && !node.tags.empty() ? node.tags[0] : node.cache, node.type}) {
      if (!line.empty()) label += "\n" + Printable(line);
    }
    const NODE_CLASS group = Class_of(node.kind);
    const char* shape = group == NODE_CLASS::COMPUTE         ? "box"
                        : group == NODE_CLASS::COMMUNICATION ? "ellipse"
                        : group == NODE_CLASS::CACHE         ? "cylinder"
                                                             : "octagon";
    text += fmt::format("  n{} [label={}, shape={}];\n", i, Dot_string(label), shape);
  }
  for (const auto& edge : graph.edges)
    text += fmt::format("  n{} -> n{}{};\n", edge.first, edge.second,
                        critical.contains(edge) ? " [color=red, penwidth=2]" : "");
  return text + "}\n";
}

GRAPH Parse_graph_json(std::string_view text) {
  const PARSED_JSON json = Parse_json(text);
  if (json.contains("version") && json["version"].is_number() && json["version"] > GRAPH_FORMAT_VERSION)
    Fail("it is of a version newer than {}, the last that this airc knows", GRAPH_FORMAT_VERSION);
  for (const char* key : {"nodes", "edges"}) {
    if (!json.contains(key) || !json[key].is_array())
      Fail("it has no list of `{}`, so it is not a DAG as `airc dag` writes it", key);
  }
  GRAPH graph;
  if (json.contains("inputs")) Read_field(json, "inputs", graph.inputs.emplace());
  std::unordered_map<std::string, size_t> positions;
  for (const PARSED_JSON& entry : json["nodes"]) {
    const size_t position = graph.nodes.size();
    graph.nodes.push_back(
        Within([&] { return fmt::format("nodes[{}]", position); }, [&] { return Parse_node(entry); }));
    if (!positions.emplace(graph.nodes.back().id, position).second)
      Fail("two nodes have the id {}", Printable(graph.nodes.back().id));
  }
  for (const PARSED_JSON& edge : json["edges"]) {
    const auto end = [&](size_t side) {
      const auto found = positions.find(Id_text(edge[side]));
      if (found == positions.end()) Fail("there is no node {}", Printable(Id_text(edge[side])));
      return found->second;
    };
    Within([&] { return fmt::format("edges[{}]", graph.edges.size()); },
           [&] {
             if (!edge.is_array() || edge.size() != 2) Fail("it is not a pair [from, to]");
             graph.edges.emplace_back(end(0), end(1));
           });
  }
  return graph;
}

}  // namespace air::dag
