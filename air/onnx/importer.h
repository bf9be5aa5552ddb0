#pragma once

#include <unordered_map>

#include "air/onnx/import.h"
#include "air/onnx/proto.h"

namespace air::onnx {

PROGRAM Build_program(const MODEL_PROTO& model, const IMPORT_OPTIONS& options);

// A number, or else the text of an expression over the model's dimensions.
struct SIZE {
  bool operator==(const SIZE&) const = default;

  int64_t value;
  std::string text;
};

struct TENSOR_FACT {
  DTYPE dtype;
  std::vector<SIZE> shape;
  std::optional<std::vector<SIZE>> elements;  // Of a small tensor that depends only on shapes and constants.
};
using TENSOR_FACTS = std::unordered_map<std::string_view, TENSOR_FACT>;

// What can be inferred of each tensor. Past a node that cannot be imported, it goes on from the types that the file
// declares; a tensor of which neither tells is left out.
TENSOR_FACTS Infer_facts(const MODEL_PROTO& model, const IMPORT_OPTIONS& options);

}  // namespace air::onnx
