#include "air/onnx/operators.h"

#include <algorithm>

#include "air/base/text.h"
#include "air/onnx/import.h"
#include "air/onnx/node_tags.h"

namespace air::onnx {
namespace {

constexpr int64_t NEWEST_OPSET = 27;

constexpr std::array<std::pair<std::string_view, OPERATORS (*)()>, 23> FAMILIES = {{
    {"Arithmetic, logic and casts", Elementwise_operators},
    {"Activations", Activation_operators},
    {"Shapes and constants", Shape_operators},
    {"Indexing", Indexing_operators},
    {"Rearranging", Rearranging_operators},
    {"Scattering and accumulating", Scatter_operators},
    {"Reductions and losses", Reduction_operators},
    {"Normalisation", Normalisation_operators},
    {"Sorting and selecting", Selection_operators},
    {"Linear algebra", Linear_operators},
    {"Attention", Attention_operators},
    {"Convolution and pooling", Window_operators},
    {"Resizing", Resize_operators},
    {"Sampling images", Sampling_operators},
    {"Signals and n-grams", Signal_operators},
    {"Recurrent layers", Recurrent_operators},
    {"Control flow", Control_operators},
    {"Sequences and optionals", Sequence_operators},
    {"Random numbers", Random_operators},
    {"Quantised", Quantised_operators},
    {"Fused by ONNX Runtime", Fused_operators},
    {"ONNX Runtime's transformer blocks", Transformer_operators},
    {"Classical machine learning", Classical_operators},
}};

OPERATORS All_operators() {
  OPERATORS all;
  for (const auto& family : FAMILIES) all.merge(family.second());
  return all;
}

// Walks all that a node holds or calls, each function once.
class SURVEY {
 public:
  struct SIZE {
    int64_t nodes = 0;
    int depth = 0;
  };

  explicit SURVEY(const CALLEES& callees) : _callees(callees) {}

  // `owner` is the node of the model itself that this one is, or is part of.
  void Add(SIZE& total, const NODE_PROTO& node, const NODE_PROTO& owner, int depth) {
    const auto add = [&](SIZE inner) { total = {total.nodes + inner.nodes, std::max(total.depth, inner.depth + 1)}; };
    ++total.nodes;
    if (const FUNCTION_PROTO* function = _callees.Function(node)) {
      const auto [entry, is_new] = _sizes.try_emplace(function);
      if (is_new) entry->second = Of(*function, owner, depth + 1);
      if (!entry->second) Fail("the function {} calls itself", Quote(node.op_type));
      add(*entry->second);
    } else if (!_callees.Operators().contains(Operator_name(node))) {
      missing[Printable(Operator_name(node))].push_back(&owner);
    } else {
      for (const ATTRIBUTE_PROTO& attribute : node.attributes) {
        if (!Is_known_attribute(Operator_name(node), attribute.name))
          unknown[fmt::format("{} of {}", Quote(attribute.name), Operator_name(node))].push_back(&owner);
      }
    }
    for (const ATTRIBUTE_PROTO& attribute : node.attributes) {
      for (const GRAPH_PROTO& graph : attribute.graphs) add(Of(graph, owner, depth + 1));
    }
    Check_limits(total.nodes, total.depth);
  }

  // The nodes that have each operator, or each attribute, which airc lacks.
  using USES = std::map<std::string, std::vector<const NODE_PROTO*>>;
  USES missing, unknown;

 private:
  static void Check_limits(int64_t nodes, int depth) {
    if (nodes > CALLEES::MAX_NODES) Fail("the model has more than {} nodes, with its functions", CALLEES::MAX_NODES);
    if (depth > CALLEES::MAX_DEPTH) Fail("graphs and functions are nested more than {} deep", CALLEES::MAX_DEPTH);
  }

  SIZE Of(const GRAPH_PROTO& graph, const NODE_PROTO& owner, int depth) {
    Check_limits(0, depth);
    SIZE total;
    for (const size_t index : Needed_nodes(graph)) Add(total, graph.nodes[index], owner, depth);
    return total;
  }

