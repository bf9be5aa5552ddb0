#include <cmath>
#include <numeric>

#include "air/onnx/idioms.h"
#include "air/onnx/stretch.h"

namespace air::onnx {
namespace {

template <OPCODE OP>
NODE_PTR Import_unary(ONNX_CALL& call) {
  return call.Builder().Map({call.Input(0)}, [](SCALAR x) { return Apply(OP, {x}); });
}

// Before opset 7, `axis` lines the right operand up with the left instead of with its end.
NODES Binary_inputs(ONNX_CALL& call) {
  NODES inputs = {call.Input(0), call.Input(1)};
  if (call.Attribute("axis") == nullptr) return Stretched(call.Context(), inputs);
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
  const NODES inputs = Stretched(call.Context(), call.Inputs());
  NODE_PTR total = inputs[0];
  // Several at a time, which leaves fusion less to copy.
  constexpr ptrdiff_t TOGETHER = 8;
  for (auto next = inputs.begin() + 1; next != inputs.end();) {
    NODES operands = {total};
    for (const auto end = next + std::min(TOGETHER, inputs.end() - next); next != end; ++next)
      operands.push_back(*next);
    total = call.Builder().Map_all(operands, [](const SCALARS& x) {
      return std::accumulate(x.begin() + 1, x.end(), x[0], [](SCALAR a, SCALAR b) { return Apply(OP, {a, b}); });
    });
  }
  return total;
}

NODE_PTR Import_mean(ONNX_CALL& call) {
  const auto count = static_cast<double>(call.Input_count());
  return call.Builder().Map({Import_variadic<OPCODE::ADD>(call)}, [&](SCALAR total) { return total / count; });
}

NODE_PTR Import_xor(ONNX_CALL& call) {
  return call.Builder().Map(Binary_inputs(call), [](SCALAR a, SCALAR b) { return Not(Equal(a, b)); });
}

NODE_PTR Import_pow(ONNX_CALL& call) {
  return call.Builder().Map(Binary_inputs(call), [](SCALAR base, SCALAR exponent) {
    // A literal of 16 bits is a conversion of an f32.
    const NODE_PTR written = exponent.Node().Is(OPCODE::CAST) ? exponent.Node().Operand(0) : exponent.Node();
    if (const auto known = Literal_value(written)) {
      const double power = Convert(written.Dtype(), DTYPE::F64, *known).real;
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
  const auto sizes = call.Context().Known_sizes(call.Input(0));
  const auto divisor = call.Context().Known_sizes(call.Input(1));
  // An exporter writes -size % multiple so.
  if (!truncates && sizes && divisor && divisor->size() == 1 && divisor->at(0).Range().min > 0 &&
      call.Input(1).Rank() <= call.Input(0).Rank() && call.Input(1).Dtype() == call.Input(0).Dtype()) {
    return call.Builder().Sizes(call.Input(0).Dtype(), call.Input(0).Shape(),
                                Mapped(*sizes, [&](EXPR size) { return Size_modulo(size, divisor->at(0)); }));
  }
  return call.Builder().Map(Binary_inputs(call), [&](SCALAR a, SCALAR b) {
    const SCALAR rest = Apply(OPCODE::REM, {a, b});
    if (truncates || Is_unsigned(a.Dtype())) return rest;
    const SCALAR is_settled = Or(Equal(rest, 0), Equal(rest < 0, b < 0));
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

NODE_PTR Import_reciprocal(ONNX_CALL& call) {
  return call.Builder().Map({call.Input(0)}, [](SCALAR x) { return 1 / x; });
}

NODE_PTR Import_sign(ONNX_CALL& call) {
  return call.Builder().Map({call.Input(0)},
                            [](SCALAR x) { return Select(x < 0, x.Like(-1), Select(0 < x, x.Like(1), x)); });
}

NODE_PTR Import_is_inf(ONNX_CALL& call) {
  return call.Builder().Map({call.Input(0)}, [&](SCALAR x) {
    const auto is = [&](std::string_view attribute, double infinity) {
      return call.Int(attribute, 1) != 0 ? Equal(x, infinity) : Literal(x.Builder(), DTYPE::BOOL, 0);
    };
    return Or(is("detect_negative", -HUGE_VAL), is("detect_positive", HUGE_VAL));
  });
}

NODE_PTR Import_bitwise_xor(ONNX_CALL& call) {
  return call.Builder().Map(Binary_inputs(call), [](SCALAR a, SCALAR b) { return Or(a, b) - And(a, b); });
}

NODE_PTR Import_bitwise_not(ONNX_CALL& call) {
  return call.Builder().Map({call.Input(0)}, [](SCALAR x) { return -x - 1; });
}

NODE_PTR Import_bit_shift(ONNX_CALL& call) {
  const bool is_left = call.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  if (!Is_unsigned(call.Input(0).Dtype())) Fail("it shifts unsigned integers, not {}", call.Input(0).Type().Text());
  return is_left ? Import_binary<OPCODE::SHL>(call) : Import_binary<OPCODE::SHR>(call);
}

NODE_PTR Import_where(ONNX_CALL& call) {
  return call.Builder().Map(Stretched(call.Context(), {call.Input(0), call.Input(1), call.Input(2)}), Select);
}

NODE_PTR Cast_to(ONNX_CALL& call, DTYPE dtype, const SMALL_TYPE* small) {
  TENSOR_BUILDER& build = call.Builder();
  const SMALL_TYPE* from = call.Small_type(0);
  const NODE_PTR x = from != nullptr ? Decoded(build, Kept_packed(build, call.Input(0)), *from) : call.Input(0);
  if (small == nullptr) return Converted(build, x, dtype);
  const ROUNDING rounding{call.Int("saturate", 1) != 0, call.Choice("round_mode", {"up", "down", "nearest"})};
  return Give(call, {{Encoded(build, x, *small, rounding), small}});
}

NODE_PTR Import_cast(ONNX_CALL& call) {
  return Cast_to(call, Stored_dtype_of(call.Int("to")), SMALL_TYPE::Of(call.Int("to")));
}
NODE_PTR Import_cast_like(ONNX_CALL& call) { return Cast_to(call, call.Input(1).Dtype(), call.Small_type(1)); }

NODE_PTR Import_bit_cast(ONNX_CALL& call) {
  return call.Builder().Map({call.Input(0)}, [&](SCALAR x) { return Bitcast(x, Dtype_of(call.Int("to"))); });
}

NODE_PTR Import_dropout(ONNX_CALL& call) {
  const NODE_PTR x = call.Input(0);
  if (call.Int("is_test", 1) == 0 || (call.Has_input(2) && call.Constant_ints(2) != INTS{0}))
    Fail("training mode is not supported; export the model in evaluation mode");
  if (call.Wants_output(1))
    call.Set_output(1, Filled(call.Builder(), x.Shape(), call.Opset() < 10 ? x.Dtype() : DTYPE::BOOL, 1));
  return x;
}

NODE_PTR Import_identity(ONNX_CALL& call) {
  if (!call.Has_input(0)) Fail("input 0 is missing");
  return Give(call, {call.Values()[0]});
}

}  // namespace

OPERATORS Elementwise_operators() {
  return {
      {"Abs", Import_unary<OPCODE::ABS>},
      {"Acos", Import_unary<OPCODE::ACOS>},
      {"Acosh", Import_unary<OPCODE::ACOSH>},
      {"Add", Import_binary<OPCODE::ADD>},
      {"And", Import_binary<OPCODE::AND>},
      {"Asin", Import_unary<OPCODE::ASIN>},
      {"Asinh", Import_unary<OPCODE::ASINH>},
      {"Atan", Import_unary<OPCODE::ATAN>},
      {"Atanh", Import_unary<OPCODE::ATANH>},
      {"BitCast", Import_bit_cast},
      {"BitShift", Import_bit_shift},
      {"BitwiseAnd", Import_binary<OPCODE::AND>},
      {"BitwiseNot", Import_bitwise_not},
      {"BitwiseOr", Import_binary<OPCODE::OR>},
      {"BitwiseXor", Import_bitwise_xor},
      {"Cast", Import_cast},
      {"CastLike", Import_cast_like},
      {"Ceil", Import_unary<OPCODE::CEIL>},
      {"Clip", Import_clip},
      {"Cos", Import_unary<OPCODE::COS>},
      {"Cosh", Import_unary<OPCODE::COSH>},
      {"Div", Import_binary<OPCODE::DIV>},
      {"Dropout", Import_dropout},
      {"Equal", Import_binary<OPCODE::EQ>},
      {"Erf", Import_unary<OPCODE::ERF>},
      {"Exp", Import_unary<OPCODE::EXP>},
      {"Floor", Import_unary<OPCODE::FLOOR>},
      {"Greater", Import_binary<OPCODE::LT, true>},
      {"GreaterOrEqual", Import_binary<OPCODE::LE, true>},
      {"Identity", Import_identity},
      {"IsInf", Import_is_inf},
      {"IsNaN", Import_unary<OPCODE::IS_NAN>},
      {"Less", Import_binary<OPCODE::LT>},
      {"LessOrEqual", Import_binary<OPCODE::LE>},
      {"Log", Import_unary<OPCODE::LOG>},
      {"Max", Import_variadic<OPCODE::MAX>},
      {"Mean", Import_mean},
      {"Min", Import_variadic<OPCODE::MIN>},
      {"Mod", Import_mod},
      {"Mul", Import_binary<OPCODE::MUL>},
      {"Neg", Import_unary<OPCODE::NEG>},
      {"Not", Import_unary<OPCODE::NOT>},
      {"Or", Import_binary<OPCODE::OR>},
      {"Pow", Import_pow},
      {"Reciprocal", Import_reciprocal},
      {"Round", Import_unary<OPCODE::ROUND>},
      {"Sign", Import_sign},
      {"Sin", Import_unary<OPCODE::SIN>},
      {"Sinh", Import_unary<OPCODE::SINH>},
      {"Sqrt", Import_unary<OPCODE::SQRT>},
      {"Sub", Import_binary<OPCODE::SUB>},
      {"Sum", Import_variadic<OPCODE::ADD>},
      {"Tan", Import_unary<OPCODE::TAN>},
      {"Where", Import_where},
      {"Xor", Import_xor},
  };
}

}  // namespace air::onnx
