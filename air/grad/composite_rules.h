#pragma once

#include "air/tensor/builder.h"

// The derivatives of softmax and layer_norm. Those of their pieces would be right too, but would store far more.
namespace air::grad {

// Of the rows of a layer_norm node's operand. The normalised axes have size 1.
NODE_PTR Inverse_deviation_of(TENSOR_BUILDER& build, NODE_PTR norm);

// Each gives the cotangent of the node's operand.
NODE_PTR Softmax_cotangent(TENSOR_BUILDER& build, NODE_PTR softmax, NODE_PTR cotangent);
NODE_PTR Layer_norm_cotangent(TENSOR_BUILDER& build, NODE_PTR norm, NODE_PTR inverse_deviation, NODE_PTR cotangent);

}  // namespace air::grad
