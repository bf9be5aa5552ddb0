#include "air/onnx/graph_importer.h"

#include <algorithm>

#include "air/base/text.h"
#include "air/ir/expr_facts.h"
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

GRAPH_IMPORTER::GRAPH_IMPORTER(TENSOR_BUILDER& build, const CALLEES& callees, INTERFACE& interface,
                               TENSOR_READER& tensors, const NAMES& values, int64_t opset)
    : _build(build),
      _callees(callees),
      _interface(interface),
      _tensors(tensors),
      _sizes(build.Func()),
      _outermost{&values, nullptr, opset} {}

VALUES GRAPH_IMPORTER::Import_operation(const NODE_PROTO& node, const VALUES& inputs) {
  _scope = &_outermost;  // An earlier operation may have failed halfway.
  _rounds.clear();
  _operation = &node;
  return Import_node(node, inputs);
}

VALUE GRAPH_IMPORTER::Stored(const TENSOR_PROTO& tensor) {
  const SMALL_TYPE* type = SMALL_TYPE::Of(tensor.data_type);
  if (type == nullptr || type->bits == 8) return {_build.Constant(_tensors.Read(tensor)), type};
  return {Unpacked(_build, _build.Constant(_tensors.Packed(tensor)), _build.Glob().Ints(tensor.dims), *type), type};
}

std::string GRAPH_IMPORTER::Name_sizes(std::string name) {
  _size_names.resize(_build.Glob().Dims().size(), _size_name);
  return std::exchange(_size_name, std::move(name));
}

VALUES GRAPH_IMPORTER::Call_operator(const NODE_PROTO& node, const VALUES& inputs) {
  const std::string name = Operator_name(node);
  const auto small = std::ranges::find_if(inputs, [](const VALUE& input) { return input.small_type != nullptr; });
  if (small != inputs.end() && !Moves_elements(name) && !Takes_small_types(name))
    Fail("it cannot take {}; cast or dequantise that first", small->small_type->name);
  ONNX_CALL call(*this, node, inputs);
  _has_refuted = false;
  try {
    const NODE_PTR first = Operators().at(name)(call);
    if (!call.Outputs().contains(0)) call.Set_output(0, first);
  } catch (const REFUTED&) {
    _has_refuted = true;
    throw;
  }
  VALUES outputs(call.Outputs().rbegin()->first + 1);
  for (const auto& [position, value] : call.Outputs()) {
    outputs[position] = value;
    if (small != inputs.end() && Moves_elements(name)) outputs[position].small_type = small->small_type;
  }
  return outputs;
}

VALUES GRAPH_IMPORTER::Import_node(const NODE_PROTO& node, const VALUES& inputs) {
  if (++_imported > 4 * CALLEES::MAX_NODES) Fail("its loops and branches are nested too deeply to find their shapes");
  const auto named = std::ranges::find_if_not(node.outputs, &std::string_view::empty);
  const std::string outer_name = Name_sizes(std::string(named == node.outputs.end() ? "" : *named));
  VALUES outputs;
  if (const FUNCTION_PROTO* function = _callees.Function(node)) {
    if (inputs.size() > function->inputs.size()) Fail("its function takes only {} inputs", function->inputs.size());
    VALUES arguments = inputs;
    arguments.resize(function->inputs.size());
    outputs =
        Import_scope(Instantiate(*function, node), arguments, nullptr, function->opset > 0 ? function->opset : Opset());
  } else {
    outputs = Call_operator(node, inputs);
  }
  Name_sizes(outer_name);
  outputs.resize(node.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs[i].empty()) outputs[i] = {};
    if (!node.outputs[i].empty() && !outputs[i]) Fail("it has no output {}", i);
  }
  return outputs;
}

VALUES GRAPH_IMPORTER::Import_graph(const GRAPH_PROTO& graph, const VALUES& inputs, EXPR round) {
  const size_t measured = _measured.size();
  if (round) _rounds.push_back(round);
  VALUES outputs = Import_scope(graph, inputs, _scope, Opset());
  if (round) _rounds.pop_back();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i]) Fail("nothing makes the tensor {}", Quote(graph.outputs[i].name));
  }
  Forget_measures(measured);  // The graph may not run, and then nothing in it is measured.
  return outputs;
}

void GRAPH_IMPORTER::Forget_measures(size_t kept) {
  for (; _measured.size() > kept; _measured.pop_back()) _sizes.Assume(_measured.back(), std::nullopt);
}

GRAPH_IMPORTER::MARK GRAPH_IMPORTER::Mark() const {
  const GLOB_SCOPE& glob = _build.Glob();
  return {_build.Func().Size(),
          glob.Requirements().size(),
          _measured.size(),
          DIM_ID(glob.Dims().size()),
          _scope,
          _rounds,
          _size_name};
}

