#pragma once

#include "codegen/loop/attention_parts.h"
#include "codegen/loop/lowering.h"

namespace air::codegen::cpu {

// Keys [first, second).
using KEY_SPAN = std::pair<EXPR, EXPR>;

// Turns one query's dots into weights, in place, and gives the reciprocal of their sum: that division is cheaper done
// on the result. The keys of `span` that are outside the query's range get a weight of 0. `scores` needs room for one
// vector past the last key.
SCALAR Softmax_row(LOOP_BUILDER& loop, const ATTENTION& parts, LOWERING row, NODE_PTR scores, KEY_SPAN span);

}  // namespace air::codegen::cpu
