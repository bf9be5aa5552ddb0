#include "air/onnx/graph_importer.h"

#include <algorithm>

#include "air/base/text.h"
#include "air/onnx/idioms.h"
#include "air/onnx/proto.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

// Whether it comes from inputs through small tensors alone, as a shape or a list of axes does, and data does not.
bool Is_shape_like(NODE_PTR tensor) {
  const auto is_small = [](NODE_PTR node) {
    const EXPR elements = node.Type().Elements();
    return node.Is(OPCODE::CONSTANT) || (elements.Range().min <= SIZE_VALUES::MAX_ELEMENTS && !elements.Is_measured() &&
                                         (elements.Constant() || node.Rank() == 1) && !node.Is(OPCODE::MUTABLE));
  };
  return !Inputs_behind(tensor).empty() && std::ranges::all_of(Subtree(tensor), is_small);
}

}  // namespace

std::vector<std::string> Inputs_behind(NODE_PTR tensor) {
  const NODES params = Filtered(Subtree(tensor), [](NODE_PTR node) { return node.Is(OPCODE::PARAM); });
  return Mapped(params, [](NODE_PTR param) { return std::string(param.Sym().Name()); });
}

GRAPH_IMPORTER::GRAPH_IMPORTER(TENSOR_BUILDER& build, const CALLEES& callees, const INTERFACE& interface,
                               TENSOR_READER& tensors, const VALUES& values, int64_t opset)
    : _build(build),
      _callees(callees),
      _interface(interface),
      _tensors(tensors),
      _sizes(build.Func()),
      _outermost{&values, nullptr, opset} {}

NODES GRAPH_IMPORTER::Import_operation(const NODE_PROTO& node, const NODES& inputs) {
  _scope = &_outermost;  // An earlier operation may have failed halfway.
  _rounds.clear();
  return Import_node(node, inputs);
}

std::string GRAPH_IMPORTER::Name_sizes(std::string name) {
  _size_names.resize(_build.Glob().Dims().size(), _size_name);
  return std::exchange(_size_name, std::move(name));
}

NODES GRAPH_IMPORTER::Import_node(const NODE_PROTO& node, const NODES& inputs) {
  const auto named = std::ranges::find_if_not(node.outputs, &std::string_view::empty);
  const std::string outer_name = Name_sizes(std::string(named == node.outputs.end() ? "" : *named));
  NODES outputs;
  if (const FUNCTION_PROTO* function = _callees.Function(node)) {
    if (inputs.size() > function->inputs.size()) Fail("its function takes only {} inputs", function->inputs.size());
    NODES arguments = inputs;
    arguments.resize(function->inputs.size());
    outputs =
        Import_scope(Instantiate(*function, node), arguments, nullptr, function->opset > 0 ? function->opset : Opset());
  } else {
    ONNX_CALL call(*this, node, inputs);
    call.Set_output(0, Operators().at(Operator_name(node))(call));
    outputs.resize(call.Outputs().rbegin()->first + 1);
    for (const auto& [position, value] : call.Outputs()) outputs[position] = value;
  }
  Name_sizes(outer_name);
  outputs.resize(node.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs[i].empty()) outputs[i] = {};
    if (!node.outputs[i].empty() && !outputs[i]) Fail("it has no output {}", i);
  }
  return outputs;
}

NODES GRAPH_IMPORTER::Import_graph(const GRAPH_PROTO& graph, const NODES& inputs, EXPR round) {
  const size_t measured = _measured.size();
  if (round) _rounds.push_back(round);
  NODES outputs = Import_scope(graph, inputs, _scope, Opset());
  if (round) _rounds.pop_back();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i]) Fail("nothing makes the tensor {}", Quote(graph.outputs[i].name));
  }
  // The graph may not run, and then nothing in it is measured.
  for (; _measured.size() > measured; _measured.pop_back()) _sizes.Assume(_measured.back(), std::nullopt);
  return outputs;
}

