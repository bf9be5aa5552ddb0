// Quantising, and the operators on quantised tensors. Products are summed exactly, in i32.

#include "air/onnx/idioms.h"
#include "air/tensor/infer.h"

namespace air::onnx {
namespace {

// A scale or a zero point, shaped to broadcast over `x`: one in all, one along an axis, or one for each block of it.
NODE_PTR Spread(ONNX_CALL& call, NODE_PTR parameter, NODE_PTR x) {
  TENSOR_BUILDER& build = call.Builder();
  if (!parameter || parameter.Type().Elements() == 1) return parameter ? build.Reshape(parameter, {}) : parameter;
  const size_t axis = Axis(call.Int("axis", 1), x.Rank());
  if (call.Int("block_size", 0) == 0) return Along(build, parameter, x, axis);
  const int64_t block = call.Count("block_size");
  Require_shape(build, parameter, With(x.Shape(), axis, Ceil_div(x.Shape()[axis], block)), "scales and zero points");
  return build.View(parameter, x.Shape(), [&](const EXPRS& index) { return With(index, axis, index[axis] / block); });
}

NODE_PTR Over(TENSOR_BUILDER& build, NODE_PTR values, NODE_PTR scale) {
  return build.Map({values, scale},
                   [](SCALAR value, SCALAR step) { return Cast(value, DTYPE::F32) / Cast(step, DTYPE::F32); });
}

// `steps` counts the scale. Ties go to even. Here and below, a zero point may be null.
NODE_PTR Levels(TENSOR_BUILDER& build, NODE_PTR steps, NODE_PTR zero, DTYPE dtype) {
  if (zero) dtype = zero.Dtype();
  if (Is_float(dtype) || dtype == DTYPE::BOOL) Fail("it cannot quantise to {}", Name_of(dtype));
  return build.Map({steps, zero ? zero : build.Constant(dtype, 0)}, [&](SCALAR value, SCALAR origin) {
    return Saturated(Apply(OPCODE::ROUND, {value}) + Cast(origin, DTYPE::F32), dtype);
  });
}

// x / scale. If x is scaled sums, the scales are divided once, as in QLinearConv.
NODE_PTR Steps(TENSOR_BUILDER& build, NODE_PTR x, const QUANTISED& given, NODE_PTR scale) {
  if (!given.levels || given.levels.Dtype() != DTYPE::I32 || scale.Rank() != 0) return Over(build, x, scale);
  const NODE_PTR steps = Times(build, Centred(build, given), Over(build, given.scale, scale));
  return given.bias ? Plus(build, steps, Over(build, given.bias, scale)) : steps;
}

// A scale or a zero point as numbers, whatever its type. It is null if it is absent.
NODE_PTR Parameter(ONNX_CALL& call, size_t position) {
  const SMALL_TYPE* small = call.Small_type(position);
  const NODE_PTR given = position == 1 ? call.Input(1) : call.Optional(position);
  return Spread(call, small != nullptr ? Decoded(call.Builder(), given, *small) : given, call.Input(0));
}

NODE_PTR Quantise_to_small(ONNX_CALL& call, const SMALL_TYPE& type) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR zero = call.Has_input(2) ? Parameter(call, 2) : build.Constant(DTYPE::F32, 0);
  const NODE_PTR levels =
      build.Map({Over(build, call.Input(0), Parameter(call, 1)), zero}, [&](SCALAR steps, SCALAR origin) {
        const SCALAR shift = Cast(origin, DTYPE::F32);
        if (type.Is_float()) return call.Has_input(2) ? steps + shift : steps;
        return Clamp(Apply(OPCODE::ROUND, {steps}) + shift, static_cast<double>(type.Lowest()),
                     static_cast<double>(type.Highest()));
      });
  return Give(call, {{Encoded(build, levels, type, {call.Int("saturate", 1) != 0}), &type}});
}

NODE_PTR Import_quantize_linear(ONNX_CALL& call) {
  const NODE_PTR x = call.Input(0);
  if (call.Small_type(0) != nullptr) Fail("its input is already {}", call.Small_type(0)->name);
  if (const SMALL_TYPE* small = call.Has_input(2) ? call.Small_type(2) : SMALL_TYPE::Of(call.Int("output_dtype", 0)))
    return Quantise_to_small(call, *small);
  const DTYPE dtype = call.Int("output_dtype", 0) != 0 ? Dtype_of(call.Int("output_dtype")) : DTYPE::U8;
  const QUANTISED given = call.Int("precision", 0) == 0 ? call.Levels(0) : QUANTISED();
  const NODE_PTR zero = call.Optional(2);
  // Quantisers put such pairs around operators that only move levels.
  if (given.Known_parameters() && (zero ? zero.Dtype() : dtype) == given.levels.Dtype() &&
      given.Known_parameters() == QUANTISED{given.levels, zero, call.Input(1)}.Known_parameters())
    return given.levels;
  NODE_PTR steps = Steps(call.Builder(), x, given, Parameter(call, 1));
  if (const int64_t precision = call.Int("precision", 0); precision != 0 && Is_half(Dtype_of(precision)))
    steps = Widened(call.Builder(), Converted(call.Builder(), steps, Dtype_of(precision)));
  return Levels(call.Builder(), steps, Spread(call, zero, x), dtype);
}

// The levels at this position are followed by their scale and their zero point.
QUANTISED Quantised_input(ONNX_CALL& call, size_t position) {
  const NODE_PTR levels = call.Input(position);
  return {levels, Spread(call, call.Optional(position + 2), levels), Spread(call, call.Input(position + 1), levels)};
}

NODE_PTR Real_input(ONNX_CALL& call, size_t position) { return call.Dequantised(Quantised_input(call, position)); }

NODE_PTR Import_dequantize_linear(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const SMALL_TYPE* small = call.Small_type(0);
  if (call.Has_input(2) && call.Small_type(2) != small) Fail("its zero point must have the type of its input");
  const QUANTISED given{call.Input(0), Parameter(call, 2), Parameter(call, 1)};
  if (!Is_float(given.scale.Dtype())) Fail("its scale is {}, not a float", given.scale.Type().Text());
  const DTYPE dtype = call.Int("output_dtype", 0) != 0 ? Dtype_of(call.Int("output_dtype")) : given.scale.Dtype();
  if (small != nullptr && small->Is_float()) {
    const NODE_PTR values = Decoded(build, Kept_packed(build, given.levels), *small);
    const NODE_PTR centred =
        given.zero ? build.Map({values, given.zero}, [](SCALAR x, SCALAR zero) { return x - zero; }) : values;
    return Converted(build, Times(build, centred, given.scale), dtype);
  }
  const NODE_PTR levels = small != nullptr ? Kept_packed(build, given.levels) : given.levels;
  const NODE_PTR real = Converted(build, call.Dequantised({levels, given.zero, given.scale}), dtype);
  const int64_t block = call.Int("block_size", 0);
  if (levels.Rank() == 2 && Is_byte(levels.Dtype()) && (small != nullptr || block > 0)) {
    const bool varies = given.scale.Rank() > 0 || (given.zero && given.zero.Rank() > 0);
    call.Context().Block_matrices()[real.Id()] = {given, small != nullptr ? small->bits : 8,
                                                  varies ? Axis(call.Int("axis", 1), 2) : 0, varies ? block : 0};
  }
  return real;
}

// The levels, the scale and the zero point that span a tensor's range, and 0.
NODES Dynamically_quantised(TENSOR_BUILDER& build, NODE_PTR x) {
  // The order of the elements does not matter here, so they are read where they lie.
  NODE_PTR source = x;
  while (Is_reshape(source) || Is_transpose(source)) source = source.Operand(0);
  const auto extreme = [&](OPCODE fold) {
    return build.Reshape(build.Reduce(fold, source, Axes_from(0, source.Rank())), {});
  };
  const NODE_PTR least = build.Map({extreme(OPCODE::LEAST)}, [](SCALAR low) { return Min(low, 0); });
  const NODE_PTR scale = build.Map({least, extreme(OPCODE::GREATEST)}, [](SCALAR low, SCALAR high) {
    const SCALAR range = Max(high, 0) - low;
    return Select(Equal(range, 0), range.Like(1), range / 255);
  });
  const NODE_PTR zero =
      Levels(build, build.Map({least, scale}, [](SCALAR low, SCALAR step) { return Cast(-low / step, DTYPE::F32); }),
             {}, DTYPE::U8);
  return {Levels(build, Over(build, x, scale), zero, DTYPE::U8), scale, zero};
}

NODE_PTR Import_dynamic_quantize_linear(ONNX_CALL& call) {
  const NODES outputs = Dynamically_quantised(call.Builder(), call.Input(0));
  call.Set_output(1, outputs[1]);
  call.Set_output(2, outputs[2]);
  return outputs[0];
}

// A vector of a left operand's parameters has one for each row.
NODE_PTR Per_row(TENSOR_BUILDER& build, NODE_PTR parameter, NODE_PTR left) {
  return parameter && parameter.Rank() == 1 && left.Rank() > 1 ? Along(build, parameter, left, left.Rank() - 2)
                                                               : parameter;
}

NODE_PTR Integer_product(TENSOR_BUILDER& build, NODE_PTR left, NODE_PTR left_zero, NODE_PTR right,
                         NODE_PTR right_zero) {
  return Integer_matmul(build, {left, Per_row(build, left_zero, left)}, {right, right_zero});
}

NODE_PTR Import_mat_mul_integer(ONNX_CALL& call) {
  return Integer_product(call.Builder(), call.Input(0), call.Optional(2), call.Input(1), call.Optional(3));
}

NODE_PTR Import_q_linear_mat_mul(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR sums = Integer_product(build, call.Input(0), call.Input(2), call.Input(3), call.Input(5));
  const NODE_PTR factor =
      Over(build, Times(build, Per_row(build, call.Input(1), call.Input(0)), call.Input(4)), call.Input(6));
  return Levels(build, Times(build, sums, factor), call.Input(7), DTYPE::U8);
}

NODE_PTR Import_mat_mul_integer_to_float(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR sums = Integer_product(build, call.Input(0), call.Optional(4), call.Input(1), call.Optional(5));
  const NODE_PTR product = Times(build, sums, Times(build, call.Input(2), call.Input(3)));
  return Plus(build, Converted(build, product, call.Input(2).Dtype()), call.Optional(6));
}

NODE_PTR Import_dynamic_quantize_mat_mul(ONNX_CALL& call) {
  const NODES left = Dynamically_quantised(call.Builder(), call.Input(0));
  ONNX_CALL product =
      call.With_inputs({left[0], call.Input(1), left[1], call.Input(2), left[2], call.Optional(3), call.Optional(4)});
  return Import_mat_mul_integer_to_float(product);
}

NODE_PTR Import_q_gemm(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const auto matrix = [&](size_t position, std::string_view transposed) {
    return call.Int(transposed, 0) != 0 ? build.Transpose(call.Input(position, 2), {1, 0}) : call.Input(position, 2);
  };
  const NODE_PTR sums =
      Plus(build, Integer_product(build, matrix(0, "transA"), call.Optional(2), matrix(3, "transB"), call.Optional(5)),
           call.Optional(6));
  const NODE_PTR scale =
      Times(build, Times(build, call.Input(1), build.Constant(DTYPE::F32, call.Float("alpha", 1))), call.Input(4));
  if (!call.Has_input(7)) return Times(build, sums, scale);
  return Levels(build, Times(build, sums, Over(build, scale, call.Input(7))), call.Optional(8), call.Input(0).Dtype());
}

NODE_PTR Conv_sums(ONNX_CALL& call, NODE_PTR x, NODE_PTR x_zero, NODE_PTR filter, NODE_PTR filter_zero) {
  TENSOR_BUILDER& build = call.Builder();
  const auto windows = Read_windows(call, x.Shape(), Kernel_of(call, filter));
  return Integer_conv(build, {x, x_zero}, {filter, filter_zero ? Along(build, filter_zero, filter, 0) : filter_zero},
                      windows, call.Int("group", 1));
}

NODE_PTR Import_conv_integer(ONNX_CALL& call) {
  return Conv_sums(call, call.Input(0), call.Optional(2), call.Input(1), call.Optional(3));
}

NODE_PTR Import_q_linear_conv(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  NODE_PTR sums = Conv_sums(call, call.Input(0), call.Input(2), call.Input(3), call.Input(5));
  if (call.Has_input(8)) sums = Plus(build, sums, Along(build, call.Input(8), sums, 1));
  const NODE_PTR factor = Over(build, Times(build, call.Input(1), call.Input(4)), call.Input(6));
  return Levels(build, Times(build, sums, Along(build, factor, sums, 1)), build.Reshape(call.Input(7), {}), DTYPE::U8);
}

NODE_PTR Quantised_output(ONNX_CALL& call, NODE_PTR real, size_t scale, DTYPE dtype) {
  return Levels(call.Builder(), Over(call.Builder(), real, Spread(call, call.Input(scale), real)),
                Spread(call, call.Optional(scale + 1), real), dtype);
}

// The float operator of this name, between quantised tensors.
NODE_PTR Through_floats(ONNX_CALL& call, std::string_view name, size_t operands) {
  TENSOR_BUILDER& build = call.Builder();
  NODES inputs;
  for (size_t i = 0; i < operands; ++i) inputs.push_back(Real_input(call, 3 * i));
  const bool is_channels_last = call.Int("channels_last", 0) != 0;
  const size_t last = is_channels_last ? Axis(-1, inputs[0].Rank()) : 0;
  if (is_channels_last) inputs[0] = Axis_moved(build, inputs[0], last, Axis(1, last + 1));
  const NODE_PTR real = call.As(name, inputs);
  return Quantised_output(call, is_channels_last ? Axis_moved(build, real, 1, last) : real, 3 * operands,
                          call.Input(0).Dtype());
}

NODE_PTR Import_q_linear_softmax(ONNX_CALL& call) {
  const NODE_PTR x = Real_input(call, 0);
  const size_t axis = Axis(call.Int("axis", -1), x.Rank());
  const NODE_PTR real = call.Builder().Softmax(x, Axes_from(axis, call.Int("opset") < 13 ? x.Rank() : axis + 1));
  return Quantised_output(call, real, 3, call.Input(0).Dtype());
}

NODE_PTR Import_q_linear_concat(ONNX_CALL& call) {
  NODES parts;
  for (size_t position = 2; position < call.Input_count(); position += 3) parts.push_back(Real_input(call, position));
  return Quantised_output(call, call.As("Concat", parts), 0, call.Input(2).Dtype());
}

NODE_PTR Import_q_linear_where(ONNX_CALL& call) {
  return Quantised_output(call, call.As("Where", {call.Input(0), Real_input(call, 1), Real_input(call, 4)}), 7,
                          call.Input(1).Dtype());
}

}  // namespace

