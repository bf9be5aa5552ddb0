#include <cmath>

#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

// `reduce` keeps the axes, with size 1.
template <typename REDUCE>
NODE_PTR Reduction(ONNX_CALL& call, NODE_PTR input, const REDUCE& reduce) {
  INTS axes = Axes(call.Constant_ints("axes", 1).value_or(INTS{}), input.Rank());
  if (axes.empty() && call.Int("noop_with_empty_axes", 0) != 0) return input;
  if (axes.empty()) axes = Axes_from(0, input.Rank());
  const NODE_PTR result = reduce(input, axes);
  if (call.Int("keepdims", 1) != 0) return result;
  EXPRS shape = input.Shape();
  for (size_t i = axes.size(); i-- > 0;) shape.erase(shape.begin() + axes[i]);
  return call.Builder().Reshape(result, shape);
}

template <OPCODE FOLD_OPCODE>
NODE_PTR Import_reduce(ONNX_CALL& call) {
  return Reduction(call, call.Input(0),
                   [&](NODE_PTR input, const INTS& axes) { return call.Builder().Reduce(FOLD_OPCODE, input, axes); });
}

NODE_PTR Import_reduce_mean(ONNX_CALL& call) {
  return Reduction(call, call.Input(0),
                   [&](NODE_PTR input, const INTS& axes) { return call.Builder().Mean(input, axes); });
}

SCALAR Itself(SCALAR x) { return x; }
SCALAR Square(SCALAR x) { return x * x; }
SCALAR As_real(SCALAR x) { return Is_float(x.Dtype()) ? Widen(x) : Cast(x, DTYPE::F64); }

// A function of the sum of a function of each element.
template <SCALAR (*TERM)(SCALAR), SCALAR (*FINISH)(SCALAR), bool IS_REAL = false>
NODE_PTR Import_sum_of(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR terms = build.Map({call.Input(0)}, [](SCALAR x) { return TERM(IS_REAL ? As_real(x) : Widen(x)); });
  const NODE_PTR sums =
      Reduction(call, terms, [&](NODE_PTR input, const INTS& axes) { return build.Reduce(OPCODE::SUM, input, axes); });
  return build.Map({sums}, [&](SCALAR sum) { return Cast(FINISH(sum), call.Input(0).Dtype()); });
}

NODE_PTR Import_reduce_log_sum_exp(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR result = Reduction(call, build.Map({call.Input(0)}, As_real), [&](NODE_PTR input, const INTS& axes) {
    const NODE_PTR peaks = build.Map({build.Reduce(OPCODE::GREATEST, input, axes)},
                                     [](SCALAR peak) { return Select(Abs(peak) < HUGE_VAL, peak, peak.Like(0)); });
    const NODE_PTR powers = build.Map({input, peaks}, [](SCALAR x, SCALAR peak) { return Exp(x - peak); });
    return build.Map({build.Reduce(OPCODE::SUM, powers, axes), peaks},
                     [](SCALAR sum, SCALAR peak) { return Log(sum) + peak; });
  });
  return Converted(build, result, call.Input(0).Dtype());
}

NODE_PTR Product_along(TENSOR_BUILDER& build, NODE_PTR input, size_t axis) {
  // A short one is written out, so that a product of sizes is a size.
  constexpr int64_t MAX_WRITTEN_OUT = 16;
  const EXPRS shape = input.Shape();
  const EXPR one = build.Glob().Int(1);
  const int64_t length = shape[axis].Constant().value_or(INT64_MAX);
  if (length <= MAX_WRITTEN_OUT) {
    return build.Compute(With(shape, axis, one), [&](BODY_BUILDER& body, const EXPRS& index) {
      SCALAR product = Literal(body, input.Dtype(), 1);
      for (int64_t i = 0; i < length; ++i) product = product * body.Load(input, With(index, axis, one.Lift(i)));
      return product;
    });
  }
  const EXPRS points = Chained({With(shape, axis, one), {shape[axis]}});
  return Updated(build, Filled(build, With(shape, axis, one), input.Dtype(), 1), points, 1,
                 [&](BODY_BUILDER& body, NODE_PTR current, const EXPRS& point) -> PLACEMENT {
                   const EXPRS index = Part(point, 0, shape.size());
                   return {index, body.Load(current, index) * body.Load(input, With(index, axis, point.back()))};
                 });
}

