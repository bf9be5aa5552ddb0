#pragma once

#include "air/tensor/body_builder.h"

// The derivatives of the scalar opcodes, and the chain rule within one body.
namespace air::grad {

// The dtype of a cotangent.
inline DTYPE Wide(DTYPE dtype) { return Is_half(dtype) ? DTYPE::F32 : dtype; }

// A cotangent in f32 or f64. Where it has a gate and that is false, it is 0 whatever `value` is: the side of a select
// that is not taken may have an infinite derivative.
struct ADJOINT {
  ADJOINT(SCALAR cotangent = {}, SCALAR condition = {})  // NOLINT(google-explicit-constructor)
  : value(cotangent), gate(condition) {}
  SCALAR Gated() const { return gate ? Select(gate, value, value.Like(0)) : value; }

  SCALAR value, gate;
};

// Whether a change of that operand can change a scalar node smoothly. A reduction passes on those of its values.
bool Is_smooth_in(NODE_PTR node, size_t operand);
// The loads in which a value is smooth.
NODES Smooth_loads(NODE_PTR value);

// The cotangent of a load, given that of `root`, with no reduction between them. `splice` gives the forward values.
SCALAR Load_adjoint(SPLICE& splice, NODE_PTR root, ADJOINT seed, NODE_PTR load);

// The values from which the derivative of a scalar node in one operand is made: some of its operands, and itself.
NODES Derivative_reads(NODE_PTR node, size_t operand);

}  // namespace air::grad
