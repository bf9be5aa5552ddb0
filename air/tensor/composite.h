#pragma once

#include "air/tensor/body_builder.h"

// `softmax` and `layer_norm` keep their names while patterns are matched. This file says what they compute.
namespace air {

inline bool Is_composite(NODE_PTR node) { return node.Is(OPCODE::SOFTMAX) || node.Is(OPCODE::LAYER_NORM); }

// The type of either, applied to `input`.
TYPE_PTR Composite_type(NODE_PTR input);

// The body that does to `input` what `composite` does to its operand.
BODY_BUILDER::CLOSURE Composite_body(NODE_PTR composite, NODE_PTR input);

}  // namespace air
