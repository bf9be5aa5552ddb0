#pragma once

#include "air/ir/scope.h"

// The arithmetic of a body, on numbers that are expressions of the dimensions.
namespace air {

// Exporters also compute sizes in floats, as in floor(length / 2). These follow such arithmetic exactly while floats
// do, and from there on in fixed point, which is good only for a bound.
struct FRACTION {
  static FRACTION Of(GLOB_SCOPE& glob, DTYPE dtype, NUMBER value);

  EXPR numerator;  // Unset if the value is not known.
  int64_t denominator = 1;
  bool is_estimate = false;
};
using FRACTIONS = std::vector<FRACTION>;

// For operands of that type. An opcode that takes one has it twice.
FRACTION Size_arithmetic(OPCODE opcode, DTYPE dtype, FRACTION a, FRACTION b);
FRACTION Size_cast(FRACTION x, DTYPE dtype);
// a % b, in a form that cancels when it is added to a size or taken from one, to leave a multiple of b.
EXPR Size_modulo(EXPR a, EXPR b);

}  // namespace air
