#pragma once

#include "air/ir/expr.h"

namespace air::onnx {

// floor(size * scale) with the product rounded to f32, so that 10 * 0.7F is 7. It is one expression for fixed and
// symbolic sizes, and follows f32's rounding for sizes up to 2^20.
EXPR Scaled_size(EXPR size, double scale);

}  // namespace air::onnx
