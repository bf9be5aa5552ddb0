#pragma once

#include "air/onnx/import.h"
#include "air/onnx/proto.h"
#include "air/onnx/value.h"

// Generated code takes and gives only tensors, so a sequence or an optional among a model's inputs and outputs is
// several: NAME.0, NAME.1, ... for a list; NAME for the rows of a buffer, with NAME.shapes if they are ragged; and
// NAME.present for an optional.
namespace air::onnx {

// On the symbol of such an output: the model's name for the whole, and "item", "rows", "shapes", "present" or "map".
constexpr std::string_view WHOLE_KEY = "onnx_value";
constexpr std::string_view PART_KEY = "onnx_part";
// The keys of a map's columns.
constexpr std::string_view LABELS_KEY = "labels";
// The small type of which an input or an output holds the codes.
constexpr std::string_view TYPE_KEY = "onnx_type";

// A sequence is a list if the options name its items. What they say of an optional's presence becomes a constant.
std::vector<VALUE_PROTO> Tensor_inputs(const MODEL_PROTO& model, IMPORT_OPTIONS& options);

// Puts such an input together again. `find` gives null for a tensor that there is not.
VALUE Container_input(TENSOR_BUILDER& build, const VALUE_PROTO& input,
                      const std::function<NODE_PTR(const std::string&)>& find);

// Gives the results that it builds.
NODES Build_results(TENSOR_BUILDER& build, const VALUE_PROTO& output, const VALUE& value);

}  // namespace air::onnx
