#pragma once

#include "air/tensor/builder.h"

// Products of quantised tensors, as exact sums of unsigned bytes times signed ones: what processors are fast at.
namespace air::onnx {

// The scale and the zero point broadcast over the levels. The zero point may be null.
struct QUANTISED {
  // Whether the parameters vary along no axis, or along none but this one.
  bool Is_uniform(std::optional<size_t> but = {}) const;
  // The one scale and the one zero point of bytes, if they are constants and the scale is an ordinary positive number.
  std::optional<std::pair<double, int64_t>> Known_parameters() const;

  NODE_PTR levels;
  NODE_PTR zero;
  NODE_PTR scale = {};
  NODE_PTR bias = {};  // Added after scaling. Only the sums of a product have one.
};

// A constant matrix of integers, with scales and zero points that broadcast over it. Those are constants too.
struct BLOCK_MATRIX {
  QUANTISED parts;
  int64_t bits = 0;
  size_t axis = 0;    // Along which the parameters vary, if they do.
  int64_t block = 0;  // If they also vary along the other: how many steps along this one share them.
};

// Whether it is known at compile time.
bool Is_weight(NODE_PTR tensor);
// The product of floats with an f32 matrix [columns, depth], which may be encoded.
NODE_PTR Times_matrix(TENSOR_BUILDER& build, NODE_PTR x, NODE_PTR matrix);

// The levels less the zero point, in i32.
NODE_PTR Centred(TENSOR_BUILDER& build, const QUANTISED& tensor);
// In f32.
NODE_PTR Times(TENSOR_BUILDER& build, NODE_PTR values, NODE_PTR scale);

// Products of centred levels, in i32. No zero point may vary along the depth, nor the input's of a convolution at all.
NODE_PTR Integer_matmul(TENSOR_BUILDER& build, const QUANTISED& left, const QUANTISED& right);
NODE_PTR Integer_conv(TENSOR_BUILDER& build, const QUANTISED& input, const QUANTISED& filter,
                      std::vector<WINDOW> windows, int64_t groups);

// The product of what two tensors stand for, with sums as its levels. Those are null unless both have suitable levels.
QUANTISED Scaled_matmul(TENSOR_BUILDER& build, const QUANTISED& left, const QUANTISED& right);
QUANTISED Scaled_conv(TENSOR_BUILDER& build, const QUANTISED& input, const QUANTISED& filter,
                      const std::vector<WINDOW>& windows, int64_t groups);
// With its two axes swapped.
QUANTISED Transposed(TENSOR_BUILDER& build, QUANTISED matrix);

}  // namespace air::onnx
