#pragma once

#include "air/tensor/region.h"
#include "codegen/loop/lowering.h"

// Loops along one axis, for the families that work on bytes without vectors of floats.
namespace air::codegen::cpu {

// Runs `block` over [0, count) of an axis. It uses vectors if the kernel has them, and if all that `roots` need, short
// of the reductions, is arithmetic on 32-bit integers that lie together along the axis.
void Run_along(LOOP_BUILDER& loop, const BODY& body, const NODES& roots, NODE_PTR axis, EXPR count,
               const LOOP_BUILDER::BLOCK& block);

// Writes the values of `source` in a span of an axis to an offset from `to`. It tests for padding only once.
void Stage_run(LOOP_BUILDER& loop, const BODY& body, const LOWERING& at, NODE_PTR source, NODE_PTR axis, SPAN span,
               NODE_PTR to, EXPR offset);

// The one load that `source` has, if the body reads its tensor nowhere else and could write its result over that.
NODE_PTR Sole_load(const BODY& body, NODE_PTR source);

}  // namespace air::codegen::cpu
