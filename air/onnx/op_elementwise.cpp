#include <cmath>
#include <numbers>

#include "air/base/text.h"
#include "air/onnx/call.h"

namespace air::onnx {
namespace {

template <OPCODE OP>
NODE_PTR Import_unary(ONNX_CALL& call) {
  return call.Builder().Map({call.Input(0)}, [](SCALAR x) { return Apply(OP, {x}); });
}

// Before opset 7, `axis` lines the right operand up with the left instead of with its end.
NODES Binary_inputs(ONNX_CALL& call) {
  NODES inputs = {call.Input(0), call.Input(1)};
  if (call.Opset() >= 7 || call.Attribute("axis") == nullptr) return inputs;
  EXPRS shape = inputs[1].Shape();
  shape.resize(std::max(shape.size(), inputs[0].Rank() - Axis(call.Int("axis"), inputs[0].Rank())), call.Glob().Int(1));
  return {inputs[0], call.Builder().Reshape(inputs[1], shape)};
}

template <OPCODE OP, bool IS_SWAPPED = false>
NODE_PTR Import_binary(ONNX_CALL& call) {
  return call.Builder().Map(Binary_inputs(call), [](SCALAR a, SCALAR b) {
    return IS_SWAPPED ? Apply(OP, {b, a}) : Apply(OP, {a, b});
  });
}

template <OPCODE OP>
NODE_PTR Import_variadic(ONNX_CALL& call) {
  const NODES inputs = call.Inputs();
  NODE_PTR total = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) {
    total = call.Builder().Map({total, inputs[i]}, [](SCALAR a, SCALAR b) { return Apply(OP, {a, b}); });
  }
  return total;
}

// `function` works on the widened element, and its result is rounded once.
template <typename FUNCTION>
NODE_PTR Activation(ONNX_CALL& call, const FUNCTION& function) {
  return call.Builder().Map({call.Input(0)}, [&](SCALAR x) { return Cast(function(Widen(x)), x.Dtype()); });
}

NODE_PTR Import_xor(ONNX_CALL& call) {
  return call.Builder().Map(Binary_inputs(call), [](SCALAR a, SCALAR b) { return Not(Equal(a, b)); });
}

NODE_PTR Import_pow(ONNX_CALL& call) {
  return call.Builder().Map(Binary_inputs(call), [](SCALAR base, SCALAR exponent) {
    if (const auto known = Literal_value(exponent.Node())) {
      const double power = Convert(exponent.Dtype(), DTYPE::F64, *known).real;
      if (power == 2) return base * base;
      if (power == 3) return Cast(Widen(base) * Widen(base) * Widen(base), base.Dtype());
    }
    DTYPE common = Is_float(base.Dtype()) || Is_float(exponent.Dtype()) ? DTYPE::F64 : DTYPE::I64;
    if (base.Dtype() == exponent.Dtype()) common = base.Dtype();
    return Cast(Apply(OPCODE::POW, {Cast(base, common), Cast(exponent, common)}), base.Dtype());
  });
}

NODE_PTR Import_mod(ONNX_CALL& call) {
  const bool truncates = call.Int("fmod", 0) != 0;
  return call.Builder().Map(Binary_inputs(call), [&](SCALAR a, SCALAR b) {
    const SCALAR rest = Apply(OPCODE::REM, {a, b});
    if (truncates || Is_unsigned(a.Dtype())) return rest;
    const SCALAR is_settled = Apply(OPCODE::OR, {Equal(rest, 0), Equal(rest < 0, b < 0)});
    return Select(is_settled, rest, rest + b);
  });
}

NODE_PTR Import_clip(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  NODE_PTR result = call.Input(0);
  const auto limit = [&](OPCODE opcode, std::string_view attribute, size_t position) {
    if (!call.Has_input(position) && call.Attribute(attribute) == nullptr) return;
    const NODE_PTR bound =
        call.Has_input(position) ? call.Input(position) : build.Constant(result.Dtype(), call.Float(attribute, 0));
    result = build.Map({result, bound}, [&](SCALAR x, SCALAR y) { return Apply(opcode, {x, y}); });
  };
  limit(OPCODE::MAX, "min", 1);
  limit(OPCODE::MIN, "max", 2);
  return result;
}

NODE_PTR Import_gelu(ONNX_CALL& call) {
  const std::string_view form = call.String("approximate", "none");
  if (form == "none") return Import_unary<OPCODE::GELU>(call);
  if (form != "tanh") Fail("the approximation {} is unknown", Quote(form));
  // (1 + tanh(u)) / 2 is the logistic function of 2u, which keeps its precision for negative x.
  const double scale = -2 * std::sqrt(2 / std::numbers::pi);
  return Activation(call, [&](SCALAR x) { return x / (1 + Exp(scale * x * (1 + 0.044715 * x * x))); });
}

NODE_PTR Import_hard_sigmoid(ONNX_CALL& call) {
  return Activation(call,
                    [&](SCALAR x) { return Clamp(call.Float("alpha", 0.2) * x + call.Float("beta", 0.5), 0, 1); });
}

NODE_PTR Import_hard_swish(ONNX_CALL& call) {
  return Activation(call, [](SCALAR x) { return x * Clamp(x * (1.0 / 6) + 0.5, 0, 1); });
}

NODE_PTR Import_leaky_relu(ONNX_CALL& call) {
  return Activation(call, [&](SCALAR x) { return Select(x < 0, call.Float("alpha", 0.01) * x, x); });
}

NODE_PTR Import_relu(ONNX_CALL& call) {
  return Activation(call, [](SCALAR x) { return Max(x, 0); });
}

NODE_PTR Import_sigmoid(ONNX_CALL& call) {
  return Activation(call, [](SCALAR x) { return 1 / (1 + Exp(-x)); });
}

NODE_PTR Import_reciprocal(ONNX_CALL& call) {
  return Activation(call, [](SCALAR x) { return 1 / x; });
}

NODE_PTR Import_where(ONNX_CALL& call) {
  return call.Builder().Map({call.Input(0), call.Input(1), call.Input(2)}, Select);
}

NODE_PTR Converted(ONNX_CALL& call, DTYPE dtype) {
  return call.Builder().Map({call.Input(0)}, [&](SCALAR x) { return Cast(x, dtype); });
}

NODE_PTR Import_cast(ONNX_CALL& call) { return Converted(call, Dtype_of(call.Int("to"))); }
NODE_PTR Import_cast_like(ONNX_CALL& call) { return Converted(call, call.Input(1).Dtype()); }
NODE_PTR Import_identity(ONNX_CALL& call) { return call.Input(0); }

}  // namespace

