#pragma once

#include "air/ir/scope.h"
#include "air/tensor/host_tensor.h"

namespace air {

struct DIFFERENCE {
  // The largest difference over the reference's largest finite magnitude. Infinite if the two disagree on which
  // elements are infinite or NaN, or if the reference is all zeros and the other is not.
  double error = 0;
  bool has_nan = false;
  bool reference_has_nan = false;
};

// Fails unless the shapes are equal. The dtypes may differ.
DIFFERENCE Compare_tensors(const HOST_TENSOR& actual, const HOST_TENSOR& reference);

// What rounding in another order may do to that error, over a whole model.
double Usual_tolerance(DTYPE dtype);

// The same for a program that rounds f32 values on the way: for its products, or to a narrow state.
double Rounding_tolerance(const FUNC_SCOPE& func);

}  // namespace air
