// Operators that make tensors from shapes and constants, or give a tensor another shape.
#include <algorithm>

#include "air/onnx/idioms.h"
#include "air/onnx/stretch.h"

namespace air::onnx {
namespace {

HOST_TENSOR Constant_value(ONNX_CALL& call) {
  if (const auto* a = call.Attribute("value"); a != nullptr && a->tensor) return call.Tensors().Read(*a->tensor);
  if (const auto* a = call.Attribute("sparse_value"); a != nullptr && a->sparse_tensor)
    return call.Tensors().Read(*a->sparse_tensor);
  if (const auto* a = call.Attribute("value_int")) return From_list(DTYPE::I64, INTS{a->i}, true);
  if (const auto* a = call.Attribute("value_ints")) return From_list(DTYPE::I64, a->ints, false);
  if (const auto* a = call.Attribute("value_float")) return From_list(DTYPE::F32, std::vector{a->f}, true);
  if (const auto* a = call.Attribute("value_floats")) return From_list(DTYPE::F32, a->floats, false);
  Fail("it has no value, or a string, which is not supported");
}

NODE_PTR Import_constant(ONNX_CALL& call) {
  if (const auto* a = call.Attribute("value"); a != nullptr && a->tensor)
    return Give(call, {call.Context().Stored(*a->tensor)});
  return call.Builder().Constant(Constant_value(call));
}

EXPRS Checked_shape(ONNX_CALL& call, EXPRS shape) {
  for (const EXPR size : shape) call.Glob().Require(size, fmt::format("{} is not a valid shape", Shape_text(shape)));
  return shape;
}

NODE_PTR Import_constant_of_shape(ONNX_CALL& call) {
  const HOST_TENSOR fill =
      call.Attribute("value") != nullptr ? Constant_value(call) : From_list(DTYPE::F32, std::vector{0.0}, true);
  if (fill.Elements() != 1) Fail("its value must have one element, but is {}", fill.Type_text());
  const NODE_PTR filled =
      call.Builder().Compute(Checked_shape(call, call.Sizes(0)),
                             [&](BODY_BUILDER& body, const EXPRS&) { return Literal(body, fill.dtype, fill.At(0)); });
  const ATTRIBUTE_PROTO* value = call.Attribute("value");
  return Give(call, {{filled, value != nullptr && value->tensor ? SMALL_TYPE::Of(value->tensor->data_type) : nullptr}});
}

NODE_PTR Import_shape(ONNX_CALL& call) {
  const EXPRS shape = call.Input(0).Shape();
  const auto rank = std::ssize(shape);
  const auto place = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = place(call.Int("start", 0));
  const int64_t end = std::max(start, place(call.Int("end", rank)));
  return call.Builder().Sizes(DTYPE::I64, {call.Glob().Int(end - start)}, {shape.begin() + start, shape.begin() + end});
}

NODE_PTR Import_size(ONNX_CALL& call) {
  return call.Builder().Sizes(DTYPE::I64, {}, {call.Input(0).Type().Elements()});
}

NODE_PTR Import_range(ONNX_CALL& call) {
  const DTYPE dtype = call.Input(0).Dtype();
  for (size_t i = 0; i < 3; ++i) {
    if (call.Input(i).Type().Elements() != 1 || call.Input(i).Dtype() != dtype)
      Fail("its inputs must be three scalars of one type");
  }
  if (!Is_float(dtype)) {
    const EXPR start = call.Size(0);
    const EXPR limit = call.Size(1);
    // The step's sign must be known, so it is a constant unless it is a size.
    const bool is_size = call.Has_sizes(2) && call.Size(2).Is_nonnegative();
    const EXPR delta = is_size ? call.Size(2) : start.Lift(call.Constant_ints(2)[0]);
    if (delta == 0 || delta == INT64_MIN) Fail("its step is {}", delta.Text());
    const bool rises = delta.Is_nonnegative();
    const EXPR stride = rises ? delta : -delta;
    call.Glob().Require(stride - 1, "the step of a Range is 0");
    const EXPR count = Max(((rises ? limit - start : start - limit) + (stride - 1)) / stride, 0);
    return call.Builder().Compute({count}, [&](BODY_BUILDER& body, const EXPRS& index) {
      return Cast(Value_of(body, start + index[0] * delta), dtype);
    });
  }
  TENSOR_BUILDER& build = call.Builder();
  const auto wide = [&](BODY_BUILDER& body, size_t position) {
    return Cast(Load_single(body, call.Input(position)), DTYPE::F64);
  };
  const NODE_PTR steps = build.Compute({}, [&](BODY_BUILDER& body, const EXPRS&) {
    return Cast(Max(Apply(OPCODE::CEIL, {(wide(body, 1) - wide(body, 0)) / wide(body, 2)}), 0), DTYPE::I64);
  });
  const EXPR count = call.With_inputs({steps}).Size(0);
  if (count == INT64_MAX) Fail("it has no finite number of steps");
  return build.Compute({count}, [&](BODY_BUILDER& body, const EXPRS& index) {
    return Cast(wide(body, 0) + Number(body, index[0], DTYPE::F64) * wide(body, 2), dtype);
  });
}

NODE_PTR Import_eye_like(ONNX_CALL& call) {
  const NODE_PTR like = call.Input(0, 2);
  const DTYPE dtype = call.Attribute("dtype") != nullptr ? Dtype_of(call.Int("dtype")) : like.Dtype();
  const int64_t shift = std::clamp(call.Int("k", 0), -DIM_DATA::LIMIT, DIM_DATA::LIMIT);
  return call.Builder().Compute(like.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    const EXPR off = index[1] - index[0] - shift;
    return Cast(Within_guard(body, {off, -off}), dtype);
  });
}

NODE_PTR Import_one_hot(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR indices = call.Input(0);
  const NODE_PTR values = call.Input(2);
  Require_shape(build, values, {call.Glob().Int(2)}, "values");
  const EXPR depth = call.With_inputs({indices, Converted(build, call.Input(1), DTYPE::I64)}).Size(1);
  const size_t axis = Axis(call.Int("axis", -1), indices.Rank() + 1);
  const EXPRS shape = Chained({Part(indices.Shape(), 0, axis), {depth}, Part(indices.Shape(), axis)});
  return build.Compute(Checked_shape(call, shape), [&](BODY_BUILDER& body, const EXPRS& index) {
    SCALAR hot = Cast(body.Load(indices, Chained({Part(index, 0, axis), Part(index, axis + 1)})), DTYPE::I64);
    if (call.Opset() >= 11) hot = Select(hot < 0, hot + Value_of(body, depth), hot);
    return Select(Equal(hot, Value_of(body, index[axis])), body.Load(values, {depth.Lift(1)}),
                  body.Load(values, {depth.Lift(0)}));
  });
}

NODE_PTR Import_reshape(ONNX_CALL& call) {
  const EXPRS from = call.Input(0).Shape();
  const EXPRS asked = call.Attribute("shape") != nullptr ? call.Glob().Ints(call.Ints("shape", {})) : call.Sizes(1);
  const std::string complaint = fmt::format("cannot reshape {} into {}", Shape_text(from), Shape_text(asked));
  EXPRS shape = asked;
  std::optional<size_t> inferred;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (asked[axis] == 0 && call.Int("allowzero", 0) == 0) {
      if (axis >= from.size()) Fail("{}", complaint);
      shape[axis] = from[axis];
    } else if (asked[axis] == -1 && !inferred) {
      inferred = axis;
      shape[axis] = call.Glob().Int(1);
    }
    call.Glob().Require(shape[axis], complaint);
  }
  if (inferred) {
    const EXPR total = call.Glob().Product(from);
    const EXPR rest = call.Glob().Product(shape);
    if (rest == 0) Fail("{}", complaint);
    shape[*inferred] = total / rest;
    call.Builder().Unify(total, call.Glob().Product(shape), [&] { return std::string(complaint); });
  }
  return call.Builder().Reshape(call.Input(0), shape);
}

