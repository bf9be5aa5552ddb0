#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

NODE_PTR Scale_and_shift(TENSOR_BUILDER& build, NODE_PTR x, NODE_PTR scale, NODE_PTR shift) {
  const NODE_PTR result = build.Map_all(shift ? NODES{x, scale, shift} : NODES{x, scale}, [&](const SCALARS& in) {
    const SCALAR wide = Widen(in[0]);
    const SCALAR scaled = wide * Cast(in[1], wide.Dtype());
    return Cast(shift ? scaled + Cast(in[2], wide.Dtype()) : scaled, x.Dtype());
  });
  if (result.Rank() != x.Rank()) Fail("its scale or bias has more axes than its input {}", x.Type().Text());
  return result;
}

NODE_PTR Import_layer_normalization(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0);
  const INTS axes = Axes_from(Axis(call.Int("axis", -1), x.Rank()), x.Rank());
  const double epsilon = call.Float("epsilon", 1e-5F);
  if (call.Wants_output(1) || call.Wants_output(2)) {
    const DTYPE stash = Dtype_of(call.Int("stash_type", 1));
    const NODE_PTR stashed = Converted(build, x, stash);
    const NODE_PTR mean = build.Mean(stashed, axes);
    const NODE_PTR squares =
        build.Map({stashed, mean}, [](SCALAR value, SCALAR centre) { return (value - centre) * (value - centre); });
    call.Set_output(1, mean);
    call.Set_output(
        2, build.Map({build.Mean(squares, axes)}, [&](SCALAR variance) { return 1 / Sqrt(variance + epsilon); }));
  }
  return Scale_and_shift(build, build.Layer_norm(x, axes, epsilon), call.Input(1), call.Optional(2));
}

NODE_PTR Import_batch_normalization(ONNX_CALL& call) {
  if (call.Int("training_mode", 0) != 0 || call.Int("is_test", 1) == 0 || call.Wants_output(1))
    Fail("training mode is not supported; export the model in evaluation mode");
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0);
  const DTYPE wide = Is_half(x.Dtype()) ? DTYPE::F32 : x.Dtype();
  const auto per_channel = [&](size_t position) {
    EXPRS shape = call.Input(position).Shape();
    shape.resize(std::max(shape.size() + 1, x.Rank()) - 1, call.Glob().Int(1));
    return build.Reshape(Converted(build, call.Input(position), wide), shape);
  };
  // The statistics are constants in practice, so one multiply-add is left for run time.
  const double epsilon = call.Float("epsilon", 1e-5F);
  const NODE_PTR scale = build.Map({per_channel(1), per_channel(4)},
                                   [&](SCALAR gain, SCALAR variance) { return gain / Sqrt(variance + epsilon); });
  const NODE_PTR shift = build.Map({per_channel(2), per_channel(3), scale},
                                   [](SCALAR bias, SCALAR mean, SCALAR gain) { return bias - mean * gain; });
  return Scale_and_shift(build, x, scale, shift);
}

NODE_PTR Import_instance_normalization(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0);
  const NODE_PTR normal = build.Layer_norm(x, Axes_from(Axis(2, x.Rank()), x.Rank()), call.Float("epsilon", 1e-5F));
  return Scale_and_shift(build, normal, Along(build, call.Input(1), x, 1), Along(build, call.Input(2), x, 1));
}

NODE_PTR Import_group_normalization(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const EXPRS shape = call.Input(0).Shape();
  const EXPR groups = call.Glob().Int(call.Count("num_groups"));
  const EXPR channels = shape[Axis(1, shape.size())];
  const NODE_PTR grouped =
      build.Reshape(call.Input(0), Chained({{shape[0], groups, channels / groups}, Part(shape, 2)}));
  NODE_PTR x = build.Layer_norm(grouped, Axes_from(2, grouped.Rank()), call.Float("epsilon", 1e-5F));
  // Before opset 21, a scale and a bias are a group's and not a channel's.
  if (call.Opset() >= 21) x = build.Reshape(x, shape);
  return build.Reshape(Scale_and_shift(build, x, Along(build, call.Input(1), x, 1), Along(build, call.Input(2), x, 1)),
                       shape);
}

NODE_PTR Import_rms_normalization(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0);
  const INTS axes = Axes_from(Axis(call.Int("axis", -1), x.Rank()), x.Rank());
  const NODE_PTR normal = Rms_normalised(build, x, axes, call.Float("epsilon", 1e-5F));
  return Converted(build, Scale_and_shift(build, normal, call.Input(1), {}), call.Input(1).Dtype());
}

NODE_PTR Import_mean_variance_normalization(ONNX_CALL& call) {
  // The standard adds 1e-9 to the deviation.
  return call.Builder().Layer_norm(call.Input(0), Axes(call.Ints("axes", {0, 2, 3}), call.Input(0).Rank()), 1e-18);
}

NODE_PTR Import_lp_normalization(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = Widened(build, call.Input(0));
  const int64_t order = call.Int("p", 2);
  if (order != 1 && order != 2) Fail("its p must be 1 or 2, not {}", order);
  const NODE_PTR terms = build.Map({x}, [&](SCALAR value) { return order == 1 ? Abs(value) : value * value; });
  return build.Map(
      {x, build.Reduce(OPCODE::SUM, terms, Axes({call.Int("axis", -1)}, x.Rank()))}, [&](SCALAR value, SCALAR sum) {
        return Cast(Select(Equal(sum, 0), sum, value / (order == 1 ? sum : Sqrt(sum))), call.Input(0).Dtype());
      });
}

NODE_PTR Import_lrn(ONNX_CALL& call) {
  const NODE_PTR x = call.Input(0);
  const EXPR channels = x.Shape()[Axis(1, x.Rank())];
  const int64_t size = call.Count("size");
  return call.Builder().Compute(x.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    const SCALAR squares = body.Fold(OPCODE::SUM, EXPRS{channels.Lift(size)}, [&](const EXPRS& offset) {
      const EXPR channel = index[1] + offset[0] - (size - 1) / 2;
      const SCALAR neighbour = Widen(body.Load(x, With(index, 1, channel), Inside({channel}, {channels})));
      return neighbour * neighbour;
    });
    const SCALAR base = call.Float("bias", 1) + call.Float("alpha", 1e-4F) / static_cast<double>(size) * squares;
    return Cast(Widen(body.Load(x, index)) / Apply(OPCODE::POW, {base, base.Like(call.Float("beta", 0.75))}),
                x.Dtype());
  });
}

}  // namespace

OPERATORS Normalisation_operators() {
  return {
      {"BatchNormalization", Import_batch_normalization},
      {"GroupNormalization", Import_group_normalization},
      {"InstanceNormalization", Import_instance_normalization},
      {"LRN", Import_lrn},
      {"LayerNormalization", Import_layer_normalization},
      {"LpNormalization", Import_lp_normalization},
      {"MeanVarianceNormalization", Import_mean_variance_normalization},
      {"RMSNormalization", Import_rms_normalization},
  };
}

}  // namespace air::onnx
