#include <charconv>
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
  add("strategy", node.strategy);
  add("partial", node.partial);
  if (node.is_distributed) json["is_distributed"] = true;
  if (node.flops != 0) json["flops"] = node.flops;
  if (node.bytes != 0) json["bytes"] = node.bytes;
  return json;
}

JSON Devices_json(const GRAPH& graph) {
  JSON devices = JSON::array();
  std::vector<std::array<int64_t, 2>> totals(graph.memory.size());
  for (const GRAPH_NODE& node : graph.nodes) {
    for (const int64_t device : node.devices) {
      if (device < 0 || device >= std::ssize(totals)) continue;
      totals[static_cast<size_t>(device)][0] += node.flops;
      totals[static_cast<size_t>(device)][1] += Bytes_sent(node, device);
    }
  }
  for (size_t i = 0; i < totals.size(); ++i) {
    const auto [weights, cache, workspace] = graph.memory[i];
    devices.push_back({{"id", i},
                       {"memory_bytes", weights + cache + workspace},
                       {"weights_bytes", weights},
                       {"cache_bytes", cache},
                       {"workspace_bytes", workspace},
                       {"flops", totals[i][0]},
                       {"bytes_sent", totals[i][1]}});
  }
  return devices;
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
                                  {"type", &node.type},
                                  {"strategy", &node.strategy},
                                  {"partial", &node.partial}})
    Read_field(json, key, *text);
  for (const auto& [key, texts] :
       {std::pair{"tags", &node.tags}, {"roles", &node.roles}, {"reads", &node.reads}, {"writes", &node.writes}})
    Read_field(json, key, *texts);
  for (const auto& [key, devices] :
       {std::pair{"devices", &node.devices}, {"source", &node.source}, {"destination", &node.destination}})
    Read_field(json, key, *devices);
  for (const auto& [key, number] : {std::pair{"step", &step}, {"flops", &node.flops}, {"bytes", &node.bytes}})
    Read_field(json, key, *number);
  Read_field(json, "is_distributed", node.is_distributed);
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
  JSON mesh;
  for (const STRATEGY strategy : STRATEGIES) mesh[std::string(Name_of(strategy))] = graph.mesh[strategy];
  text += fmt::format("\"mesh\": {},\n", line(mesh));
  if (!graph.memory.empty()) text += fmt::format("\"devices\": [\n{}\n],\n", Join(Devices_json(graph), ",\n", line));
  if (graph.inputs) text += fmt::format("\"inputs\": {},\n", line(*graph.inputs));
  return text +
         fmt::format("\"nodes\": [\n{}\n],\n\"edges\": [{}],\n\"critical_path\": [{}]\n}}\n",
                     Join(graph.nodes, ",\n", [&](const GRAPH_NODE& node) { return line(Node_json(node)); }),
                     Join(graph.edges, ",",
                          [&](const auto& edge) { return fmt::format("[{},{}]", id(edge.first), id(edge.second)); }),
                     Join(Critical_path(graph), ",", id));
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
  if (json.contains("mesh")) {
    for (const STRATEGY strategy : STRATEGIES)
      Within([] { return "mesh"; },
             [&] { Read_field(json["mesh"], std::string(Name_of(strategy)).c_str(), graph.mesh[strategy]); });
    graph.mesh.Check();
  }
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
