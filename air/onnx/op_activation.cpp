#include <algorithm>
#include <cmath>
#include <numbers>

#include "air/base/text.h"
#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

SCALAR Tanh(SCALAR x) { return Apply(OPCODE::TANH, {x}); }
// With a maximum and an absolute value, the derivative at 0 would be 0.
SCALAR Softplus(SCALAR x) { return Select(x < 0, x.Like(0), x) + Apply(OPCODE::LOG1P, {Exp(Select(x < 0, x, -x))}); }

// exp(x) - 1 for a negative x, in a form that has vectors and keeps its precision near 0.
SCALAR Exp_less_one(SCALAR x) {
  const SCALAR half = Tanh(x * 0.5);
  return 2 * half / (1 - half);
}

// A negative alpha makes the exponent positive, and there the tanh in Exp_less_one soon rounds to 1.
SCALAR Celu(SCALAR x, double alpha) {
  const SCALAR exponent = x / alpha;
  const SCALAR near = Exp_less_one(exponent);
  return Select(x < 0, alpha * (alpha < 0 ? Select(1 < exponent, Exp(exponent) - 1, near) : near), x);
}

// (1 + tanh(u)) / 2 is the logistic function of 2u, which keeps its precision for negative x.
SCALAR Tanh_gelu(SCALAR x) { return x / (1 + Exp(-2 * std::sqrt(2 / std::numbers::pi) * x * (1 + 0.044715 * x * x))); }

struct FORMULA {
  std::string_view name;
  SCALAR (*function)(SCALAR x, double alpha, double beta);
  std::vector<double> defaults = {};
};

// Recurrent layers spell the names in any case.
FORMULA Formula(std::string_view name) {
  const std::vector<FORMULA> formulas = {
      {"Affine", [](SCALAR x, double a, double b) { return a * x + b; }, {1, 0}},
      {"Celu", [](SCALAR x, double a, double) { return Celu(x, a); }, {1}},
      {"Clip", [](SCALAR x, double a, double b) { return Clamp(x, a, b); }, {-HUGE_VAL, HUGE_VAL}},
      {"Elu", [](SCALAR x, double a, double) { return Select(x < 0, a * Exp_less_one(x), x); }, {1}},
      {"FastGelu", [](SCALAR x, double, double) { return Tanh_gelu(x); }},
      {"Gelu", [](SCALAR x, double, double) { return Apply(OPCODE::GELU, {x}); }},
      {"HardSigmoid", [](SCALAR x, double a, double b) { return Clamp(a * x + b, 0, 1); }, {0.2, 0.5}},
      {"HardSwish", [](SCALAR x, double, double) { return x * Clamp(x * (1.0 / 6) + 0.5, 0, 1); }},
      {"LeakyRelu", [](SCALAR x, double a, double) { return Select(0 < x, x, a * x); }, {0.01}},
      {"Mish", [](SCALAR x, double, double) { return x * Tanh(Softplus(x)); }},
      {"Relu", [](SCALAR x, double, double) { return Max(x, 0); }},
      {"ScaledTanh", [](SCALAR x, double a, double b) { return a * Tanh(b * x); }, {1, 1}},
      {"Selu",
       [](SCALAR x, double a, double b) { return b * Select(x < 0, a * Exp_less_one(x), x); },
       {1.67326319, 1.05070102}},
      {"Sigmoid", [](SCALAR x, double, double) { return 1 / (1 + Exp(-x)); }},
      {"Softplus", [](SCALAR x, double, double) { return Softplus(x); }},
      {"Softsign", [](SCALAR x, double, double) { return x / (1 + Abs(x)); }},
      {"Swish", [](SCALAR x, double a, double) { return x / (1 + Exp(-a * x)); }, {1}},
      {"Tanh", [](SCALAR x, double, double) { return Tanh(x); }},
      {"ThresholdedRelu", [](SCALAR x, double a, double) { return Select(a < x, x, x.Like(0)); }, {1}},
  };
  const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  for (const FORMULA& formula : formulas) {
    if (std::ranges::equal(formula.name, name, {}, lower, lower)) return formula;
  }
  Fail("the activation {} is unknown", Quote(name));
}

NODE_PTR Import_named(ONNX_CALL& call, std::string_view name, std::string_view second = "beta") {
  const auto parameter = [&](std::string_view key) {
    return call.Attribute(key) != nullptr ? std::optional(call.Float(key, 0)) : std::nullopt;
  };
  return Activated(call.Builder(), call.Input(0), {name, parameter("alpha"), parameter(second)});
}

NODE_PTR Import_gelu(ONNX_CALL& call) {
  return Import_named(call, call.Choice("approximate", {"none", "tanh"}) == "none" ? "Gelu" : "FastGelu");
}

NODE_PTR Import_prelu(ONNX_CALL& call) {
  const NODE_PTR x = call.Input(0);
  // Before opset 7, a vector has a slope for each channel.
  const bool is_per_channel = call.Opset() < 7 && call.Input(1).Rank() == 1 && x.Rank() > 1;
  const NODE_PTR slopes = is_per_channel ? Along(call.Builder(), call.Input(1), x, 1) : call.Input(1);
  return call.Builder().Map({x, slopes},
                            [](SCALAR value, SCALAR slope) { return Select(0 < value, value, slope * value); });
}

NODE_PTR Import_shrink(ONNX_CALL& call) {
  const double bias = call.Float("bias", 0);
  const double edge = call.Float("lambd", 0.5);
  return call.Builder().Map({call.Input(0)}, [&](SCALAR given) {
    const SCALAR x = Is_float(given.Dtype()) ? Widen(given) : Cast(given, DTYPE::F64);
    return Cast(Select(x < -edge, x + bias, Select(edge < x, x - bias, x.Like(0))), given.Dtype());
  });
}

}  // namespace

SCALAR ACTIVATION::operator()(SCALAR x) const {
  FORMULA formula = Formula(name);
  formula.defaults.resize(2);
  return formula.function(x, alpha.value_or(formula.defaults[0]), beta.value_or(formula.defaults[1]));
}

size_t ACTIVATION::Parameter_count() const { return Formula(name).defaults.size(); }

NODE_PTR Activated(TENSOR_BUILDER& build, NODE_PTR input, const ACTIVATION& activation) {
  return build.Map({input}, [&](SCALAR x) { return Cast(activation(Widen(x)), x.Dtype()); });
}

OPERATORS Activation_operators() {
  OPERATORS operators = {
      {"Gelu", Import_gelu},
      {"PRelu", Import_prelu},
      {"Selu", [](ONNX_CALL& call) { return Import_named(call, "Selu", "gamma"); }},
      {"Shrink", Import_shrink},
  };
  for (const char* name : {"Celu", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Relu", "Sigmoid",
                           "Softplus", "Softsign", "Swish", "Tanh", "ThresholdedRelu"})
    operators[name] = [name](ONNX_CALL& call) { return Import_named(call, name); };
  return operators;
}

}  // namespace air::onnx
