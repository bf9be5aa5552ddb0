#pragma once

#include "air/onnx/importer.h"

namespace air::onnx {

// The selected nodes as a model of their own. What they read from outside becomes an input, except that constants are
// copied in, and sizes are taken from the part's own inputs where they can be.
MODEL_PROTO Cut(const MODEL_PROTO& model, const tag::DATA_FLOW& flow, const std::vector<SOURCE_ID>& selected,
                const TENSOR_FACTS& facts);

// An operator that has no attribute but an axis of 0.
struct NEW_NODE {
  std::string op_type;
  std::vector<std::string> inputs;
  std::string output;  // Also its name.
};
std::string Node_message(const NEW_NODE& node);
std::string Tensor_message(std::string_view name, const std::vector<int64_t>& shape,
                           const std::vector<int64_t>& values);

// Writes the model's graph, with all else as in the file that it was read from. Nodes and tensors are copied field for
// field, except that tags become metadata_props, and external data is brought along as Extract says.
void Write_model(const MODEL_PROTO& model, const std::string& path, uint64_t max_inline_bytes);

}  // namespace air::onnx
