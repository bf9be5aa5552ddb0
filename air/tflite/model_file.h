#pragma once

#include <optional>

#include "air/tag/flow.h"
#include "air/tensor/host_tensor.h"
#include "air/tflite/flat_table.h"

// What a .tflite file holds. Every index in it has been checked.
namespace air::tflite {

using INTS = std::vector<int64_t>;

struct TENSOR_RECORD {
  // Fails if airc lacks its type. Weights of 4 bits count as i8.
  DTYPE Dtype() const;
  // Fails unless its data fits its shape.
  HOST_TENSOR Contents() const;
  bool Is_constant() const { return data.Size() > 0 && !is_variable; }
  bool May_have(const INTS& sizes) const;

  std::string name;  // Unique in the file.
  int type = 0;
  INTS shape;
  std::vector<int32_t> signature;  // It has -1 for a size that varies, which the shape gives as 1 whatever it is.
  BLOB data;
  std::vector<float> scales;
  INTS zero_points;
  int64_t quantised_axis = 0;
  bool is_variable = false;
  std::string_view unsupported_form;  // Such as "sparse".
};

struct OPERATION_RECORD {
  std::string type;
  std::vector<const TENSOR_RECORD*> inputs;  // An optional one may be null.
  std::vector<const TENSOR_RECORD*> outputs;
  std::vector<const TENSOR_RECORD*> intermediates;
  int options_type = 0;
  FLAT_TABLE options;
};

struct GRAPH_RECORD {
  std::vector<const TENSOR_RECORD*> inputs, outputs;
  std::vector<OPERATION_RECORD> operations;  // In the order in which they run.
};

struct MODEL_FILE {
  explicit MODEL_FILE(const BLOB& file);
  MODEL_FILE(const MODEL_FILE&) = delete;
  MODEL_FILE& operator=(const MODEL_FILE&) = delete;

  static bool Has_identifier(const BLOB& file);

  size_t size;
  std::vector<std::vector<TENSOR_RECORD>> tensors;  // Of each graph.
  std::vector<GRAPH_RECORD> graphs;                 // The first is the model.
};

// Its modules come from the names of its tensors.
SOURCE_OP Source_op(const OPERATION_RECORD& operation);
tag::DATA_FLOW Data_flow(const GRAPH_RECORD& graph);

}  // namespace air::tflite