NODE_PTR Import_reduce_prod(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR result = Reduction(call, Widened(build, call.Input(0)), [&](NODE_PTR input, const INTS& axes) {
    for (const int64_t axis : axes) input = Product_along(build, input, static_cast<size_t>(axis));
    return input;
  });
  return Converted(build, result, call.Input(0).Dtype());
}

// The first or the last position of the extreme, or of a NaN.
NODE_PTR Extreme_positions(TENSOR_BUILDER& build, OPCODE fold, NODE_PTR x, size_t axis, bool takes_last) {
  const EXPR length = x.Shape()[axis];
  const NODE_PTR extremes = build.Reduce(fold, x, {static_cast<int64_t>(axis)});
  build.Glob().Require(length - Min(extremes.Type().Elements(), 1), "an empty axis has no greatest or least element");
  return build.Compute(extremes.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    return body.Fold(takes_last ? OPCODE::GREATEST : OPCODE::LEAST, {&length, 1}, [&](const EXPRS& along) {
      const SCALAR element = body.Load(x, With(index, axis, along[0]));
      SCALAR is_extreme = Equal(element, body.Load(extremes, index));
      if (Is_float(x.Dtype())) is_extreme = Or(is_extreme, Is_nan(element));
      return Select(is_extreme, Value_of(body, along[0]), Value_of(body, takes_last ? length.Lift(0) : length));
    });
  });
}

template <OPCODE FOLD_OPCODE>
NODE_PTR Import_arg(ONNX_CALL& call) {
  const size_t axis = Axis(call.Int("axis", 0), call.Input(0).Rank());
  const NODE_PTR positions =
      Extreme_positions(call.Builder(), FOLD_OPCODE, call.Input(0), axis, call.Int("select_last_index", 0) != 0);
  return call.Int("keepdims", 1) != 0 ? positions : Picked(call.Builder(), positions, axis, call.Glob().Int(0));
}

// Up to opset 12 the input is taken as a matrix, whose rows start at the axis.
INTS Row_axes(ONNX_CALL& call) {
  const size_t rank = call.Input(0).Rank();
  return call.Opset() < 13 ? Axes_from(Axis(call.Int("axis", 1), rank), rank) : Axes({call.Int("axis", -1)}, rank);
}

NODE_PTR Import_softmax(ONNX_CALL& call) { return call.Builder().Softmax(call.Input(0), Row_axes(call)); }

NODE_PTR Log_softmax(TENSOR_BUILDER& build, NODE_PTR input, const INTS& axes) {
  const NODE_PTR x = Widened(build, input);
  const NODE_PTR peaks = build.Reduce(OPCODE::GREATEST, x, axes);
  const NODE_PTR powers = build.Map({x, peaks}, [](SCALAR value, SCALAR peak) { return Exp(value - peak); });
  const NODE_PTR logs = build.Map({build.Reduce(OPCODE::SUM, powers, axes)}, Log);
  return build.Map({x, peaks, logs},
                   [&](SCALAR value, SCALAR peak, SCALAR log) { return Cast(value - peak - log, input.Dtype()); });
}

NODE_PTR Import_log_softmax(ONNX_CALL& call) { return Log_softmax(call.Builder(), call.Input(0), Row_axes(call)); }

NODE_PTR Import_hardmax(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const EXPRS shape = call.Input(0).Shape();
  const INTS axes = Row_axes(call);
  const auto axis = static_cast<size_t>(axes[0]);
  const EXPR length = call.Glob().Product(Part(shape, axis, axis + axes.size()));
  const NODE_PTR x =
      build.Reshape(call.Input(0), Chained({Part(shape, 0, axis), {length}, Part(shape, axis + axes.size())}));
  const NODE_PTR positions = Extreme_positions(build, OPCODE::GREATEST, x, axis, false);
  return build.Reshape(build.Compute(x.Shape(),
                                     [&](BODY_BUILDER& body, const EXPRS& index) {
                                       const SCALAR hot = body.Load(positions, With(index, axis, length.Lift(0)));
                                       return Cast(Equal(hot, Value_of(body, index[axis])), x.Dtype());
                                     }),
                       shape);
}

