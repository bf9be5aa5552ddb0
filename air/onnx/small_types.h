#pragma once

#include "air/tensor/builder.h"

// ONNX's element types of at most 8 bits that have no DTYPE. A tensor of one holds a code in each byte: an integer's
// value, or a float's bits. Only stored tensors are packed.
namespace air::onnx {

struct SMALL_TYPE {
  // What a float does with its highest codes.
  enum class SPECIALS : uint8_t { NONE, NAN_AT_TOP, NAN_FOR_NEGATIVE_ZERO, AS_IEEE };

  // Null for any other type.
  static const SMALL_TYPE* Of(int64_t data_type);

  bool Is_float() const { return exponent_bits > 0; }
  DTYPE Code_type() const { return is_signed && !Is_float() ? DTYPE::I8 : DTYPE::U8; }
  int64_t Lowest() const { return is_signed ? -(int64_t{1} << (bits - 1)) : 0; }
  int64_t Highest() const { return Lowest() + (int64_t{1} << bits) - 1; }

  std::string_view name;
  int data_type;
  int bits;
  bool is_signed;
  int exponent_bits = 0;
  int bias = 0;
  SPECIALS specials = SPECIALS::NONE;
};

// The field of `bits` bits at a position in a vector of bytes, whose low bits come first. It is an i32.
SCALAR Unpacked(BODY_BUILDER& body, NODE_PTR bytes, EXPRS row, EXPR position, int64_t bits);
// The codes of a tensor, from its packed bytes.
NODE_PTR Unpacked(TENSOR_BUILDER& build, NODE_PTR bytes, const EXPRS& shape, const SMALL_TYPE& type);
// A float's value for each code, in f32.
NODE_PTR Code_table(TENSOR_BUILDER& build, const SMALL_TYPE& type);
// What codes stand for: f32 for floats, and the codes themselves for integers.
NODE_PTR Decoded(TENSOR_BUILDER& build, NODE_PTR codes, const SMALL_TYPE& type);

struct ROUNDING {
  bool saturates = true;
  std::string_view direction = "up";  // For a type without a mantissa: "up", "down" or "nearest".
};
// As Cast does it: an integer wraps, and a float rounds to nearest even.
NODE_PTR Encoded(TENSOR_BUILDER& build, NODE_PTR values, const SMALL_TYPE& type, ROUNDING rounding);

// The same tensor, but what is computed from large constants behind it is left to run time, so that they stay packed.
NODE_PTR Kept_packed(TENSOR_BUILDER& build, NODE_PTR codes);

}  // namespace air::onnx
