// Reductions, and the normalisations that are built on them.
#include "air/onnx/call.h"

namespace air::onnx {
namespace {

template <typename REDUCE>
NODE_PTR Reduction(ONNX_CALL& call, const REDUCE& reduce) {
  const NODE_PTR input = call.Input(0);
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
  return Reduction(call,
                   [&](NODE_PTR input, const INTS& axes) { return call.Builder().Reduce(FOLD_OPCODE, input, axes); });
}

NODE_PTR Import_reduce_mean(ONNX_CALL& call) {
  return Reduction(call, [&](NODE_PTR input, const INTS& axes) { return call.Builder().Mean(input, axes); });
}

NODE_PTR Import_global_average_pool(ONNX_CALL& call) {
  return call.Builder().Mean(call.Input(0), Axes_from(2, call.Input(0).Rank()));
}

NODE_PTR Import_global_max_pool(ONNX_CALL& call) {
  return call.Builder().Reduce(OPCODE::GREATEST, call.Input(0), Axes_from(2, call.Input(0).Rank()));
}

NODE_PTR Import_softmax(ONNX_CALL& call) {
  const size_t rank = call.Input(0).Rank();
  // Up to opset 12 the input is taken as a matrix, whose rows start at the axis.
  if (call.Opset() < 13) return call.Builder().Softmax(call.Input(0), Axes_from(Axis(call.Int("axis", 1), rank), rank));
  return call.Builder().Softmax(call.Input(0), Axes({call.Int("axis", -1)}, rank));
}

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
    const NODE_PTR stashed = build.Map({x}, [&](SCALAR value) { return Cast(value, stash); });
    const NODE_PTR mean = build.Mean(stashed, axes);
    const NODE_PTR squares =
        build.Map({stashed, mean}, [](SCALAR value, SCALAR centre) { return (value - centre) * (value - centre); });
    call.Set_output(1, mean);
    call.Set_output(
        2, build.Map({build.Mean(squares, axes)}, [&](SCALAR variance) { return 1 / Sqrt(variance + epsilon); }));
  }
  return Scale_and_shift(build, build.Layer_norm(x, axes, epsilon), call.Input(1),
                         call.Has_input(2) ? call.Input(2) : NODE_PTR());
}

NODE_PTR Import_batch_normalization(ONNX_CALL& call) {
  if (call.Int("training_mode", 0) != 0 || call.Wants_output(1))
    Fail("training mode is not supported; export the model in evaluation mode");
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0);
  const DTYPE wide = Is_half(x.Dtype()) ? DTYPE::F32 : x.Dtype();
  const auto per_channel = [&](size_t position) {
    EXPRS shape = call.Input(position).Shape();
    shape.resize(std::max(shape.size() + 1, x.Rank()) - 1, call.Glob().Int(1));
    return build.Reshape(build.Map({call.Input(position)}, [&](SCALAR value) { return Cast(value, wide); }), shape);
  };
  // The statistics are constants in practice, so one multiply-add is left for run time.
  const double epsilon = call.Float("epsilon", 1e-5F);
  const NODE_PTR scale = build.Map({per_channel(1), per_channel(4)},
                                   [&](SCALAR gain, SCALAR variance) { return gain / Sqrt(variance + epsilon); });
  const NODE_PTR shift = build.Map({per_channel(2), per_channel(3), scale},
                                   [](SCALAR bias, SCALAR mean, SCALAR gain) { return bias - mean * gain; });
  return Scale_and_shift(build, x, scale, shift);
}

}  // namespace

OPERATORS Reduction_operators() {
  return {
      {"BatchNormalization", Import_batch_normalization},
      {"GlobalAveragePool", Import_global_average_pool},
      {"GlobalMaxPool", Import_global_max_pool},
      {"LayerNormalization", Import_layer_normalization},
      {"ReduceMax", Import_reduce<OPCODE::GREATEST>},
      {"ReduceMean", Import_reduce_mean},
      {"ReduceMin", Import_reduce<OPCODE::LEAST>},
      {"ReduceSum", Import_reduce<OPCODE::SUM>},
      {"Softmax", Import_softmax},
  };
}

}  // namespace air::onnx
