#pragma once

#include <unordered_map>

#include "air/onnx/interface.h"
#include "air/onnx/operators.h"
#include "air/onnx/quantised.h"
#include "air/onnx/tensor_reader.h"
#include "air/tensor/size_values.h"

namespace air::onnx {

// Imports one operation of the model, with the graphs and the functions inside it. They all share its origin.
class GRAPH_IMPORTER {
 public:
  using VALUES = std::unordered_map<std::string_view, NODE_PTR>;

  // `values` are the tensors of the model's own graph.
  GRAPH_IMPORTER(TENSOR_BUILDER& build, const CALLEES& callees, const INTERFACE& interface, TENSOR_READER& tensors,
                 const VALUES& values, int64_t opset);
  GRAPH_IMPORTER(const GRAPH_IMPORTER&) = delete;
  GRAPH_IMPORTER& operator=(const GRAPH_IMPORTER&) = delete;

  // Gives a value for each of the node's outputs, which is null if that has no name.
  NODES Import_operation(const NODE_PROTO& node, const NODES& inputs);
  // Fails if a tensor has a measured size that nothing bounds.
  void Check_bounds(const FUNC_SCOPE& func) const;

  // What an operator can ask of the importer.
  TENSOR_BUILDER& Builder() { return _build; }
  TENSOR_READER& Tensors() { return _tensors; }
  const OPERATORS& Operators() const { return _callees.Operators(); }
  int64_t Opset() const { return _scope->opset; }
  // A tensor that a graph would find under this name, or null.
  NODE_PTR Find(std::string_view name) const;
  // Builds a graph that sees the tensors around the node, and gives its outputs. `round` counts its runs.
  NODES Import_graph(const GRAPH_PROTO& graph, const NODES& inputs, EXPR round);
  // The elements of a small integer tensor, if they depend only on sizes.
  std::optional<EXPRS> Known_sizes(NODE_PTR tensor) { return _sizes.Of(tensor); }
  // The same after measuring what they depend on. Nothing if that is an input which should be a constant.
  std::optional<EXPRS> Measured_sizes(NODE_PTR tensor);
  // Whether it would be a constant, were the import to start again with the values that were offered.
  bool Can_bind(NODE_PTR tensor) const;
  // The name of the sizes that the node measures, and the bound that the user has given them, else the limit.
  std::string Size_name() const { return _size_name; }
  EXPR Size_bound() const { return _build.Glob().Int(_interface.Bound_of(_size_name)); }
  // A number that is the same for no two random operators, and the rounds of the repeats around this one.
  uint64_t Next_seed() { return (_interface.Seed() << 24U) + _seeds++; }
  const EXPRS& Rounds() const { return _rounds; }
  // What each result of a DequantizeLinear was made from.
  ID_MAP<NODE_ID, QUANTISED>& Dequantised() { return _dequantised; }

 private:
  struct SCOPE {
    const VALUES* values;
    const SCOPE* outer;  // A function has none.
    int64_t opset;
  };

  // Gives the name that the sizes measured so far have.
  std::string Name_sizes(std::string name);
  NODES Import_node(const NODE_PROTO& node, const NODES& inputs);
  NODES Import_scope(const GRAPH_PROTO& graph, const NODES& inputs, const SCOPE* outer, int64_t opset);
  NODE_PTR Value(std::string_view name) const;
  void Measure_elements(NODE_PTR tensor);

  TENSOR_BUILDER& _build;
  const CALLEES& _callees;
  const INTERFACE& _interface;
  TENSOR_READER& _tensors;
  SIZE_VALUES _sizes;
  SCOPE _outermost;
  const SCOPE* _scope = &_outermost;
  NODES _measured;  // In the open scopes.
  EXPRS _rounds;
  ID_MAP<NODE_ID, QUANTISED> _dequantised;
  std::string _size_name;
  std::vector<std::string> _size_names;  // Under which each dimension can be bounded.
  uint64_t _seeds = 0;
};

// The names of the model's inputs on which a tensor depends.
std::vector<std::string> Inputs_behind(NODE_PTR tensor);

}  // namespace air::onnx
