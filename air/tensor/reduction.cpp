// The operations of TENSOR_BUILDER that fold axes.
#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/ir/launch_kind.h"
#include "air/tensor/builder.h"
#include "air/tensor/composite.h"

namespace air {
namespace {

void Check_float(NODE_PTR input) {
  if (!Is_float(input.Dtype())) Fail("it needs a float tensor, not {}", input.Type().Text());
}

SCALAR Dot(BODY_BUILDER& body, SCALAR left, SCALAR right, const AXES& axes) {
  if (Is_byte(left.Dtype()) && (Is_byte(right.Dtype()) || right.Dtype() == DTYPE::I16))
    return body.Fold(OPCODE::DOT, {Cast(left, DTYPE::I32), Cast(right, DTYPE::I32)}, axes.nodes);
  return Cast(body.Fold(OPCODE::DOT, {left, right}, axes.nodes), left.Dtype());
}

EXPRS Without_last(const EXPRS& items, size_t count) {
  return {items.begin(), items.end() - static_cast<ptrdiff_t>(std::min(count, items.size()))};
}

}  // namespace

EXPR WINDOW::Outputs(EXPR length, bool rounds_up) const {
  if (outputs) return outputs;
  const EXPR slack = length + pad_before + pad_after - (length.Lift(size - 1) * dilation + 1);
  if (!rounds_up) return slack / stride + 1;
  // No window may start past the input.
  return Ceil_div(Min(slack + stride, length + pad_before), stride);
}

NODE_PTR TENSOR_BUILDER::Reduce_then(OPCODE fold, NODE_PTR input, const AXIS_LIST& axes,
                                     const std::function<SCALAR(SCALAR, EXPR)>& finish) {
  EXPRS shape = input.Shape();
  EXPRS extents;
  for (const int64_t axis : axes) extents.push_back(std::exchange(shape[static_cast<size_t>(axis)], Glob().Int(1)));
  return Compute(shape, [&](BODY_BUILDER& body, EXPRS index) {
    const SCALAR total = body.Fold(fold, extents, [&](const EXPRS& along) {
      for (size_t i = 0; i < axes.size(); ++i) index[static_cast<size_t>(axes[i])] = along[i];
      return body.Load(input, index);
    });
    return Cast(finish(total, Glob().Product(extents)), input.Dtype());
  });
}

NODE_PTR TENSOR_BUILDER::Reduce(OPCODE fold, NODE_PTR input, const AXIS_LIST& axes) {
  return Reduce_then(fold, input, axes, [](SCALAR total, EXPR) { return total; });
}

NODE_PTR TENSOR_BUILDER::Mean(NODE_PTR input, const AXIS_LIST& axes) {
  return Reduce_then(OPCODE::SUM, input, axes, [](SCALAR total, EXPR count) {
    return total / Cast(Value_of(total.Builder(), count), total.Dtype());
  });
}

NODE_PTR TENSOR_BUILDER::Softmax(NODE_PTR input, const AXIS_LIST& axes) {
  Check_float(input);
  return Make(OPCODE::SOFTMAX, Composite_type(input), {input}, Fields().Ints(axes));
}

NODE_PTR TENSOR_BUILDER::Layer_norm(NODE_PTR input, const AXIS_LIST& axes, double epsilon) {
  Check_float(input);
  return Make(OPCODE::LAYER_NORM, Composite_type(input), {input}, Fields().Ints(axes).Real(epsilon));
}

NODE_PTR TENSOR_BUILDER::Matmul(NODE_PTR left, NODE_PTR right) {
  const EXPRS a = left.Shape();
  const EXPRS b = right.Shape();
  const auto complaint = [&] {
    return fmt::format("cannot multiply {} by {}", left.Type().Text(), right.Type().Text());
  };
  if (a.empty() || b.empty() || left.Dtype() == DTYPE::BOOL) Fail("{}", complaint());
  const bool has_rows = a.size() > 1;
  const bool has_columns = b.size() > 1;
  const EXPR depth = Unify(a.back(), b[b.size() - (has_columns ? 2 : 1)], complaint);
  EXPRS shape = Broadcast_shapes(Without_last(a, 2), Without_last(b, 2));
  const size_t batch_rank = shape.size();
  if (has_rows) shape.push_back(a[a.size() - 2]);
  if (has_columns) shape.push_back(b.back());

  return Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    const AXES k = body.New_axes({&depth, 1});
    const EXPRS batch = Without_last(index, index.size() - batch_rank);
    EXPRS at_left = Broadcast_index(Without_last(a, 2), batch);
    EXPRS at_right = Broadcast_index(Without_last(b, 2), batch);
    if (has_rows) at_left.push_back(index[batch_rank]);
    at_left.push_back(k.index[0]);
    at_right.push_back(k.index[0]);
    if (has_columns) at_right.push_back(index.back());
    const SCALAR first = body.Load(left, at_left);
    return Dot(body, first, body.Load(right, at_right), k);
  });
}