NODE_PTR Import_flatten(ONNX_CALL& call) {
  const EXPRS shape = call.Input(0).Shape();
  const int64_t axis = call.Int("axis", 1);
  const size_t cut = axis == std::ssize(shape) ? shape.size() : Axis(axis, shape.size());
  const std::span sizes(shape);
  return call.Builder().Reshape(call.Input(0),
                                {call.Glob().Product(sizes.first(cut)), call.Glob().Product(sizes.subspan(cut))});
}

NODE_PTR Import_squeeze(ONNX_CALL& call) {
  EXPRS shape = call.Input(0).Shape();
  const INTS axes = Axes(call.Constant_ints("axes", 1).value_or(INTS{}), shape.size());
  const std::string text = Shape_text(shape);
  if (axes.empty()) {
    // The rank is fixed at compile time, so a symbolic axis stays and must then not be 1.
    for (const EXPR size : shape) {
      if (!size.Constant())
        call.Glob().Require(Max(size - 2, -size),
                            "Squeeze without axes would change the rank of " + text + "; fix the size with --dim");
    }
    std::erase(shape, call.Glob().Int(1));
  }
  for (size_t i = axes.size(); i-- > 0;) {
    const auto axis = shape.begin() + axes[i];
    call.Builder().Unify(*axis, call.Glob().Int(1),
                         [&] { return fmt::format("cannot squeeze axis {} of {}", axes[i], text); });
    shape.erase(axis);
  }
  return call.Builder().Reshape(call.Input(0), shape);
}

NODE_PTR Import_unsqueeze(ONNX_CALL& call) {
  EXPRS shape = call.Input(0).Shape();
  const auto axes = call.Constant_ints("axes", 1);
  if (!axes) Fail("it has no axes");
  for (const int64_t axis : Axes(*axes, shape.size() + axes->size()))
    shape.insert(shape.begin() + axis, call.Glob().Int(1));
  return call.Builder().Reshape(call.Input(0), shape);
}

NODE_PTR Import_transpose(ONNX_CALL& call) {
  const INTS plain = Axes_from(0, call.Input(0).Rank());
  return call.Builder().Transpose(call.Input(0), call.Ints("perm", {plain.rbegin(), plain.rend()}));
}

NODE_PTR Import_expand(ONNX_CALL& call) {
  const EXPRS shape = Checked_shape(call, call.Sizes(1));
  const STRETCH stretch(call.Context(), {call.Input(0).Shape(), shape});
  return call.Builder().Broadcast(stretch.Of(call.Input(0)), stretch.Of(shape));
}

}  // namespace

OPERATORS Shape_operators() {
  return {
      {"Constant", Import_constant},   {"ConstantOfShape", Import_constant_of_shape},
      {"Expand", Import_expand},       {"Flatten", Import_flatten},
      {"Range", Import_range},         {"Reshape", Import_reshape},
      {"Shape", Import_shape},         {"Size", Import_size},
      {"Squeeze", Import_squeeze},     {"Transpose", Import_transpose},
      {"Unsqueeze", Import_unsqueeze}, {"EyeLike", Import_eye_like},
      {"OneHot", Import_one_hot},
  };
}

}  // namespace air::onnx
