// Products and look-ups whose weights have a scale for each block, and stay packed.
#include <numeric>

#include "air/format/format.h"
#include "air/onnx/idioms.h"
#include "air/tensor/infer.h"

namespace air::onnx {
namespace {

// The matrix as [columns, depth] in a format, or null if none holds it.
NODE_PTR Encoded_blocks(TENSOR_BUILDER& build, const BLOCK_MATRIX& matrix, size_t depth_axis) {
  constexpr int64_t MAX_BLOCK = 256;
  const QUANTISED& parts = matrix.parts;
  const bool is_uniform = parts.Is_uniform(1 - depth_axis) && matrix.block == 0;
  if ((!is_uniform && (matrix.block == 0 || matrix.axis != depth_axis)) || parts.levels.Type().Elements() == 0 ||
      !Is_weight(parts.levels) || !Is_weight(parts.scale) || (parts.zero && !Is_weight(parts.zero)))
    return {};
  const bool is_signed = parts.levels.Dtype() == DTYPE::I8;
  FORMAT format{{},
                parts.scale.Dtype() == DTYPE::F16 ? DTYPE::F16 : DTYPE::F32,
                is_uniform ? MAX_BLOCK / 2 : std::gcd(matrix.block, MAX_BLOCK),
                matrix.bits};
  if (parts.zero || !is_signed) format.zero = DTYPE::U8;
  const std::optional<ENCODING> encoding = Lossless_encoding(format);
  if (!encoding) return {};

  const EXPRS shape = {parts.levels.Shape()[1 - depth_axis], parts.levels.Shape()[depth_axis]};
  const EXPR blocks = Ceil_div(shape[1], format.block);
  const auto load = [&](BODY_BUILDER& body, NODE_PTR part, EXPR column, EXPR step, DTYPE dtype) {
    const EXPRS at = With({column, column}, depth_axis, Min(step, shape[1] - 1));
    return part ? Cast(body.Load(part, Broadcast_index(part.Shape(), at)), dtype) : Literal(body, dtype, 0);
  };
  const auto offset = static_cast<double>(is_signed ? 1 << (matrix.bits - 1) : 0);
  const int64_t per_byte = format.Levels_per_byte();
  NODES operands = {
      build.Compute({shape[0], blocks * (format.block / per_byte)}, [&](BODY_BUILDER& body, const EXPRS& at) {
        SCALAR byte = Literal(body, DTYPE::I32, 0);
        for (int64_t i = 0; i < per_byte; ++i)
          byte = byte + (load(body, parts.levels, at[0], at[1] * per_byte + i, DTYPE::I32) + offset) *
                            (1 << (i * matrix.bits));
        return Cast(byte, DTYPE::U8);
      })};
  const auto add_table = [&](NODE_PTR part, double shift) {
    operands.push_back(build.Compute({shape[0], blocks}, [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR value = load(body, part, at[0], at[1] * format.block, DTYPE::F32);
      return shift == 0 ? value : value + shift;
    }));
  };
  add_table(parts.scale, 0);
  if (format.zero) add_table(parts.zero, offset);
  const TYPE_PTR type = build.Glob().Tensor_type(DTYPE::F32, shape).With({.encoding = *encoding});
  return build.Make(OPCODE::ENCODE, type, operands, build.Fields().Int(0).Ints({}));
}

// bitsandbytes' 4-bit floats, and its quantiles of the normal distribution.
std::vector<double> Bnb4_values(int64_t quant_type) {
  if (quant_type == 1) {
    return {-1.0,
            -0.6961928009986877,
            -0.5250730514526367,
            -0.39491748809814453,
            -0.28444138169288635,
            -0.18477343022823334,
            -0.09105003625154495,
            0.0,
            0.07958029955625534,
            0.16093020141124725,
            0.24611230194568634,
            0.33791524171829224,
            0.44070982933044434,
            0.5626170039176941,
            0.7229568362236023,
            1.0};
  }
  if (quant_type != 0) Fail("its quant_type must be 0 or 1, not {}", quant_type);
  std::vector<double> values;
  for (const double sign : {1, -1}) {
    for (const double twelfths : {0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0}) values.push_back(sign * twelfths / 12);
  }
  return values;
}

// One element of codes that may be packed. It is unpacked here, so that only what is looked up ever is.
SCALAR Picked_code(BODY_BUILDER& body, NODE_PTR codes, const EXPRS& index) {
  const bool is_packed = codes.Is(OPCODE::MAP) && codes.Operand_count() == 1 && codes.Operand(0).Is(OPCODE::CONSTANT) &&
                         !BODY(codes.Func()).Is_view();
  return Cast(is_packed ? SPLICE(body, codes).Element(index) : Load_picked(body, codes, index), DTYPE::I32);
}

}  // namespace

NODE_PTR Product_with_blocks(ONNX_CALL& call, bool transposes_left, bool transposes_right) {
  NODE_PTR right = call.Input(1);
  if (right.Rank() == 2 && Is_transpose(right)) {
    right = right.Operand(0);
    transposes_right = !transposes_right;
  }
  const BLOCK_MATRIX matrix = call.Context().Block_matrices()[right.Id()];
  const NODE_PTR left = call.Input(0);
  if (!matrix.parts.levels || left.Dtype() != right.Dtype() || left.Rank() == 0) return {};
  const NODE_PTR encoded = Encoded_blocks(call.Builder(), matrix, transposes_right ? 1 : 0);
  return encoded
             ? Times_matrix(call.Builder(), transposes_left ? call.Builder().Transpose(left, {1, 0}) : left, encoded)
             : encoded;
}

NODE_PTR Import_mat_mul_bnb4(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const EXPRS shape = call.Glob().Ints(INTS{call.Count("N"), call.Count("K")});
  const int64_t block = call.Count("block_size");
  const auto vector = [&](size_t position, EXPR length, std::string_view role) {
    const NODE_PTR flat = build.Reshape(call.Input(position), {call.Input(position).Type().Elements()});
    Require_shape(build, flat, {length}, role);
    return flat;
  };
  if (call.Input(1).Dtype() != DTYPE::U8) Fail("input 1 must hold bytes, but is {}", call.Input(1).Type().Text());
  const NODE_PTR bytes = Kept_packed(build, vector(1, Ceil_div(shape[0] * shape[1], 2), "weights"));
  const NODE_PTR scales = vector(2, Ceil_div(shape[0] * shape[1], block), "absmax");
  const NODE_PTR table = build.Constant(From_list(DTYPE::F32, Bnb4_values(call.Int("quant_type"))));
  const NODE_PTR weights = build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& at) {
    // The high half of a byte comes first.
    const EXPR flat = at[0] * shape[1] + at[1];
    const SCALAR code = Unpacked(body, bytes, {}, flat + 1 - flat % 2 * 2, 4);
    return body.Load(table, {body.Checked(Cast(code, DTYPE::I64), table.Shape()[0])}) *
           Cast(body.Load(scales, {flat / block}), DTYPE::F32);
  });
  return Times_matrix(build, call.Input(0), call.Int("transB", 1) != 0 ? weights : build.Transpose(weights, {1, 0}));
}