NODE_PTR Loss(ONNX_CALL& call, NODE_PTR log_probabilities) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = Widened(build, log_probabilities);
  const EXPR classes = x.Shape()[Axis(1, x.Rank())];
  const NODE_PTR labels = call.Input(1);
  Require_shape(build, labels, Chained({{x.Shape()[0]}, Part(x.Shape(), 2)}), "labels");
  if (call.Has_input(2)) Require_shape(build, call.Input(2), {classes}, "weights");
  // The weight of each label, or its loss.
  const auto each = [&](bool is_loss) {
    return build.Compute(labels.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
      const SCALAR label = Cast(body.Load(labels, index), DTYPE::I64);
      const SCALAR is_ignored =
          call.Attribute("ignore_index") == nullptr
              ? Literal(body, DTYPE::BOOL, 0)
              : Equal(label, Literal(body, DTYPE::I64, NUMBER{.integer = call.Int("ignore_index")}));
      const EXPR which = body.Checked(Select(is_ignored, label.Like(0), label), classes);
      SCALAR value = call.Has_input(2) ? Widen(Load_picked(body, call.Input(2), {which})) : Literal(body, x.Dtype(), 1);
      if (is_loss) value = -value * Load_picked(body, x, Chained({{index[0], which}, Part(index, 1)}));
      return Select(is_ignored, value.Like(0), value);
    });
  };
  const auto total = [&](NODE_PTR values) {
    return build.Reshape(build.Reduce(OPCODE::SUM, values, Axes_from(0, values.Rank())), {});
  };
  const std::string_view reduction = call.Choice("reduction", {"mean", "sum", "none"});
  NODE_PTR loss = reduction == "none" ? each(true) : total(each(true));
  if (reduction == "mean")
    loss = build.Map({loss, total(each(false))}, [](SCALAR sum, SCALAR weight) { return sum / weight; });
  return Converted(build, loss, log_probabilities.Dtype());
}

NODE_PTR Import_negative_log_likelihood_loss(ONNX_CALL& call) { return Loss(call, call.Input(0)); }

NODE_PTR Import_softmax_cross_entropy_loss(ONNX_CALL& call) {
  call.Set_output(1, Log_softmax(call.Builder(), call.Input(0), Axes({1}, call.Input(0).Rank())));
  return Loss(call, call.Output(1));
}

}  // namespace

OPERATORS Reduction_operators() {
  return {
      {"ArgMax", Import_arg<OPCODE::GREATEST>},
      {"ArgMin", Import_arg<OPCODE::LEAST>},
      {"Hardmax", Import_hardmax},
      {"LogSoftmax", Import_log_softmax},
      {"NegativeLogLikelihoodLoss", Import_negative_log_likelihood_loss},
      {"ReduceL1", Import_sum_of<Abs, Itself>},
      {"ReduceL2", Import_sum_of<Square, Sqrt, true>},
      {"ReduceLogSum", Import_sum_of<Itself, Log, true>},
      {"ReduceLogSumExp", Import_reduce_log_sum_exp},
      {"ReduceMax", Import_reduce<OPCODE::GREATEST>},
      {"ReduceMean", Import_reduce_mean},
      {"ReduceMin", Import_reduce<OPCODE::LEAST>},
      {"ReduceProd", Import_reduce_prod},
      {"ReduceSum", Import_reduce<OPCODE::SUM>},
      {"ReduceSumSquare", Import_sum_of<Square, Itself>},
      {"Softmax", Import_softmax},
      {"SoftmaxCrossEntropyLoss", Import_softmax_cross_entropy_loss},
  };
}

}  // namespace air::onnx