  const CALLEES& _callees;
  std::map<const FUNCTION_PROTO*, std::optional<SIZE>> _sizes;  // Unset while it is being walked.
};

void Resolve_references(GRAPH_PROTO& graph, const FUNCTION_PROTO& function, const NODE_PROTO& call) {
  for (NODE_PROTO& node : graph.nodes) {
    std::vector<ATTRIBUTE_PROTO> resolved;
    for (ATTRIBUTE_PROTO& attribute : node.attributes) {
      for (GRAPH_PROTO& inner : attribute.graphs) Resolve_references(inner, function, call);
      if (attribute.reference.empty()) {
        resolved.push_back(std::move(attribute));
        continue;
      }
      for (const auto* given : {&call.attributes, &function.defaults}) {
        const auto value = std::ranges::find(*given, attribute.reference, &ATTRIBUTE_PROTO::name);
        if (value == given->end()) continue;
        if (!value->graphs.empty()) Fail("a function cannot take a graph, as it does in {}", Quote(value->name));
        resolved.emplace_back(*value).name = attribute.name;
        break;
      }
    }
    node.attributes = std::move(resolved);
  }
}

}  // namespace

CALLEES::CALLEES(const MODEL_PROTO& model) : _model(model), _operators(All_operators()) {
  for (const FUNCTION_PROTO& function : model.functions)
    _functions[{function.domain, function.name, function.overload}] = &function;
}

const FUNCTION_PROTO* CALLEES::Function(const NODE_PROTO& node) const {
  const auto found = _functions.find({node.domain, node.op_type, node.overload});
  return found == _functions.end() ? nullptr : found->second;
}

void CALLEES::Check(const std::vector<size_t>& needed) const {
  SURVEY survey(*this);
  SURVEY::SIZE total;
  for (const size_t index : needed) survey.Add(total, _model.nodes[index], _model.nodes[index], 0);
  const auto refuse = [&](const SURVEY::USES& uses, std::string_view noun, std::string_view remark) {
    if (uses.empty()) return;
    Fail("{} {}{} not supported{}:\n{}", uses.size(), noun, uses.size() == 1 ? " is" : "s are", remark,
         Join(uses, "\n", [&](const auto& entry) {
           return fmt::format("{}: {} node(s), first {}", entry.first, entry.second.size(),
                              Source_op(_model, *entry.second[0]).Describe());
         }));
  };
  refuse(survey.missing, "operator", " (`airc operators` lists those that are)");
  const auto is_standard = [&](size_t index) { return Is_default_domain(_model.nodes[index].domain); };
  if (_model.opset <= 0 && std::ranges::any_of(needed, is_standard))
    Fail("the model names no ONNX opset; is the file truncated?");
  if (_model.opset > NEWEST_OPSET)
    Fail("opset {} is newer than {}, the last that airc knows", _model.opset, NEWEST_OPSET);
  refuse(survey.unknown, "attribute", ", and could change the result");
}

std::string Operator_name(const NODE_PROTO& node) {
  return Is_default_domain(node.domain) ? std::string(node.op_type) : fmt::format("{}.{}", node.domain, node.op_type);
}

GRAPH_PROTO Instantiate(const FUNCTION_PROTO& function, const NODE_PROTO& call) {
  GRAPH_PROTO graph = static_cast<const GRAPH_PROTO&>(function);
  Resolve_references(graph, function, call);
  return graph;
}

std::vector<OPERATOR_FAMILY> Supported_operators() {
  std::vector<OPERATOR_FAMILY> families;
  for (const auto& [title, operators] : FAMILIES) {
    OPERATOR_FAMILY& family = families.emplace_back(OPERATOR_FAMILY{title, {}});
    for (const auto& entry : operators()) family.names.push_back(entry.first);
  }
  return families;
}

}  // namespace air::onnx
