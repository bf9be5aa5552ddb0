#pragma once

#include "air/onnx/idioms.h"

// What the operators of attention share.
namespace air::onnx {

// [batch, length, heads * width] as [batch, heads, length, width], and back.
NODE_PTR Split_heads(TENSOR_BUILDER& build, NODE_PTR x, int64_t heads);
NODE_PTR Join_heads(TENSOR_BUILDER& build, NODE_PTR x);

// Each table has a row of angles for each position.
struct ROTATION {
  NODE_PTR cosines, sines;
  EXPR width;  // How many of a head's elements turn.
  bool is_interleaved;
};
// Of split heads. `row` gives the tables' row for a batch and a position.
using ANGLE_ROW = std::function<EXPRS(BODY_BUILDER& body, const EXPRS& token)>;
NODE_PTR Rotated(TENSOR_BUILDER& build, NODE_PTR x, const ROTATION& rotation, const ANGLE_ROW& row);

// The attribute `scale`, or else one over the root of a head's width.
double Score_scale(ONNX_CALL& call, EXPR width);
// Has the run check that a bias is [batch or 1, heads or 1, queries, keys].
void Require_bias(TENSOR_BUILDER& build, NODE_PTR bias, const EXPRS& scores);
SCALAR Score_bias(BODY_BUILDER& body, NODE_PTR bias, const EXPRS& index);

// Fails if the attribute is not 0, or if the input is there.
void Refuse_attribute(ONNX_CALL& call, std::string_view name);
void Refuse_input(ONNX_CALL& call, size_t position, std::string_view name);

}  // namespace air::onnx
