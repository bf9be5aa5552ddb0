#include "air/onnx/call.h"

namespace air::onnx {
namespace {

NODE_PTR Import_matmul(ONNX_CALL& call) { return call.Builder().Matmul(call.Input(0), call.Input(1)); }

NODE_PTR Import_gemm(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const auto matrix = [&](size_t position, std::string_view transposed) {
    const NODE_PTR input = call.Input(position);
    if (input.Rank() != 2) Fail("input {} must be a matrix, but is {}", position, input.Type().Text());
    return call.Int(transposed, 0) != 0 ? build.Transpose(input, {1, 0}) : input;
  };
  const auto scaled = [&](NODE_PTR input, std::string_view attribute) {
    const double factor = call.Float(attribute, 1);
    return factor == 1 ? input : build.Map({input}, [&](SCALAR x) { return x * factor; });
  };
  const NODE_PTR left = matrix(0, "transA");
  const NODE_PTR product = scaled(build.Matmul(left, matrix(1, "transB")), "alpha");
  if (!call.Has_input(2) || call.Float("beta", 1) == 0) return product;
  return build.Map({product, scaled(call.Input(2), "beta")}, [](SCALAR a, SCALAR b) { return a + b; });
}

}  // namespace

OPERATORS Linear_operators() { return {{"Gemm", Import_gemm}, {"MatMul", Import_matmul}}; }

}  // namespace air::onnx
