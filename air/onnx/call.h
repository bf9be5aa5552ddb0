#pragma once

#include <map>

#include "air/base/diagnostic.h"
#include "air/onnx/tensor_reader.h"
#include "air/tensor/builder.h"
#include "air/tensor/size_values.h"

namespace air::onnx {

using INTS = std::vector<int64_t>;

// An operator needed a value at compile time, and `tensor` has none.
class NOT_CONSTANT : public std::exception {
 public:
  NOT_CONSTANT(NODE_PTR needed, std::string_view tensor_name) : tensor(needed), name(tensor_name) {}

  NODE_PTR tensor;
  std::string_view name;
};

struct IMPORT_CONTEXT {
  TENSOR_BUILDER& build;
  SIZE_VALUES& sizes;
  TENSOR_READER& tensors;
  int64_t opset;
};

// One node of the model, as its operator's function sees it.
class ONNX_CALL {
 public:
  ONNX_CALL(const IMPORT_CONTEXT& context, const NODE_PROTO& node, NODES inputs)
      : _context(context), _node(node), _inputs(std::move(inputs)) {}

  TENSOR_BUILDER& Builder() const { return _context.build; }
  GLOB_SCOPE& Glob() const { return Builder().Glob(); }
  TENSOR_READER& Tensors() const { return _context.tensors; }
  int64_t Opset() const { return _context.opset; }

  bool Has_input(size_t position) const { return position < _inputs.size() && _inputs[position]; }
  NODE_PTR Input(size_t position) const;
  // At least one, and none absent.
  NODES Inputs() const;
  // The elements of an input that decides a shape.
  EXPRS Sizes(size_t position) const;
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
  std::string_view String(std::string_view name, std::string_view absent) const;

  // An operator's function returns its first output, and gives any others here.
  size_t Output_count() const { return _node.outputs.size(); }
  bool Wants_output(size_t position) const { return position < Output_count() && !_node.outputs[position].empty(); }
  void Set_output(size_t position, NODE_PTR value) { _outputs[position] = value; }
  const std::map<size_t, NODE_PTR>& Outputs() const { return _outputs; }

 private:
  const IMPORT_CONTEXT& _context;
  const NODE_PROTO& _node;
  NODES _inputs;
  std::map<size_t, NODE_PTR> _outputs;
};

// A negative axis counts from the end.
size_t Axis(int64_t axis, size_t rank);
// The same for several: sorted, and none repeated.
INTS Axes(INTS axes, size_t rank);
// first, first + 1, ..., rank - 1
INTS Axes_from(size_t first, size_t rank);

using OPERATORS = std::map<std::string_view, NODE_PTR (*)(ONNX_CALL&)>;
OPERATORS Elementwise_operators();
OPERATORS Shape_operators();
OPERATORS Indexing_operators();
OPERATORS Reduction_operators();
OPERATORS Linear_operators();
OPERATORS Window_operators();

}  // namespace air::onnx
