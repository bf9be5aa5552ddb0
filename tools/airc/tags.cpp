// The commands that read only the source model: tags, extract, lineage and deps.
#include <set>

#include "air/base/text.h"
#include "air/tag/report.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

std::vector<SOURCE_ID> Selected(const tag::DATA_FLOW& flow, const MODEL_OPTIONS& options) {
  if (options.modules.empty()) return flow.Sources().Operations();
  return Within([&] { return options.path; }, [&] { return tag::Select(flow.Sources(), options.modules); });
}

tag::FORM Form(const QUERY_OPTIONS& options) {
  return options.format == "json" ? tag::FORM::JSON : options.format == "dot" ? tag::FORM::DOT : tag::FORM::TEXT;
}

}  // namespace

int Tags(const TAGS_OPTIONS& options) {
  const tag::DATA_FLOW flow = Load_flow(options.model);
  const std::string text = tag::Tags_json(flow, Selected(flow, options.model));
  if (options.output.empty()) {
    fmt::print("{}", text);
  } else {
    Write_report(options.model, options.output, text);
  }
  return 0;
}

int Extract(const TAGS_OPTIONS& options) {
  if (!Is_onnx(options.model)) throw USAGE_ERROR("extract copies the nodes of an ONNX model, and this is not one");
  onnx::Extract(options.model.path, Import_options(options.model), options.output);
  const tag::DATA_FLOW part = onnx::Read_flow(options.output);
  fmt::print("{}: {} operations\n", options.output, part.Sources().Operations().size());
  for (const tag::TENSOR& tensor : part.Tensors()) {
    if (tensor.role == tag::ROLE::MODEL_INPUT || tensor.is_output)
      fmt::print("{:<7} {}\n", tensor.is_output ? "output" : "input", Printable(tensor.name));
  }
  return 0;
}

int Lineage(const QUERY_OPTIONS& options) {
  if (options.tensor.empty() == options.model.modules.empty()) throw USAGE_ERROR("give either a TENSOR or --module");
  const tag::DATA_FLOW flow = Load_flow(options.model);
  tag::LINEAGE_REPORT report{options.tensor, {}, {}, {}, options.by == "module"};
  tag::SUBGRAPH part;
  if (options.tensor.empty()) {
    part = report.inside = flow.Subgraph(Selected(flow, options.model));
    report.subject = Join(options.model.modules);
    report.start = part.inputs;
    report.start.insert(report.start.end(), part.outputs.begin(), part.outputs.end());
  } else {
    report.start = {Within([&] { return options.model.path; }, [&] { return flow.Get(options.tensor); })};
    part.inputs = part.outputs = report.start;
  }
  if (options.direction != "down") report.upstream = flow.Lineage(part.inputs, tag::DIRECTION::UPSTREAM, options.depth);
  if (options.direction != "up")
    report.downstream = flow.Lineage(part.outputs, tag::DIRECTION::DOWNSTREAM, options.depth);
  fmt::print("{}", tag::Lineage_text(flow, report, Form(options)));
  return 0;
}

int Deps(const QUERY_OPTIONS& options) {
  const tag::DATA_FLOW flow = Load_flow(options.model);
  std::vector<std::string> modules;
  for (const SOURCE_ID id : Selected(flow, options.model)) {
    for (const std::string& path : tag::Own_modules(flow.Sources()[id]))
      modules.push_back(tag::Ancestor(path, options.depth));
  }
  // With --module, the graph is those modules and their neighbours.
  const std::set<std::string> own(modules.begin(), modules.end());
  std::vector<tag::DEPENDENCY> edges = flow.Dependencies(options.depth);
  std::erase_if(edges, [&](const tag::DEPENDENCY& edge) { return !own.contains(edge.from) && !own.contains(edge.to); });
  for (const tag::DEPENDENCY& edge : edges) modules.insert(modules.end(), {edge.from, edge.to});
  fmt::print("{}", tag::Dependencies_text(flow, modules, edges, Form(options)));
  return 0;
}

}  // namespace air::driver