NODE_PTR Import_gather_block_quantized(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR data = call.Input(0);
  const NODE_PTR indices = call.Input(1);
  const NODE_PTR scales = call.Input(2, data.Rank());
  const NODE_PTR zeros = call.Optional(3);
  const SMALL_TYPE* small = call.Small_type(0);
  const bool is_float = small != nullptr && small->Is_float();
  const int64_t bits = small != nullptr ? 8 : call.Int("bits", 4);
  if (small == nullptr && (data.Dtype() != DTYPE::U8 || (bits != 2 && bits != 4 && bits != 8)))
    Fail("its data must be of a small type, or bytes of 2, 4 or 8 bits, not {} of {}", data.Type().Text(), bits);
  if (!Is_float(scales.Dtype()) ||
      (zeros && (is_float || call.Small_type(3) != small || zeros.Dtype() != data.Dtype())))
    Fail("its scales must be floats, and its zero points integers of its data's type");
  const size_t last = Axis(-1, data.Rank());
  const EXPRS shape = With(data.Shape(), last, data.Shape()[last] * (8 / bits));
  const size_t gathered = Axis(call.Int("gather_axis", 0), data.Rank());
  const size_t blocked = Axis(call.Int("quantize_axis", 1), data.Rank());
  const EXPR block =
      is_float && call.Int("block_size", 128) == 0 ? shape[blocked] : shape[0].Lift(call.Count("block_size", 128));
  EXPRS blocks = With(shape, blocked, (shape[blocked] + block - 1) / block);
  for (size_t axis = 0; is_float && axis <= last; ++axis) {
    if (axis != blocked && scales.Shape()[axis] == 1) blocks[axis] = scales.Shape()[axis];
  }
  Require_shape(build, scales, blocks, "scales");
  if (zeros) Require_shape(build, zeros, With(blocks, last, Ceil_div(blocks[last] * bits, 8)), "zero points");
  const NODE_PTR table = is_float ? Code_table(build, *small) : NODE_PTR();
  call.Glob().Require(shape[gathered] - 1, "its table is empty");

  const size_t picks_end = gathered + indices.Rank();
  return build.Compute(
      Chained({Part(shape, 0, gathered), indices.Shape(), Part(shape, gathered + 1)}),
      [&](BODY_BUILDER& body, const EXPRS& index) {
        const EXPR picked = Data_index(body, indices, Part(index, gathered, picks_end), shape[gathered]);
        const EXPRS at = Chained({Part(index, 0, gathered), {picked}, Part(index, picks_end)});
        const EXPRS own = Broadcast_index(blocks, With(at, blocked, at[blocked] / block));
        const auto code = [&](NODE_PTR codes, const EXPRS& where) {
          return small != nullptr ? Picked_code(body, codes, where)
                                  : Unpacked(body, codes, Part(where, 0, last), where[last], bits);
        };
        const SCALAR level = code(data, at);
        const SCALAR zero = zeros ? code(zeros, own) : level.Like(small != nullptr ? 0 : 1 << (bits - 1));
        const SCALAR value = is_float ? body.Load(table, {body.Checked(Cast(level, DTYPE::I64), table.Shape()[0])})
                                      : Cast(level - zero, DTYPE::F32);
        return Cast(value * Cast(body.Load(scales, own), DTYPE::F32), scales.Dtype());
      });
}

}  // namespace air::onnx
