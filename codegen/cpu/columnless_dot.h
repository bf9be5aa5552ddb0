#pragma once

#include "air/tensor/builder.h"

namespace air::codegen::cpu {

// Prepares a dot that is no matrix product, as in a depthwise convolution or one with a single output channel:
//   - A sum of bytes that cannot pass 2^24 is computed in f32, which is as exact and has a fused multiply-add.
//   - A filter that all results share is laid out in the order of the other operand, for vectors along the depth.
// Nothing if neither applies.
std::optional<NODE_PTR> Prepare_columnless_dot(const MATCH& match, TENSOR_BUILDER& build, const BODY& body,
                                               const ID_MAP<NODE_ID, bool>& is_constant);

}  // namespace air::codegen::cpu