OPERATORS Elementwise_operators() {
  return {
      {"Abs", Import_unary<OPCODE::ABS>},
      {"Add", Import_binary<OPCODE::ADD>},
      {"And", Import_binary<OPCODE::AND>},
      {"Cast", Import_cast},
      {"CastLike", Import_cast_like},
      {"Ceil", Import_unary<OPCODE::CEIL>},
      {"Clip", Import_clip},
      {"Cos", Import_unary<OPCODE::COS>},
      {"Div", Import_binary<OPCODE::DIV>},
      {"Equal", Import_binary<OPCODE::EQ>},
      {"Erf", Import_unary<OPCODE::ERF>},
      {"Exp", Import_unary<OPCODE::EXP>},
      {"Floor", Import_unary<OPCODE::FLOOR>},
      {"Gelu", Import_gelu},
      {"Greater", Import_binary<OPCODE::LT, true>},
      {"GreaterOrEqual", Import_binary<OPCODE::LE, true>},
      {"HardSigmoid", Import_hard_sigmoid},
      {"HardSwish", Import_hard_swish},
      {"Identity", Import_identity},
      {"IsNaN", Import_unary<OPCODE::IS_NAN>},
      {"LeakyRelu", Import_leaky_relu},
      {"Less", Import_binary<OPCODE::LT>},
      {"LessOrEqual", Import_binary<OPCODE::LE>},
      {"Log", Import_unary<OPCODE::LOG>},
      {"Max", Import_variadic<OPCODE::MAX>},
      {"Min", Import_variadic<OPCODE::MIN>},
      {"Mod", Import_mod},
      {"Mul", Import_binary<OPCODE::MUL>},
      {"Neg", Import_unary<OPCODE::NEG>},
      {"Not", Import_unary<OPCODE::NOT>},
      {"Or", Import_binary<OPCODE::OR>},
      {"Pow", Import_pow},
      {"Reciprocal", Import_reciprocal},
      {"Relu", Import_relu},
      {"Sigmoid", Import_sigmoid},
      {"Sin", Import_unary<OPCODE::SIN>},
      {"Sqrt", Import_unary<OPCODE::SQRT>},
      {"Sub", Import_binary<OPCODE::SUB>},
      {"Sum", Import_variadic<OPCODE::ADD>},
      {"Tanh", Import_unary<OPCODE::TANH>},
      {"Where", Import_where},
      {"Xor", Import_xor},
  };
}

}  // namespace air::onnx
