#pragma once

#include "air/ir/scope.h"

// Turn a function whose nodes all have bodies into a reference for other builds of it.
namespace air::opt {

// Every sum of f32 terms is computed in f64, and rounded once.
FUNC_SCOPE Widen_sums(const FUNC_SCOPE& func);

// Whether it rounds any value to a whole number at run time, as quantising does.
bool Rounds_values(const FUNC_SCOPE& func);
// Adds a first parameter, an f32 scalar, to each such value before it is rounded. A small one sends the values near a
// tie the other way, as another order of summation might.
FUNC_SCOPE Nudge_rounding(const FUNC_SCOPE& func);

}  // namespace air::opt
