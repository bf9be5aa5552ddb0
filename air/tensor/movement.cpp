// The operations of TENSOR_BUILDER that move elements without changing them.
#include <algorithm>
#include <numeric>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/ir/expr_facts.h"
#include "air/tensor/builder.h"

namespace air {

NODE_PTR TENSOR_BUILDER::View(NODE_PTR input, const EXPRS& shape, const std::function<EXPRS(EXPRS)>& source) {
  return Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) { return body.Load(input, source(index)); });
}

NODE_PTR TENSOR_BUILDER::Reshape(NODE_PTR input, const EXPRS& shape) {
  if (shape == input.Shape()) return View(input, shape, [](EXPRS index) { return index; });
  const TYPE_PTR type = Glob().Tensor_type(input.Dtype(), shape);
  Unify(input.Type().Elements(), type.Elements(),
        [&] { return fmt::format("cannot reshape {} into {}", Shape_text(input.Shape()), Shape_text(shape)); });
  return View(input, shape, [&](const EXPRS& index) { return Delinearize(type.Offset(index), input.Shape()); });
}

NODE_PTR TENSOR_BUILDER::Transpose(NODE_PTR input, const AXIS_LIST& order) {
  const EXPRS from = input.Shape();
  AXIS_LIST plain(from.size());
  std::iota(plain.begin(), plain.end(), 0);
  if (!std::is_permutation(order.begin(), order.end(), plain.begin(), plain.end())) {
    Fail("[{}] is not an order of the axes of {}", Join(order), Shape_text(from));
  }
  const EXPRS shape = Mapped(order, [&](int64_t axis) { return from[static_cast<size_t>(axis)]; });
  return View(input, shape, [&](const EXPRS& index) {
    EXPRS source = index;
    for (size_t i = 0; i < order.size(); ++i) source[static_cast<size_t>(order[i])] = index[i];
    return source;
  });
}

NODE_PTR TENSOR_BUILDER::Broadcast(NODE_PTR input, const EXPRS& shape) {
  return View(input, Broadcast_shapes(input.Shape(), shape),
              [&](const EXPRS& index) { return Broadcast_index(input.Shape(), index); });
}

NODE_PTR TENSOR_BUILDER::Concat(const NODES& inputs, size_t axis) {
  // An element tests each input in turn, so long lists are joined in stages.
  constexpr ptrdiff_t MAX_PARTS = 16;
  if (std::ssize(inputs) > MAX_PARTS) {
    NODES groups;
    for (ptrdiff_t first = 0; first < std::ssize(inputs); first += MAX_PARTS) {
      groups.push_back(
          Concat({inputs.begin() + first, inputs.begin() + std::min(first + MAX_PARTS, std::ssize(inputs))}, axis));
    }
    return Concat(groups, axis);
  }

  EXPRS shape = inputs[0].Shape();
  shape[axis] = Glob().Int(0);
  for (const NODE_PTR input : inputs) {
    const auto complaint = [&] {
      return fmt::format("cannot join {} and {} along axis {}", inputs[0].Type().Text(), input.Type().Text(), axis);
    };
    const EXPRS part = input.Shape();
    if (part.size() != shape.size() || input.Dtype() != inputs[0].Dtype()) Fail("{}", complaint());
    for (size_t i = 0; i < shape.size(); ++i)
      shape[i] = i == axis ? Shortened(shape[i] + part[i]) : Unify(shape[i], part[i], complaint);
  }
  return Compute(shape, [&](BODY_BUILDER& body, EXPRS index) {
    SCALAR value;
    for (const NODE_PTR input : inputs) {
      const EXPR length = input.Shape()[axis];
      const SCALAR element = body.Load(input, index, Inside({index[axis]}, {length}));
      value = value ? Select(Within_guard(body, index[axis] >= 0), element, value) : element;
      index[axis] = index[axis] - length;
    }
    return value;
  });
}

NODE_PTR TENSOR_BUILDER::Pad(NODE_PTR input, const EXPRS& before, const EXPRS& after) {
  EXPRS shape = input.Shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = Shortened(before[axis] + shape[axis] + after[axis]);
  return Compute(shape, [&](BODY_BUILDER& body, EXPRS index) {
    for (size_t axis = 0; axis < shape.size(); ++axis) index[axis] = index[axis] - before[axis];
    return body.Load(input, index, Inside(index, input.Shape()));
  });
}

}  // namespace air
