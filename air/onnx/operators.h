#pragma once

#include <functional>
#include <map>

#include "air/ir/node.h"
#include "air/onnx/proto.h"

namespace air::onnx {

class ONNX_CALL;
using OPERATORS = std::map<std::string_view, std::function<NODE_PTR(ONNX_CALL&)>>;

// Each is in a file op_*.cpp. An operator of another domain than the default has that and a dot before its name.
OPERATORS Elementwise_operators();
OPERATORS Activation_operators();
OPERATORS Shape_operators();
OPERATORS Indexing_operators();
OPERATORS Rearranging_operators();
OPERATORS Scatter_operators();
OPERATORS Reduction_operators();
OPERATORS Normalisation_operators();
OPERATORS Selection_operators();
OPERATORS Linear_operators();
OPERATORS Attention_operators();
OPERATORS Window_operators();
OPERATORS Resize_operators();
OPERATORS Sampling_operators();
OPERATORS Signal_operators();
OPERATORS Recurrent_operators();
OPERATORS Control_operators();
OPERATORS Sequence_operators();
OPERATORS Random_operators();
OPERATORS Quantised_operators();
OPERATORS Fused_operators();
OPERATORS Transformer_operators();
OPERATORS Classical_operators();
NODE_PTR Import_mat_mul_n_bits(ONNX_CALL& call);
// The product of the first two inputs, if the second is dequantised from blocks that a format can keep; or null.
NODE_PTR Product_with_blocks(ONNX_CALL& call, bool transposes_left, bool transposes_right);
NODE_PTR Import_mat_mul_bnb4(ONNX_CALL& call);
NODE_PTR Import_gather_block_quantized(ONNX_CALL& call);
NODE_PTR Import_group_query_attention(ONNX_CALL& call);
NODE_PTR Import_svm_classifier(ONNX_CALL& call);
NODE_PTR Import_svm_regressor(ONNX_CALL& call);
NODE_PTR Import_tree_ensemble(ONNX_CALL& call);
NODE_PTR Import_tree_ensemble_classifier(ONNX_CALL& call);
NODE_PTR Import_tree_ensemble_regressor(ONNX_CALL& call);
NODE_PTR Import_non_max_suppression(ONNX_CALL& call);

// What the nodes of one model can call: airc's operators, and the model's own functions.
class CALLEES {
 public:
  // Of graphs and function calls within each other.
  static constexpr int MAX_DEPTH = 32;
  // With every function call written out.
  static constexpr int64_t MAX_NODES = 1'000'000;

  explicit CALLEES(const MODEL_PROTO& model);

  const OPERATORS& Operators() const { return _operators; }
  // Null if there is none. A model's function goes before an operator of its name.
  const FUNCTION_PROTO* Function(const NODE_PROTO& node) const;
  // Fails unless these nodes of the model, and all that they hold or call, can be imported within the limits.
  void Check(const std::vector<size_t>& needed) const;

 private:
  const MODEL_PROTO& _model;
  OPERATORS _operators;
  std::map<std::array<std::string_view, 3>, const FUNCTION_PROTO*> _functions;
};

// Its key in OPERATORS.
std::string Operator_name(const NODE_PROTO& node);
// A function's graph, with the attributes that it refers to taken from the call.
GRAPH_PROTO Instantiate(const FUNCTION_PROTO& function, const NODE_PROTO& call);

// Whether an operator's results have the elements of its operands, of whatever type.
bool Moves_elements(std::string_view operator_name);
// Whether its function knows the types of small_types.h.
bool Takes_small_types(std::string_view operator_name);
// Whether the operator's function reads an attribute of this name, or the attribute cannot change its result.
bool Is_known_attribute(std::string_view operator_name, std::string_view attribute);

}  // namespace air::onnx
