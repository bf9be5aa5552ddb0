// ONNX Runtime's product with weights of a few bits, which have a scale and a zero point for each block of the depth.
#include <algorithm>

#include "air/format/format.h"
#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

class BLOCK_WEIGHTS {
 public:
  explicit BLOCK_WEIGHTS(ONNX_CALL& call)
      : _call(call),
        _build(call.Builder()),
        _bits(call.Int("bits", 4)),
        _block(call.Count("block_size")),
        _shape(call.Glob().Ints(INTS{call.Count("N"), call.Count("K")})) {
    if (_bits != 2 && _bits != 4 && _bits != 8) Fail("its weights have {} bits, not 2, 4 or 8", _bits);
    if (call.Has_input(4)) Fail("g_idx is not supported");
    if (call.Int("weight_prepacked", 0) != 0) Fail("weight_prepacked is not supported; quantise the model for the CPU");
    const EXPR blocks = Ceil_div(_shape[1], _block);
    _levels = Packed(1, blocks * _block);
    _scales = Rows(2, blocks);
    if (call.Has_input(3)) _zeros = Is_float(call.Input(3).Dtype()) ? Rows(3, blocks) : Packed(3, blocks);
  }

  // [columns, depth]. It stays in blocks if it is constant and a format holds it.
  NODE_PTR Matrix() const {
    const std::optional<ENCODING> encoding = Encoding();
    if (!encoding) {
      return _build.Compute(_shape, [&](BODY_BUILDER& body, const EXPRS& at) {
        return (Level(body, _levels, at) - Zero(body, at)) * Scale(body, at);
      });
    }
    const int64_t block = Format_of(*encoding).block;
    const auto for_each_block = [&](auto value) {
      return _build.Compute({_shape[0], Ceil_div(_shape[1], block)}, [&](BODY_BUILDER& body, const EXPRS& at) {
        return (this->*value)(body, {at[0], at[1] * block});
      });
    };
    NODES parts = {_call.Input(1), for_each_block(&BLOCK_WEIGHTS::Scale)};
    if (_zeros) parts.push_back(for_each_block(&BLOCK_WEIGHTS::Zero));
    const TYPE_PTR type = _call.Glob().Tensor_type(DTYPE::F32, _shape).With({.encoding = *encoding});
    return _build.Make(OPCODE::ENCODE, type, parts, _build.Fields().Int(0).Ints({}));
  }

 private:
  NODE_PTR Rows(size_t position, EXPR length) const {
    return _build.Reshape(_call.Input(position), {_shape[0], length});
  }

  NODE_PTR Packed(size_t position, EXPR count) const {
    if (_call.Input(position).Dtype() != DTYPE::U8)
      Fail("input {} must hold bytes, but is {}", position, _call.Input(position).Type().Text());
    return Rows(position, Ceil_div(count * _bits, 8));
  }

  std::optional<ENCODING> Encoding() const {
    constexpr int64_t INT8_ACCURACY = 4;
    constexpr int64_t MAX_BLOCK = 256;  // A larger one repeats its scale.
    for (const NODE_PTR part : {_levels, _scales, _zeros}) {
      if (part && !Is_weight(part)) return std::nullopt;
    }
    const bool has_float_zeros = _zeros && Is_float(_zeros.Dtype());
    const bool is_f16 = _scales.Dtype() == DTYPE::F16 && (!has_float_zeros || _zeros.Dtype() == DTYPE::F16);
    FORMAT format{{}, is_f16 ? DTYPE::F16 : DTYPE::F32, _block % MAX_BLOCK == 0 ? MAX_BLOCK : _block, _bits};
    if (_zeros) format.zero = has_float_zeros ? format.real : DTYPE::U8;
    format.rounds_activations = _call.Int("accuracy_level", 0) == INT8_ACCURACY && _block >= FORMAT::MAX_GROUP;
    return Lossless_encoding(format);
  }

  SCALAR Level(BODY_BUILDER& body, NODE_PTR bytes, const EXPRS& at) const {
    return Cast(Unpacked(body, bytes, {at[0]}, at[1], _bits), DTYPE::F32);
  }

  // Of the weight at an index.
  SCALAR Scale(BODY_BUILDER& body, const EXPRS& at) const {
    return Cast(body.Load(_scales, {at[0], at[1] / _block}), DTYPE::F32);
  }
  SCALAR Zero(BODY_BUILDER& body, const EXPRS& at) const {
    if (!_zeros) return Literal(body, DTYPE::F32, 1 << (_bits - 1));
    const EXPRS own = {at[0], at[1] / _block};
    return Is_float(_zeros.Dtype()) ? Cast(body.Load(_zeros, own), DTYPE::F32) : Level(body, _zeros, own);
  }

  ONNX_CALL& _call;
  TENSOR_BUILDER& _build;
  int64_t _bits, _block;
  EXPRS _shape;
  NODE_PTR _levels, _scales, _zeros;
};

}  // namespace

NODE_PTR Import_mat_mul_n_bits(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  return Plus(build, Times_matrix(build, call.Input(0), BLOCK_WEIGHTS(call).Matrix()), call.Optional(5));
}

}  // namespace air::onnx
