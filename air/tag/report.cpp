#include "air/tag/report.h"

#include <algorithm>
#include <set>

#include "air/base/json.h"
#include "air/base/text.h"

namespace air::tag {
namespace {

using LABELS = ID_MAP<SOURCE_ID, std::string>;

JSON Names(const LABELS& labels, const std::vector<SOURCE_ID>& operations) {
  return Mapped(operations, [&](SOURCE_ID id) { return labels[id]; });
}

JSON Names(const DATA_FLOW& flow, const TENSOR_IDS& tensors) {
  return Mapped(tensors, [&](TENSOR_ID id) { return flow[id].name; });
}

JSON Tensor_json(const DATA_FLOW& flow, const LABELS& labels, TENSOR_ID id) {
  JSON entry = {{"tags", flow.Tags(id)}, {"type", Name_of(flow[id].role)}};
  if (flow[id].producer) entry["producer"] = labels[flow[id].producer];
  entry["consumers"] = Names(labels, flow[id].consumers);
  return entry;
}

// Each direction that was asked for, under its name.
std::vector<std::pair<std::string, const LINEAGE*>> Sides(const LINEAGE_REPORT& report) {
  std::vector<std::pair<std::string, const LINEAGE*>> sides;
  if (report.upstream) sides.emplace_back("upstream", &*report.upstream);
  if (report.downstream) sides.emplace_back("downstream", &*report.downstream);
  return sides;
}

std::string Lineage_json(const DATA_FLOW& flow, const LINEAGE_REPORT& report) {
  const LABELS labels = Labels(flow.Sources());
  JSON json = {{"format", "airc-lineage"},
               {"version", TAGS_VERSION},
               {"subject", report.subject},
               {"tensors", Names(flow, report.start)}};
  for (const auto& [side, lineage] : Sides(report)) {
    JSON tensors = JSON::array();
    for (const LINEAGE::STEP step : lineage->tensors) {
      tensors.push_back(
          {{"name", flow[step.tensor].name}, {"type", Name_of(flow[step.tensor].role)}, {"distance", step.distance}});
    }
    json[side] = {
        {"modules", lineage->modules}, {"operations", Names(labels, lineage->operations)}, {"tensors", tensors}};
  }
  return Json_text(json);
}

std::string Lineage_lines(const DATA_FLOW& flow, const LINEAGE_REPORT& report) {
  const auto describe = [&](TENSOR_ID id) {
    const TENSOR& tensor = flow[id];
    if (!tensor.producer) return fmt::format("{} ({})", Printable(tensor.name), Name_of(tensor.role));
    const SOURCE_OP& op = flow.Sources()[tensor.producer];
    return fmt::format("{} ({} in {})", Printable(tensor.name), Printable(op.type), Printable(Own_modules(op)[0]));
  };
  std::string text;
  for (const TENSOR_ID id : report.start) text += describe(id) + "\n";
  for (const auto& [side, lineage] : Sides(report)) {
    text += fmt::format("\n{}: {} tensor(s), {} module(s), the nearest first\n", side, lineage->tensors.size(),
                        lineage->modules.size());
    if (report.is_by_module) {
      for (const std::string& module : lineage->modules) text += "  " + Printable(module) + "\n";
    } else {
      for (const LINEAGE::STEP step : lineage->tensors)
        text += fmt::format("{:>6}  {}\n", step.distance, describe(step.tensor));
    }
  }
  return text;
}

std::string Lineage_dot(const DATA_FLOW& flow, const LINEAGE_REPORT& report) {
  std::set<SOURCE_ID> operations(report.inside.operations.begin(), report.inside.operations.end());
  std::set<TENSOR_ID> tensors(report.start.begin(), report.start.end());
  tensors.insert(report.inside.internals.begin(), report.inside.internals.end());
  std::vector<std::string> modules;
  for (const SOURCE_ID op : operations) std::ranges::move(Own_modules(flow.Sources()[op]), std::back_inserter(modules));
  for (const auto& side : Sides(report)) {
    operations.insert(side.second->operations.begin(), side.second->operations.end());
    for (const LINEAGE::STEP step : side.second->tensors) tensors.insert(step.tensor);
    modules.insert(modules.end(), side.second->modules.begin(), side.second->modules.end());
  }
  if (report.is_by_module) {
    std::vector<DEPENDENCY> edges = flow.Dependencies();
    const std::set known(modules.begin(), modules.end());
    for (DEPENDENCY& edge : edges) std::erase_if(edge.tensors, [&](TENSOR_ID id) { return !tensors.contains(id); });
    std::erase_if(edges, [&](const DEPENDENCY& edge) {
      return edge.tensors.empty() || !known.contains(edge.from) || !known.contains(edge.to);
    });
    return Dependencies_text(flow, modules, edges, FORM::DOT);
  }

  std::string text = "digraph lineage {\n  node [shape=box, style=rounded];\n";
  for (const TENSOR_ID id : tensors) {
    const bool is_start = std::ranges::count(report.start, id) != 0;
    const std::string place =
        flow[id].producer ? Own_modules(flow.Sources()[flow[id].producer])[0] : std::string(Name_of(flow[id].role));
    text +=
        fmt::format("  t{} [label={}{}];\n", id.Value(), Dot_string(Printable(flow[id].name) + "\n" + Printable(place)),
                    is_start ? ", style=\"rounded,filled\", fillcolor=gold" : "");
  }
  for (const SOURCE_ID op : operations) {
    for (const TENSOR_ID from : flow.Inputs(op)) {
      for (const TENSOR_ID to : flow.Outputs(op)) {
        if (!tensors.contains(from) || !tensors.contains(to)) continue;
        text +=
            fmt::format("  t{} -> t{} [label={}];\n", from.Value(), to.Value(), Dot_string(flow.Sources()[op].type));
      }
    }
  }
  return text + "}\n";
}

}  // namespace

std::string Tags_json(const DATA_FLOW& flow, const std::vector<SOURCE_ID>& operations) {
  const SOURCE_TAB& sources = flow.Sources();
  const LABELS labels = Labels(sources);
  const bool is_whole = operations.size() == sources.Operations().size();
  JSON nodes = JSON::object();
  ID_MAP<TENSOR_ID, bool> is_touched;
  ID_MAP<SOURCE_ID, bool> is_listed;
  bool has_root = false;
  for (const SOURCE_ID id : operations) {
    const SOURCE_OP& op = sources[id];
    JSON entry = {{"op_type", op.type}, {"tags", op.tags}, {"inputs", op.inputs}, {"outputs", op.outputs}};
    if (!op.aliases.empty()) entry["aliases"] = op.aliases;
    Append(nodes, labels[id], std::move(entry));
    for (const TENSOR_ID tensor : flow.Inputs(id)) is_touched[tensor] = true;
    for (const TENSOR_ID tensor : flow.Outputs(id)) is_touched[tensor] = true;
    is_listed[id] = true;
    has_root = has_root || Own_modules(op)[0] == "/";
  }
  JSON tensors = JSON::object();
  for (size_t i = 0; i < flow.Tensors().size(); ++i) {
    const TENSOR_ID id(i);
    if (is_whole || is_touched[id]) Append(tensors, flow[id].name, Tensor_json(flow, labels, id));
  }
  JSON subgraphs = JSON::object();
  const MODULE_TREE tree(sources);
  for (const MODULE& module : tree.Modules()) {
    if ((module.depth == 0 && !has_root) ||
        !std::ranges::all_of(module.operations, [&](SOURCE_ID id) { return is_listed[id]; }))
      continue;
    const SUBGRAPH part = flow.Subgraph(module.operations);
    Append(subgraphs, module.path,
           {{"operations", Names(labels, part.operations)},
            {"input_tensors", Names(flow, part.inputs)},
            {"output_tensors", Names(flow, part.outputs)},
            {"internal_tensors", Names(flow, part.internals)}});
  }
  return Json_text({{"format", TAGS_FORMAT},
                    {"version", TAGS_VERSION},
                    {"node_tags", std::move(nodes)},
                    {"tensor_tags", std::move(tensors)},
                    {"subgraph_info", std::move(subgraphs)}});
}

std::string Lineage_text(const DATA_FLOW& flow, const LINEAGE_REPORT& report, FORM form) {
  return (form == FORM::JSON ? Lineage_json : form == FORM::DOT ? Lineage_dot : Lineage_lines)(flow, report);
}

std::string Dependencies_text(const DATA_FLOW& flow, const std::vector<std::string>& modules,
                              const std::vector<DEPENDENCY>& edges, FORM form) {
  std::map<std::string, size_t> numbers;
  std::vector<std::string> distinct;
  for (const std::string& module : modules) {
    if (numbers.emplace(module, numbers.size()).second) distinct.push_back(module);
  }
  if (form == FORM::JSON) {
    JSON list = JSON::array();
    for (const DEPENDENCY& edge : edges)
      list.push_back({{"from", edge.from}, {"to", edge.to}, {"tensors", Names(flow, edge.tensors)}});
    return Json_text({{"format", "airc-deps"}, {"version", TAGS_VERSION}, {"modules", distinct}, {"edges", list}});
  }
  std::string text;
  if (form == FORM::DOT) {
    for (const std::string& module : distinct)
      text += fmt::format("  m{} [label={}];\n", numbers.at(module), Dot_string(Printable(module)));
    for (const DEPENDENCY& edge : edges)
      text += fmt::format("  m{} -> m{};\n", numbers.at(edge.from), numbers.at(edge.to));
    return "digraph modules {\n  node [shape=box];\n" + text + "}\n";
  }
  std::vector<std::string> needs(distinct.size());
  for (const DEPENDENCY& edge : edges) {
    needs[numbers.at(edge.to)] +=
        fmt::format("  <- {}: {}\n", Printable(edge.from),
                    Join(edge.tensors, ", ", [&](TENSOR_ID id) { return Printable(flow[id].name); }));
  }
  for (size_t i = 0; i < distinct.size(); ++i) text += Printable(distinct[i]) + "\n" + needs[i];
  return text;
}

}  // namespace air::tag
