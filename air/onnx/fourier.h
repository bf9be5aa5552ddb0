#pragma once

#include "air/tensor/builder.h"

namespace air::onnx {

struct FOURIER {
  size_t axis;
  EXPR length;  // The signal is cut or padded to this.
  bool is_inverse;
  bool is_one_sided;
};

// The discrete Fourier transform, in time n log n. `x` has its real and imaginary parts last, and so has the result.
// Sizes that the run finds are named after `name`.
NODE_PTR Fourier_transform(TENSOR_BUILDER& build, NODE_PTR x, const FOURIER& transform, const std::string& name);

}  // namespace air::onnx
