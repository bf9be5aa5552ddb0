#pragma once

#include "codegen/loop/loop_builder.h"
#include "codegen/product/matrix_form.h"

namespace air::codegen::cpu {

// One tile of staged rows times one panel.
struct MATRIX_STEP {
  NODE_PTR sums;  // [rows][SIDE], which are replaced.
  EXPR sums_stride;
  NODE_PTR tile, panel;
  EXPR from, to;  // The steps along the depth.
  EXPR rows;      // From 0 to SIDE.
  // Whether the tile passes through the first cache, while the panel stays.
  bool streams_tile = false;
  // Runs once for each step, if there are any rows.
  std::function<void(EXPR step)> prefetch = {};
  // Other work, on SIDE rows of its own: [first, end) at a time. It is done before the sums are written, and while the
  // matrix unit is busy if there is one.
  std::function<void(EXPR first, EXPR end)> meanwhile = {};
};

// The micro-kernel, generated from the form's MMA.
void Multiply_matrices(LOOP_BUILDER& loop, const MATRIX_FORM& form, const MATRIX_STEP& step);

// It must run inside this.
void With_matrix_unit(LOOP_BUILDER& loop, const MATRIX_FORM& form, const std::function<void()>& block);

}  // namespace air::codegen::cpu
