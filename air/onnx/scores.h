#pragma once

#include "air/onnx/idioms.h"

// What the operators of ai.onnx.ml share. Where the specification is silent, they follow ONNX Runtime.
namespace air::onnx {

using REALS = std::vector<double>;

// The input as [rows, features]. A vector is one row.
NODE_PTR Feature_rows(ONNX_CALL& call, DTYPE dtype);
// A constant from an attribute's numbers. Fails, naming that, unless they fill the shape.
NODE_PTR Table_of(ONNX_CALL& call, std::string_view name, const REALS& values, const EXPRS& shape,
                  DTYPE dtype = DTYPE::F32);
// The numbers in an attribute of that name, or in a tensor of that name or with _as_tensor after it.
REALS Reals_of(ONNX_CALL& call, const std::string& name);
// Fails if the attribute has any.
void Refuse_strings(ONNX_CALL& call, std::string_view name);
// At least one.
INTS Class_labels(ONNX_CALL& call, std::string_view name);

// The attribute post_transform, by its name.
std::string_view Post_transform(ONNX_CALL& call);
NODE_PTR Transformed_scores(TENSOR_BUILDER& build, NODE_PTR scores, std::string_view transform);
// Two columns for the one of a binary classifier: 1 - p and p for a probability, and else -s and s, transformed.
NODE_PTR Both_classes(TENSOR_BUILDER& build, NODE_PTR scores, bool is_probability, std::string_view transform);

// For each row, the label of its first greatest score.
NODE_PTR Best_labels(ONNX_CALL& call, NODE_PTR scores, const INTS& labels);
// The second of two labels where a row's one score is above the threshold, and else the first.
NODE_PTR Binary_labels(TENSOR_BUILDER& build, NODE_PTR scores, double threshold, const INTS& labels);

}  // namespace air::onnx
