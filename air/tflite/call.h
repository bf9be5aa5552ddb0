#pragma once

#include "air/base/lists.h"
#include "air/tflite/model_file.h"
#include "air/tflite/variables.h"

namespace air::tflite {

// An integer q stands for scale * (q - zero).
struct LEVELS {
  // Fails unless it has one scale, and a zero point that fits its type.
  static LEVELS Of(const TENSOR_RECORD& tensor);
  bool operator==(const LEVELS&) const = default;

  float scale;
  int64_t zero;
  DTYPE dtype;
};

// The activations that an operator may have fused, by their codes.
enum class ACTIVATION : uint8_t { NONE, RELU, RELU_N1_TO_1, RELU6, TANH };

// One operation, as its importer sees it.
class TFLITE_CALL {
 public:
  TFLITE_CALL(TENSOR_BUILDER& builder, VARIABLES& state, const OPERATION_RECORD& operation, NODES inputs)
      : build(builder), variables(state), record(operation), _inputs(std::move(inputs)) {}

  bool Has_input(size_t position) const {
    return position < record.inputs.size() && record.inputs[position] != nullptr;
  }
  const TENSOR_RECORD& Input_record(size_t position) const;
  const TENSOR_RECORD& Output_record() const;
  // These fail if it is missing, or has another rank.
  NODE_PTR Input(size_t position) const;
  NODE_PTR Input(size_t position, size_t rank) const;
  NODES Inputs() const;
  // The elements of an input that must be constant integers.
  INTS Constant_ints(size_t position) const;
  int64_t Constant_int(size_t position) const;

  LEVELS Input_levels(size_t position) const { return LEVELS::Of(Input_record(position)); }
  LEVELS Output_levels() const { return LEVELS::Of(Output_record()); }
  // Whether an input is i8. Fails unless it is that or f32.
  bool Is_quantised(size_t position = 0) const;
  void Require_floats() const {
    if (Is_quantised()) Fail("it takes float32, not int8");
  }

  // Fields of its options, by their numbers in the schema.
  int64_t Int(int field, int32_t absent = 0) const { return record.options.Scalar<int32_t>(field, absent); }
  int64_t Positive(int field, std::string_view name, int32_t absent = 0) const;
  int Byte(int field) const { return record.options.Scalar<uint8_t>(field); }
  float Float(int field) const { return record.options.Scalar<float>(field); }
  ACTIVATION Activation(int field) const;

  TENSOR_BUILDER& build;
  VARIABLES& variables;
  const OPERATION_RECORD& record;

 private:
  NODES _inputs;
};

struct OPERATOR {
  std::string_view name;
  int options_type;  // Its options' code in the schema's union, or 0 if it reads none.
  std::function<NODES(const TFLITE_CALL&)> import;
};
using OPERATORS = std::vector<OPERATOR>;

OPERATORS Activation_operators();
OPERATORS Arithmetic_operators();
OPERATORS Linear_operators();
OPERATORS Recurrent_operators();
OPERATORS Reduction_operators();
OPERATORS Resize_operators();
OPERATORS Shape_operators();
OPERATORS Softmax_operators();

// Fails unless the node depends only on constants.
HOST_TENSOR Evaluated(NODE_PTR node);
INTS Sizes_of(NODE_PTR tensor);
// A negative one counts from the end.
size_t Axis_of(int64_t axis, size_t rank);
inline INTS Last_axis(NODE_PTR x) { return {static_cast<int64_t>(Axis_of(-1, x.Rank()))}; }
NODE_PTR Vector_of(TENSOR_BUILDER& build, DTYPE dtype, const INTS& values);
void Require_shape(NODE_PTR tensor, const INTS& shape, std::string_view role);

// One axis of a window over an image.
struct AXIS_WINDOW {
  // `padding` is the schema's code: 0 for SAME, and 1 for VALID.
  static AXIS_WINDOW Of(int padding, int64_t length, int64_t size, int64_t stride, int64_t dilation = 1);
  EXPR Source(EXPR position, EXPR tap) const { return position * stride + tap * dilation; }

  int64_t size, stride, dilation;
  int64_t before, outputs;
};
using IMAGE_WINDOW = std::array<AXIS_WINDOW, 2>;

}  // namespace air::tflite
