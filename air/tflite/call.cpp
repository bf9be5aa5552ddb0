#include "air/tflite/call.h"

#include <cmath>

#include "air/base/text.h"
#include "air/tensor/evaluate.h"

namespace air::tflite {

LEVELS LEVELS::Of(const TENSOR_RECORD& tensor) {
  const DTYPE dtype = tensor.Dtype();
  if (Is_float(dtype) || dtype == DTYPE::BOOL || Size_of(dtype) > 4 || tensor.scales.size() != 1 ||
      tensor.zero_points.size() > 1) {
    Fail("the tensor {} must be integers with one scale, but is {} with {}", Quote(tensor.name), Name_of(dtype),
         tensor.scales.size());
  }
  const LEVELS levels{tensor.scales[0], tensor.zero_points.empty() ? 0 : tensor.zero_points[0], dtype};
  if (!std::isfinite(levels.scale) || levels.scale <= 0 || levels.zero < Lowest(dtype).integer ||
      levels.zero > Highest(dtype).integer) {
    Fail("the tensor {} of {} has the scale {} and the zero point {}", Quote(tensor.name), Name_of(dtype), levels.scale,
         levels.zero);
  }
  return levels;
}

const TENSOR_RECORD& TFLITE_CALL::Input_record(size_t position) const {
  if (!Has_input(position)) Fail("input {} is missing", position);
  return *record.inputs[position];
}

const TENSOR_RECORD& TFLITE_CALL::Output_record() const {
  if (record.outputs.empty()) Fail("it has no output");
  return *record.outputs[0];
}

NODE_PTR TFLITE_CALL::Input(size_t position) const {
  const TENSOR_RECORD& input = Input_record(position);
  if (!_inputs[position]) Fail("its input {} is a variable, which it cannot take", Quote(input.name));
  return _inputs[position];
}

NODE_PTR TFLITE_CALL::Input(size_t position, size_t rank) const {
  const NODE_PTR input = Input(position);
  if (input.Rank() != rank) Fail("input {} must have rank {}, but is {}", position, rank, input.Type().Text());
  return input;
}

NODES TFLITE_CALL::Inputs() const {
  NODES inputs = {Input(0)};
  while (inputs.size() < _inputs.size()) inputs.push_back(Input(inputs.size()));
  return inputs;
}

INTS TFLITE_CALL::Constant_ints(size_t position) const {
  const HOST_TENSOR tensor =
      Within([&] { return fmt::format("input {}", position); }, [&] { return Evaluated(Input(position)); });
  if (tensor.dtype != DTYPE::I32 && tensor.dtype != DTYPE::I64)
    Fail("input {} must hold integers, but is {}", position, tensor.Type_text());
  INTS values(tensor.Elements());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = std::clamp<int64_t>(tensor.At(i).integer, INT32_MIN, INT32_MAX);
  return values;
}

int64_t TFLITE_CALL::Constant_int(size_t position) const {
  const INTS values = Constant_ints(position);
  if (values.size() != 1) Fail("input {} must be one number, but has {}", position, values.size());
  return values[0];
}

bool TFLITE_CALL::Is_quantised(size_t position) const {
  const DTYPE dtype = Input(position).Dtype();
  if (dtype != DTYPE::I8 && dtype != DTYPE::F32)
    Fail("it takes float32 or int8, not {}; convert the model with int8 activations", Name_of(dtype));
  return dtype == DTYPE::I8;
}

int64_t TFLITE_CALL::Positive(int field, std::string_view name, int32_t absent) const {
  const int64_t value = Int(field, absent);
  if (value <= 0) Fail("its {} must be positive, but is {}", name, value);
  return value;
}

ACTIVATION TFLITE_CALL::Activation(int field) const {
  if (Byte(field) > static_cast<int>(ACTIVATION::RELU6)) Fail("its fused activation {} is not supported", Byte(field));
  return static_cast<ACTIVATION>(Byte(field));
}

HOST_TENSOR Evaluated(NODE_PTR node) {
  if (node.Is(OPCODE::CONSTANT)) return {node.Dtype(), Sizes_of(node), node.Constant()};
  const auto is_constant = [](NODE_PTR part) { return part.Meta().Has(PROP_EXPR); };
  if (!std::ranges::all_of(Subtree(node), is_constant))
    Fail("it must be a constant, but depends on the model's inputs");
  std::vector<std::byte> bytes;
  Evaluate_constant(node,
                    [&](std::span<const std::byte> piece) { bytes.insert(bytes.end(), piece.begin(), piece.end()); });
  return {node.Dtype(), Sizes_of(node), BLOB(std::move(bytes))};
}

INTS Sizes_of(NODE_PTR tensor) { return Concrete_shape(tensor.Type(), {}); }

size_t Axis_of(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) Fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

NODE_PTR Vector_of(TENSOR_BUILDER& build, DTYPE dtype, const INTS& values) {
  const auto numbers = Mapped(values, [&](int64_t value) { return Convert(DTYPE::I64, dtype, {.integer = value}); });
  return build.Constant(HOST_TENSOR::Of(dtype, {std::ssize(values)}, numbers));
}

void Require_shape(NODE_PTR tensor, const INTS& shape, std::string_view role) {
  if (Sizes_of(tensor) != shape) Fail("its {} must be [{}], but is {}", role, Join(shape), tensor.Type().Text());
}

AXIS_WINDOW AXIS_WINDOW::Of(int padding, int64_t length, int64_t size, int64_t stride, int64_t dilation) {
  if (padding > 1) Fail("its padding must be SAME or VALID, not {}", padding);
  const int64_t reach = (size - 1) * dilation + 1;
  if (size < 1 || reach > INT32_MAX || (padding == 1 && reach > length))
    Fail("its window of {} does not fit a length of {}", reach, length);
  const int64_t outputs = (length - (padding == 0 ? 1 : reach) + stride) / stride;
  return {size, stride, dilation, std::max<int64_t>((outputs - 1) * stride + reach - length, 0) / 2, outputs};
}

}  // namespace air::tflite
