#pragma once

#include "air/grad/cotangent.h"

namespace air::grad {

// One operand of a dot, whose cotangent is wanted.
struct DOT_OPERAND {
  LOAD_SITE site;
  NODE_PTR dot;
  NODE_PTR other;  // The dot's other operand.
  bool is_weight, other_is_weight;
};

// Adds a dot of the result's cotangent with the other operand, in the form that the products' schedules take: weights
// on the right, one of the right operand's own axes last, and a left operand that is a load without a guard.
void Add_transposed_dot(TENSOR_BUILDER& build, const FORWARD& forward, const DOT_OPERAND& operand, NODE_PTR cotangent,
                        COTANGENT& to);

}  // namespace air::grad
