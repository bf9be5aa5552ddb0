#pragma once

#include "air/tensor/builder.h"
#include "codegen/target.h"

// Winograd's transforms along one axis, for a tile of 2 or 4 outputs. They evaluate and interpolate polynomials at 0,
// 1, -1, infinity, and for 4 outputs also at 2 and -2.
namespace air::codegen::cpu::winograd {

constexpr int64_t TAPS = 3;
constexpr int64_t MIN_CHANNELS = 16;

// The products for each pair of a channel and a feature. A side of 0 stands for the direct convolution.
inline int64_t Points_of(int64_t side) { return side == 0 ? TAPS * TAPS : (side + 2) * (side + 2); }
// To read a float of a tensor of this many bytes.
double Cycles_per_float(double live_bytes, const TARGET& target);
// To compute and write so many transformed values, and to read them again.
double Transform_cycles(double values, const TARGET& target);
// Whether the index moves with the sum of a position and a tap, and with neither in any other way.
bool Slides(const EXPRS& index, NODE_PTR position, NODE_PTR tap);

using TRANSFORM = SCALARS (*)(const SCALARS& values, int64_t side);
SCALARS Transform_input(const SCALARS& d, int64_t side);
SCALARS Transform_filter(const SCALARS& g, int64_t side);
SCALARS Transform_result(const SCALARS& p, int64_t side);
// The transposes of the last two, for a filter's gradient.
SCALARS Transposed_filter(const SCALARS& p, int64_t side);
SCALARS Transposed_result(const SCALARS& y, int64_t side);

// One element of the transform, along both axes, of a square of this size.
SCALAR Transformed(BUILDER& build, TRANSFORM transform, int64_t side, int64_t size, EXPR row, EXPR column,
                   const std::function<SCALAR(int64_t, int64_t)>& element);

// A right operand [point, point, depth..., column] that is computed at run time. Where whole panels hold its columns it
// is made in those, and so needs no packing.
class PANELS {
 public:
  PANELS(TENSOR_BUILDER& build, const TARGET& target, EXPR rows, const EXPRS& shape,
         const TENSOR_BUILDER::ELEMENT& element);
  SCALAR Load(BODY_BUILDER& into, EXPRS index) const;

 private:
  int64_t _width;
  NODE_PTR _tensor;
};

}  // namespace air::codegen::cpu::winograd