OPERATORS Quantised_operators() {
  return {
      {"ConvInteger", Import_conv_integer},
      {"DequantizeLinear", Import_dequantize_linear},
      {"DynamicQuantizeLinear", Import_dynamic_quantize_linear},
      {"MatMulInteger", Import_mat_mul_integer},
      {"QLinearConv", Import_q_linear_conv},
      {"QLinearMatMul", Import_q_linear_mat_mul},
      {"QuantizeLinear", Import_quantize_linear},
      {"com.microsoft.DequantizeLinear", Import_dequantize_linear},
      {"com.microsoft.DynamicQuantizeMatMul", Import_dynamic_quantize_mat_mul},
      {"com.microsoft.GatherBlockQuantized", Import_gather_block_quantized},
      {"com.microsoft.MatMulBnb4", Import_mat_mul_bnb4},
      {"com.microsoft.MatMulIntegerToFloat", Import_mat_mul_integer_to_float},
      {"com.microsoft.MatMulNBits", Import_mat_mul_n_bits},
      {"com.microsoft.QGemm", Import_q_gemm},
      {"com.microsoft.QLinearAdd", [](ONNX_CALL& call) { return Through_floats(call, "Add", 2); }},
      {"com.microsoft.QLinearAveragePool", [](ONNX_CALL& call) { return Through_floats(call, "AveragePool", 1); }},
      {"com.microsoft.QLinearConcat", Import_q_linear_concat},
      {"com.microsoft.QLinearGlobalAveragePool",
       [](ONNX_CALL& call) { return Through_floats(call, "GlobalAveragePool", 1); }},
      {"com.microsoft.QLinearLeakyRelu", [](ONNX_CALL& call) { return Through_floats(call, "LeakyRelu", 1); }},
      {"com.microsoft.QLinearMul", [](ONNX_CALL& call) { return Through_floats(call, "Mul", 2); }},
      {"com.microsoft.QLinearSigmoid", [](ONNX_CALL& call) { return Through_floats(call, "Sigmoid", 1); }},
      {"com.microsoft.QLinearSoftmax", Import_q_linear_softmax},
      {"com.microsoft.QLinearWhere", Import_q_linear_where},
      {"com.microsoft.QuantizeLinear", Import_quantize_linear},
  };
}

}  // namespace air::onnx