NODES GRAPH_IMPORTER::Import_scope(const GRAPH_PROTO& graph, const NODES& inputs, const SCOPE* outer, int64_t opset) {
  VALUES values;
  for (const TENSOR_PROTO& tensor : graph.initializers) values[tensor.name] = _build.Constant(_tensors.Read(tensor));
  for (const SPARSE_PROTO& tensor : graph.sparse_initializers)
    values[tensor.values.name] = _build.Constant(_tensors.Read(tensor));
  if (inputs.size() > graph.inputs.size())
    Fail("its graph takes {} inputs, not {}", graph.inputs.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i].name] = inputs[i];

  const SCOPE scope{&values, outer, opset};
  const SCOPE* const caller = std::exchange(_scope, &scope);
  for (const size_t index : Needed_nodes(graph)) {
    const NODE_PROTO& node = graph.nodes[index];
    Within([&] { return fmt::format("its {} {}", Printable(node.op_type), Quote(node.name)); },
           [&] {
             const auto value = [&](std::string_view name) { return name.empty() ? NODE_PTR() : Value(name); };
             const NODES results = Import_node(node, Mapped(node.inputs, value));
             for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = results[i];
           });
  }
  NODES outputs = Mapped(graph.outputs, [&](const VALUE_PROTO& output) { return Value(output.name); });
  _scope = caller;
  return outputs;
}

NODE_PTR GRAPH_IMPORTER::Find(std::string_view name) const {
  for (const SCOPE* scope = _scope; scope != nullptr; scope = scope->outer) {
    if (const auto found = scope->values->find(name); found != scope->values->end()) return found->second;
  }
  return {};
}

// Null for an input that the call of a function leaves out.
NODE_PTR GRAPH_IMPORTER::Value(std::string_view name) const {
  for (const SCOPE* scope = _scope; scope != nullptr; scope = scope->outer) {
    if (scope->values->contains(name)) return Find(name);
  }
  Fail("nothing makes the tensor {}", Quote(name));
}

bool GRAPH_IMPORTER::Can_bind(NODE_PTR tensor) const {
  return Is_shape_like(tensor) && _interface.Has_offers(Inputs_behind(tensor));
}

void GRAPH_IMPORTER::Measure_elements(NODE_PTR tensor) {
  const NODE_PTR flat = _build.Reshape(tensor, {tensor.Type().Elements()});
  EXPRS elements;
  while (flat.Shape()[0] != std::ssize(elements)) {
    const NODE_PTR element = Picked(_build, flat, 0, _build.Glob().Int(std::ssize(elements)));
    elements.push_back(
        Measure(_build, element, tensor.Dtype() == DTYPE::BOOL ? _build.Glob().Int(1) : Size_bound(), _size_name));
  }
  _sizes.Assume(tensor, elements);
  _measured.push_back(tensor);
}

// Measuring where the data comes in, and not the whole shape, keeps what is known of the other sizes.
std::optional<EXPRS> GRAPH_IMPORTER::Measured_sizes(NODE_PTR tensor) {
  if (_sizes.Of(tensor) || !SIZE_VALUES::May_know(tensor) || Is_shape_like(tensor)) return _sizes.Of(tensor);
  std::map<NODE_ID, NODE_PTR> unknown;
  for (NODES pending = {tensor}; !pending.empty();) {
    const NODE_PTR node = pending.back();
    pending.pop_back();
    if (_sizes.Of(node) || !unknown.emplace(node.Id(), node).second) continue;
    const NODES operands = node.Operands();
    if (node.Is(OPCODE::MAP) && std::ranges::all_of(operands, SIZE_VALUES::May_know))
      pending.insert(pending.end(), operands.begin(), operands.end());
  }
  for (const auto& entry : unknown) {
    if (!_sizes.Of(entry.second)) Measure_elements(entry.second);
  }
  return _sizes.Of(tensor);
}

void GRAPH_IMPORTER::Check_bounds(const FUNC_SCOPE& func) const {
  const auto is_unbounded = [](EXPR size) { return size.Upper_bound().Range().min >= DIM_DATA::LIMIT / 1024; };
  for (const NODE_PTR node : func.Nodes()) {
    for (const EXPR size : node.Type().Is(TYPE_KIND::TENSOR) ? node.Shape() : EXPRS()) {
      for (const DIM_ID dim : size.Dims()) {
        const EXPR own = func.Glob().Dim(dim);
        if (!own.Is_measured() || own.Upper_bound().Range().min < DIM_DATA::LIMIT - 1 || !is_unbounded(size)) continue;
        const std::string& name = _size_names[dim.Value()];
        Fail(
            "the size of {} is known only when the model runs, so its memory needs a bound; give one with --dim {}, "
            "or fix what it depends on with --dim or --const",
            Quote(name), Quote(name + "=0:N"));
      }
    }
  }
}

}  // namespace air::onnx
