// What ONNX Runtime's optimiser writes, taken apart again. airc's own fusion then decides.
#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

NODE_PTR Biased(ONNX_CALL& call, std::string_view activation) {
  return Activated(call.Builder(), Plus(call.Builder(), call.Input(0), call.Optional(1)), {activation});
}

NODE_PTR Import_bias_gelu(ONNX_CALL& call) { return Biased(call, "Gelu"); }
NODE_PTR Import_fast_gelu(ONNX_CALL& call) { return Biased(call, "FastGelu"); }
NODE_PTR Import_quick_gelu(ONNX_CALL& call) {
  return Activated(call.Builder(), call.Input(0), {"Swish", call.Float("alpha", 1.702)});
}

// The input, the skipped value and the bias at this position, which is also the fourth output.
NODE_PTR Skipped_sum(ONNX_CALL& call, size_t bias) {
  call.Set_output(3, Plus(call.Builder(), Plus(call.Builder(), call.Input(0), call.Optional(bias)), call.Input(1)));
  return call.Output(3);
}

constexpr double SKIP_EPSILON = 1e-12F;

NODE_PTR Import_skip_layer_normalization(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR sum = Skipped_sum(call, 4);
  const NODE_PTR normal = build.Layer_norm(sum, Axes({-1}, sum.Rank()), call.Float("epsilon", SKIP_EPSILON));
  return Plus(build, call.As("Mul", {normal, call.Input(2)}), call.Optional(3));
}

NODE_PTR Import_skip_simplified_layer_normalization(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR sum = Skipped_sum(call, 3);
  const NODE_PTR normal = Rms_normalised(build, sum, Axes({-1}, sum.Rank()), call.Float("epsilon", SKIP_EPSILON));
  return Converted(build, call.As("Mul", {normal, Widened(build, call.Input(2))}), sum.Dtype());
}

NODE_PTR Import_simplified_layer_normalization(ONNX_CALL& call) { return call.As("RMSNormalization", call.Inputs()); }

NODE_PTR Import_fused_mat_mul(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const auto operand = [&](size_t position, const std::string& letter) {
    NODE_PTR x = call.Input(position);
    if (x.Rank() < 2) return x;
    if (call.Int("transBatch" + letter, 0) != 0) x = Axis_moved(build, x, 0, x.Rank() - 2);
    return call.Int("trans" + letter, 0) != 0 ? Axis_moved(build, x, x.Rank() - 1, x.Rank() - 2) : x;
  };
  const NODE_PTR left = operand(0, "A");
  return build.Map({build.Matmul(left, operand(1, "B"))}, [&](SCALAR x) { return x * call.Float("alpha", 1); });
}

NODE_PTR With_activation(ONNX_CALL& call, NODE_PTR x) {
  if (call.String("activation", "").empty()) return x;
  ACTIVATION activation{call.String("activation", "")};
  const std::vector<double> parameters = call.Floats("activation_params");
  if (!parameters.empty()) activation.alpha = parameters[0];
  if (parameters.size() > 1) activation.beta = parameters[1];
  if (call.Attribute("activation_alpha") != nullptr) activation.alpha = call.Float("activation_alpha", 0);
  for (const std::string_view second : {"activation_beta", "activation_gamma"}) {
    if (call.Attribute(second) != nullptr) activation.beta = call.Float(second, 0);
  }
  return Activated(call.Builder(), x, activation);
}

NODE_PTR Import_fused_conv(ONNX_CALL& call) {
  return With_activation(
      call, Plus(call.Builder(), call.As("Conv", {call.Input(0), call.Input(1), call.Optional(2)}), call.Optional(3)));
}

NODE_PTR Import_fused_gemm(ONNX_CALL& call) {
  return With_activation(call, call.As("Gemm", {call.Input(0), call.Input(1), call.Optional(2)}));
}

}  // namespace

OPERATORS Fused_operators() {
  return {
      {"SimplifiedLayerNormalization", Import_simplified_layer_normalization},
      {"com.microsoft.BiasGelu", Import_bias_gelu},
      {"com.microsoft.FastGelu", Import_fast_gelu},
      {"com.microsoft.FusedConv", Import_fused_conv},
      {"com.microsoft.FusedGemm", Import_fused_gemm},
      {"com.microsoft.FusedMatMul", Import_fused_mat_mul},
      {"com.microsoft.Gelu", Import_bias_gelu},
      {"com.microsoft.QuickGelu", Import_quick_gelu},
      {"com.microsoft.SkipLayerNormalization", Import_skip_layer_normalization},
      {"com.microsoft.SkipSimplifiedLayerNormalization", Import_skip_simplified_layer_normalization},
  };
}

}  // namespace air::onnx
