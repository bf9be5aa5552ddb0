#pragma once

#include <map>

#include "air/onnx/graph_importer.h"

namespace air::onnx {

using INTS = std::vector<int64_t>;

// An operator needed a value at compile time, and `tensor` has none.
class NOT_CONSTANT : public std::exception {
 public:
  NOT_CONSTANT(NODE_PTR needed, std::string_view tensor_name) : tensor(needed), name(tensor_name) {}

  NODE_PTR tensor;
  std::string_view name;
};

// One node of the model, as its operator's function sees it.
class ONNX_CALL {
 public:
  ONNX_CALL(GRAPH_IMPORTER& context, const NODE_PROTO& node, VALUES inputs)
      : _context(context), _node(node), _inputs(std::move(inputs)) {}

  GRAPH_IMPORTER& Context() const { return _context; }
  TENSOR_BUILDER& Builder() const { return _context.Builder(); }
  GLOB_SCOPE& Glob() const { return Builder().Glob(); }
  TENSOR_READER& Tensors() const { return _context.Tensors(); }
  int64_t Opset() const { return _context.Opset(); }
  ONNX_CALL With_inputs(const NODES& inputs) const { return With_values({inputs.begin(), inputs.end()}); }
  ONNX_CALL With_values(VALUES inputs) const { return {_context, _node, std::move(inputs)}; }
  // What another operator makes of these inputs, with this node's attributes.
  NODE_PTR As(std::string_view name, const NODES& inputs) const;

  bool Has_input(size_t position) const { return position < _inputs.size() && _inputs[position]; }
  NODE_PTR Input(size_t position) const;
  NODE_PTR Optional(size_t position) const { return Has_input(position) ? Input(position) : NODE_PTR(); }
  size_t Input_count() const { return _inputs.size(); }
  // Fails for another rank.
  NODE_PTR Input(size_t position, size_t rank) const;
  const SEQUENCE& Sequence(size_t position) const;
  // Of any kind, and absent ones too.
  const VALUES& Values() const { return _inputs; }
  // The type of which an input holds the codes, or null.
  const SMALL_TYPE* Small_type(size_t position) const {
    return Has_input(position) ? _inputs[position].small_type : nullptr;
  }
  // The levels behind an input. They are null unless it is a dequantised tensor, or a view of one.
  QUANTISED Levels(size_t position) const;
  // What the levels stand for, in f32. Levels finds them again.
  NODE_PTR Dequantised(const QUANTISED& tensor) const;
  // At least one, and none absent.
  NODES Inputs() const;
  // The elements of an input that decides a shape.
  EXPRS Sizes(size_t position) const;
  EXPR Size(size_t position) const;
  // Whether those are known without running the model.
  bool Has_sizes(size_t position) const;
  INTS Constant_ints(size_t position) const;
  HOST_TENSOR Constant(size_t position) const;
  // A list that later opsets moved from an attribute to an input. Nothing if both are absent.
  std::optional<EXPRS> Sizes(std::string_view attribute, size_t position) const;
  std::optional<INTS> Constant_ints(std::string_view attribute, size_t position) const;

  const ATTRIBUTE_PROTO* Attribute(std::string_view name) const;
  int64_t Int(std::string_view name) const;
  int64_t Int(std::string_view name, int64_t absent) const;
  double Float(std::string_view name, double absent) const;
  INTS Ints(std::string_view name, const INTS& absent) const;
  // A number from 1 to the limit on dimensions.
  int64_t Count(std::string_view name, std::optional<int64_t> absent = {}) const;
  std::vector<double> Floats(std::string_view name) const;
  std::vector<std::string_view> Strings(std::string_view name) const;
  // One of the choices; the first if it is absent.
  std::string_view Choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  const GRAPH_PROTO& Graph(std::string_view name) const;
  std::string_view String(std::string_view name, std::string_view absent) const;

  // An operator's function returns its first output if that is a plain tensor, and gives any others here.
  size_t Output_count() const { return _node.outputs.size(); }
  bool Wants_output(size_t position) const { return position < Output_count() && !_node.outputs[position].empty(); }
  void Set_output(size_t position, VALUE value) { _outputs[position] = std::move(value); }
  NODE_PTR Output(size_t position) const { return _outputs.at(position).tensor; }
  const std::map<size_t, VALUE>& Outputs() const { return _outputs; }

 private:
  std::string_view Input_name(size_t position) const {
    return position < _node.inputs.size() ? _node.inputs[position] : "";
  }

  // Null if it is absent. Fails if it has another type, which would read as 0 or as empty.
  const ATTRIBUTE_PROTO* Typed(std::string_view name, ATTRIBUTE_PROTO::TYPE type, std::string_view described) const;

  GRAPH_IMPORTER& _context;
  const NODE_PROTO& _node;
  VALUES _inputs;
  std::map<size_t, VALUE> _outputs;
};

// Sets all of the call's outputs, for its function to return.
NODE_PTR Give(ONNX_CALL& call, const VALUES& outputs);
// Fails for any other kind of value.
NODES Plain_tensors(const VALUES& values);

// A negative axis counts from the end.
size_t Axis(int64_t axis, size_t rank);
// The same for several: sorted, and none repeated.
INTS Axes(INTS axes, size_t rank);
// first, first + 1, ..., rank - 1
INTS Axes_from(size_t first, size_t rank);

}  // namespace air::onnx
