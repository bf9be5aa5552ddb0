#pragma once

#include <bit>

#include "air/base/lists.h"
#include "air/onnx/call.h"
#include "air/tensor/sequence.h"

// The small steps that many operators are made of.
namespace air::onnx {

// Of int64_t or of double.
template <typename T>
HOST_TENSOR From_list(DTYPE dtype, const std::vector<T>& items, bool is_scalar = false) {
  const auto values = Mapped(items, [](T item) { return std::bit_cast<NUMBER>(item); });
  return HOST_TENSOR::Of(dtype, is_scalar ? INTS{} : INTS{std::ssize(items)}, values);
}

NODE_PTR Converted(TENSOR_BUILDER& build, NODE_PTR input, DTYPE dtype);
// f16 and bf16 as f32, so that an operator of several steps rounds only once.
NODE_PTR Widened(TENSOR_BUILDER& build, NODE_PTR input);
// `addend` may be null.
NODE_PTR Plus(TENSOR_BUILDER& build, NODE_PTR input, NODE_PTR addend);
// Divided by its root mean square along the axes. The result is widened.
NODE_PTR Rms_normalised(TENSOR_BUILDER& build, NODE_PTR input, const INTS& axes, double epsilon);

NODE_PTR Sliced(TENSOR_BUILDER& build, NODE_PTR input, size_t axis, EXPR first, EXPR length);
// One position along an axis, which goes away.
NODE_PTR Picked(TENSOR_BUILDER& build, NODE_PTR input, size_t axis, EXPR position);
NODE_PTR Reversed(TENSOR_BUILDER& build, NODE_PTR input, size_t axis);
NODE_PTR Axis_moved(TENSOR_BUILDER& build, NODE_PTR input, size_t from, size_t to);
// A vector, or a single number, shaped to broadcast along an axis of `like`.
NODE_PTR Along(TENSOR_BUILDER& build, NODE_PTR vector, NODE_PTR like, size_t axis);

// Has the run check that the shapes are equal, unless that is provable.
void Require_shape(TENSOR_BUILDER& build, NODE_PTR input, const EXPRS& shape, std::string_view role);
// The same, for indices that may be shorter than the data along all axes but one.
void Require_within(NODE_PTR indices, NODE_PTR data, size_t but);
// A size that an attribute or a table needs as a number.
int64_t Fixed(EXPR size, std::string_view role);

// The elements [from, to) of a list, and lists one after another.
EXPRS Part(const EXPRS& list, size_t from, size_t to = SIZE_MAX);
EXPRS Chained(std::initializer_list<EXPRS> lists);
EXPRS With(EXPRS list, size_t position, EXPR value);

// An index that a tensor holds. A negative one counts from the end, and the run fails if it is out of range.
EXPR Data_index(BODY_BUILDER& body, NODE_PTR indices, const EXPRS& at, EXPR extent);
// A whole number of any dtype as an index, moved into the range if it lies outside.
EXPR Clamped_index(BODY_BUILDER& body, SCALAR position, EXPR extent);
// Loads at indices from data. A failed check gives index 0, which an empty axis does not have.
SCALAR Load_picked(BODY_BUILDER& body, NODE_PTR tensor, const EXPRS& index);
// The element of a tensor that has only one.
SCALAR Load_single(BODY_BUILDER& body, NODE_PTR tensor);
SCALAR Number(BODY_BUILDER& body, EXPR value, DTYPE dtype);
// The index along an axis of `shape` for a row-major position.
SCALAR Coordinate(BODY_BUILDER& body, SCALAR position, const EXPRS& shape, EXPR axis);

// A whole number, as the nearest value that an integer type has.
SCALAR Saturated(SCALAR value, DTYPE dtype);
// The weight of a sample at this distance, for cubic convolution with the coefficient `a`.
SCALAR Cubic_weight(SCALAR distance, double a);

// The activation operator of this name, for a float of at least 32 bits. Those that take parameters have defaults.
struct ACTIVATION {
  SCALAR operator()(SCALAR x) const;
  size_t Parameter_count() const;

  std::string_view name;
  std::optional<double> alpha = {};
  std::optional<double> beta = {};
};
NODE_PTR Activated(TENSOR_BUILDER& build, NODE_PTR input, const ACTIVATION& activation);

// An attribute of `count` numbers, each at least `least`, which is also their default.
INTS Window_list(ONNX_CALL& call, std::string_view name, size_t count, int64_t least);
// The sizes of a filter's axes after the first two, which must agree with kernel_shape.
INTS Kernel_of(ONNX_CALL& call, NODE_PTR filter);
// The strides, dilations and pads of a window over a tensor [batch, channels, ...].
std::vector<WINDOW> Read_windows(ONNX_CALL& call, const EXPRS& shape, const INTS& kernel);

}  // namespace air::onnx
