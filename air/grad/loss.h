#pragma once

#include "air/grad/forward.h"
#include "air/grad/gradients.h"

namespace air::grad {

struct LOSS_TERMS {
  NODE_PTR value;                       // One f32.
  NODE_PTR seeded;                      // The node of the source function from which the backward pass starts,
  std::function<NODE_PTR()> cotangent;  // and what builds its cotangent.
};

// Adds the input "labels", and the mean loss of an output against it.
LOSS_TERMS Build_loss(TENSOR_BUILDER& build, const FORWARD& forward, NODE_PTR output, const TRAINING& training);

}  // namespace air::grad