NODE_PTR TENSOR_BUILDER::Conv(NODE_PTR input, NODE_PTR filter, std::span<const WINDOW> windows, int64_t groups) {
  const EXPRS x = input.Shape();
  const EXPRS w = filter.Shape();
  const auto complaint = [&] {
    return fmt::format("cannot convolve {} with the filter {} in {} group(s)", input.Type().Text(),
                       filter.Type().Text(), groups);
  };
  if (input.Dtype() == DTYPE::BOOL || x.size() != windows.size() + 2 || w.size() != x.size() || groups < 1 ||
      w[0] % groups != 0)
    Fail("{}", complaint());
  Unify(x[1], w[1] * groups, complaint);

  // The result is built as [batch, group, feature, ...], so that each operand's index is linear in the axes.
  const EXPR features = w[0] / groups;
  EXPRS shape = {x[0], Glob().Int(groups), features};
  EXPRS before(2, Glob().Int(0));
  EXPRS after = before;
  for (size_t i = 0; i < windows.size(); ++i) {
    shape.push_back(windows[i].Outputs(x[i + 2]));
    Glob().Require(shape.back() - 1, complaint() + ": the filter is larger than the padded input");
    before.push_back(windows[i].pad_before);
    after.push_back(windows[i].pad_after);
  }
  EXPRS flat_shape = shape;
  flat_shape.erase(flat_shape.begin() + 1);
  flat_shape[1] = w[0];
  const NODE_PTR padded = Pad(input, before, after);
  // Too few features to fill a vector make a depthwise convolution, of an input whose channels repeat.
  constexpr int64_t MAX_REPEATS = 4;
  const bool is_depthwise = groups != 1 && w[1] == 1 && features.Range().min > 1 && features.Range().max <= MAX_REPEATS;
  const bool is_split = groups != 1 && features != 1 && !is_depthwise;

  const NODE_PTR result = Compute(is_split ? shape : flat_shape, [&](BODY_BUILDER& body, EXPRS index) {
    if (!is_split) index.insert(index.begin() + (groups == 1 ? 1 : 2), Glob().Int(0));
    const AXES k = body.New_axes(std::span(w).subspan(1));
    EXPRS at_input = {index[0], index[1] * w[1] + k.index[0]};
    EXPRS at_filter = {index[1] * features + index[2], k.index[0]};
    if (is_depthwise) at_input[1] = index[1] / features, at_filter[0] = index[1];
    for (size_t i = 0; i < windows.size(); ++i) {
      at_input.push_back(index[i + 3] * windows[i].stride + k.index[i + 1] * windows[i].dilation);
      at_filter.push_back(k.index[i + 1]);
    }
    const SCALAR first = body.Load(padded, at_input);
    return Dot(body, first, body.Load(filter, at_filter), k);
  });
  if (result.Is(OPCODE::CONTRACT)) result.Set_attr(KIND_KEY, Name_of(LAUNCH_KIND::CONV));
  return Reshape(result, flat_shape);
}

}  // namespace air
