#pragma once

#include <unordered_map>

#include "air/onnx/interface.h"
#include "air/onnx/operators.h"
#include "air/onnx/quantised.h"
#include "air/onnx/tensor_reader.h"
#include "air/onnx/value.h"
#include "air/tensor/size_values.h"

namespace air::onnx {

// Imports one operation of the model, with the graphs and the functions inside it. They all share its origin.
class GRAPH_IMPORTER {
  struct SCOPE;

 public:
  using NAMES = std::unordered_map<std::string_view, VALUE>;

  // How far the import has come.
  struct MARK {
    size_t nodes, requirements, measured;
    DIM_ID dims;
    const SCOPE* scope;
    EXPRS rounds;
    std::string size_name;
  };

  // `values` are those of the model's own graph.
  GRAPH_IMPORTER(TENSOR_BUILDER& build, const CALLEES& callees, INTERFACE& interface, TENSOR_READER& tensors,
                 const NAMES& values, int64_t opset);
  GRAPH_IMPORTER(const GRAPH_IMPORTER&) = delete;
  GRAPH_IMPORTER& operator=(const GRAPH_IMPORTER&) = delete;

  // Gives a value for each of the node's outputs, which is null if that has no name.
  VALUES Import_operation(const NODE_PROTO& node, const VALUES& inputs);
  VALUE Stored(const TENSOR_PROTO& tensor);
  // The function without what was rolled back.
  FUNC_SCOPE Kept_nodes() const;
  // The name under which a measured dimension can be bounded.
  const std::string& Size_name(EXPR dim) const { return _size_names.at(dim.As_dim().Value()); }

  // What an operator can ask of the importer.
  TENSOR_BUILDER& Builder() { return _build; }
  TENSOR_READER& Tensors() { return _tensors; }
  INTERFACE& Interface() { return _interface; }
  const OPERATORS& Operators() const { return _callees.Operators(); }
  int64_t Opset() const { return _scope->opset; }
  // What a graph would find under this name, or null.
  VALUE Find(std::string_view name) const;
  // Builds a graph that sees the tensors around the node, and gives its outputs. `round` counts its runs.
  VALUES Import_graph(const GRAPH_PROTO& graph, const VALUES& inputs, EXPR round);
  int64_t Imported_nodes() const { return _imported; }
  MARK Mark() const;
  // Takes back all that was built since, even if that failed halfway.
  void Roll_back(const MARK& mark);
  // Whether the last failure was one of sizes that cannot fit.
  bool Has_refuted() const { return _has_refuted; }
  bool May_relax() { return _interface.May_relax(); }
  // For an If whose branches differ in rank.
  bool Takes_then(const GRAPH_PROTO& then_branch) { return _interface.Branches().Takes_then(_operation, then_branch); }

  // The elements of a small integer tensor, if they depend only on sizes.
  std::optional<EXPRS> Known_sizes(NODE_PTR tensor) { return _sizes.Of(tensor); }
  // The same after measuring what they depend on. Nothing if that is an input which can become a constant.
  std::optional<EXPRS> Measured_sizes(NODE_PTR tensor);
  std::optional<bool> Known_truth(NODE_PTR condition);
  // Has the run check a condition: on entry, if it depends only on the given dimensions.
  void Require_truth(NODE_PTR condition, bool truth, const std::string& reason);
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
  ID_MAP<NODE_ID, BLOCK_MATRIX>& Block_matrices() { return _block_matrices; }

 private:
  struct SCOPE {
    const NAMES* values;
    const SCOPE* outer;  // A function has none.
    int64_t opset;
  };

  // Gives the name that the sizes measured so far have.
  std::string Name_sizes(std::string name);
  VALUES Import_node(const NODE_PROTO& node, const VALUES& inputs);
  VALUES Call_operator(const NODE_PROTO& node, const VALUES& inputs);
  VALUES Import_scope(const GRAPH_PROTO& graph, const VALUES& inputs, const SCOPE* outer, int64_t opset);
  VALUE Value(std::string_view name) const;
  void Measure_elements(NODE_PTR tensor);
  void Forget_measures(size_t kept);

  TENSOR_BUILDER& _build;
  const CALLEES& _callees;
  INTERFACE& _interface;
  TENSOR_READER& _tensors;
  SIZE_VALUES _sizes;
  SCOPE _outermost;
  const SCOPE* _scope = &_outermost;
  const NODE_PROTO* _operation = nullptr;
  NODES _measured;  // In the open scopes.
  EXPRS _rounds;
  ID_MAP<NODE_ID, QUANTISED> _dequantised;
  ID_MAP<NODE_ID, BLOCK_MATRIX> _block_matrices;
  ID_MAP<NODE_ID, bool> _is_rolled_back;
  std::string _size_name;
  std::vector<std::string> _size_names;
  uint64_t _seeds = 0;
  int64_t _imported = 0;
  bool _has_refuted = false;
};

// The names of the model's inputs on which a tensor depends.
std::vector<std::string> Inputs_behind(NODE_PTR tensor);

}  // namespace air::onnx