void GRAPH_IMPORTER::Roll_back(const MARK& mark) {
  GLOB_SCOPE& glob = _build.Glob();
  // The builder merges no later work with what stands before an end.
  _build.Make(OPCODE::END_REPEAT, glob.None_type(), {}, _build.Fields().Expr(glob.Int(0)));
  for (size_t id = mark.nodes; id < _build.Func().Size(); ++id) _is_rolled_back[NODE_ID(id)] = true;
  for (size_t id = mark.dims.Value(); id < glob.Dims().size(); ++id) Retire(glob.Dim(DIM_ID(id)));
  glob.Take_requirements(mark.requirements);
  Forget_measures(mark.measured);
  _has_refuted = false;
  _scope = mark.scope;
  _rounds = mark.rounds;
  Name_sizes(mark.size_name);
}

FUNC_SCOPE GRAPH_IMPORTER::Kept_nodes() const {
  const FUNC_SCOPE& func = _build.Func();
  const auto is_constant = Constant_nodes(func);
  FUNC_SCOPE kept = Empty_like(func);
  BUILDER build(kept);
  ID_MAP<NODE_ID, NODE_PTR> images;
  for (const NODE_PTR node : func.Nodes()) {
    if (_is_rolled_back[node.Id()] && !is_constant[node.Id()]) continue;
    build.Bind(node);
    const NODE_PTR copy =
        build.Copy(node, Mapped(node.Operands(), [&](NODE_PTR operand) { return images[operand.Id()]; }), {});
    images[node.Id()] = copy;
  }
  return Compact(std::move(kept));
}

VALUES GRAPH_IMPORTER::Import_scope(const GRAPH_PROTO& graph, const VALUES& inputs, const SCOPE* outer, int64_t opset) {
  NAMES values;
  for (const TENSOR_PROTO& tensor : graph.initializers) values[tensor.name] = Stored(tensor);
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
             const auto value = [&](std::string_view name) { return name.empty() ? VALUE() : Value(name); };
             const VALUES results = Import_node(node, Mapped(node.inputs, value));
             for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = results[i];
           });
  }
  VALUES outputs = Mapped(graph.outputs, [&](const VALUE_PROTO& output) { return Value(output.name); });
  _scope = caller;
  return outputs;
}

VALUE GRAPH_IMPORTER::Find(std::string_view name) const {
  for (const SCOPE* scope = _scope; scope != nullptr; scope = scope->outer) {
    if (const auto found = scope->values->find(name); found != scope->values->end()) return found->second;
  }
  return {};
}

// Null for an input that the call of a function leaves out.
VALUE GRAPH_IMPORTER::Value(std::string_view name) const {
  for (const SCOPE* scope = _scope; scope != nullptr; scope = scope->outer) {
    if (scope->values->contains(name)) return Find(name);
  }
  Fail("nothing makes the tensor {}", Quote(name));
}

std::optional<bool> GRAPH_IMPORTER::Known_truth(NODE_PTR condition) {
  const auto known = condition ? Known_sizes(condition) : std::nullopt;
  if (!known || known->size() != 1 || !known->at(0).Constant()) return std::nullopt;
  return known->at(0) != 0;
}

void GRAPH_IMPORTER::Require_truth(NODE_PTR condition, bool truth, const std::string& reason) {
  const NODE_PTR flag = Converted(_build, _build.Reshape(condition, {}), DTYPE::BOOL);
  const auto known = Known_sizes(flag);
  const EXPR value = known ? known->at(0) : Measure(_build, flag, _build.Glob().Int(1), _size_name);
  _build.Glob().Require(truth ? value - 1 : -value, reason);
}

bool GRAPH_IMPORTER::Can_bind(NODE_PTR tensor) const {
  return Is_shape_like(tensor) && _interface.Has_offers(Inputs_behind(tensor));
}

void GRAPH_IMPORTER::Measure_elements(NODE_PTR tensor) {
  const NODE_PTR flat = _build.Reshape(tensor, {tensor.Type().Elements()});
  const std::optional<FRACTIONS> estimates = _sizes.Estimate(tensor);
  EXPRS elements;
  while (flat.Shape()[0] != std::ssize(elements)) {
    const FRACTION estimate = estimates ? estimates->at(elements.size()) : FRACTION();
    EXPR bound = tensor.Dtype() == DTYPE::BOOL ? _build.Glob().Int(1) : Size_bound();
    // Floats and the estimate each round a little.
    if (estimate.is_estimate && bound == DIM_DATA::LIMIT) bound = Max(estimate.numerator / estimate.denominator + 2, 0);
    const NODE_PTR element = Picked(_build, flat, 0, _build.Glob().Int(std::ssize(elements)));
    elements.push_back(estimates && !estimate.is_estimate ? estimate.numerator
                                                          : Measure(_build, element, bound, _size_name));
  }
  _sizes.Assume(tensor, elements);
  _measured.push_back(tensor);
}

// Measuring where the data comes in, and not the whole shape, keeps what is known of the other sizes.
std::optional<EXPRS> GRAPH_IMPORTER::Measured_sizes(NODE_PTR tensor) {
  if (_sizes.Of(tensor) || !SIZE_VALUES::May_know(tensor) || Can_bind(tensor)) return _sizes.Of(tensor);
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

}  // namespace air::onnx
