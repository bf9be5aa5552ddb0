#pragma once

#include "air/ir/node.h"

namespace air {

// The tensors that a backward pass through this node reads: some of its operands, and perhaps the node itself.
// None unless its type has requires_grad.
NODES Backward_reads(NODE_PTR node);

}  // namespace air
