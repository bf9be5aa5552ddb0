#include "codegen/loop/block_reader.h"

#include "air/base/lists.h"

namespace air::codegen {

// The pointer stays at the start, since a block that the guard leaves out may lie outside the tensor.
BLOCK_READER::ARRAY BLOCK_READER::Array(DTYPE dtype, int64_t offset, EXPR element) const {
  return {_loop.Advance_as(dtype, _bytes, _start.Lift(0)), (_start + offset) / Size_of(dtype) + element};
}

SCALARS BLOCK_READER::Read(const ARRAYS& arrays) const {
  return Mapped(arrays, [&](ARRAY array) { return _loop.Read(array.pointer, array.at, _guard); });
}

BLOCK_READER::ARRAYS BLOCK_READER::Scaling_arrays(EXPR step, EXPR column) const {
  ARRAYS arrays = {Array(_format.real, 0, column)};
  if (_format.zero) arrays.push_back(Array(*_format.zero, _format.Zeros_offset(), column));
  for (size_t i = 0, count = _format.part == 0 ? 0 : arrays.size(); i < count; ++i) {
    const EXPR part = step / _format.part + static_cast<int64_t>(i) * _format.Parts();
    arrays.push_back(Array(DTYPE::I8, _format.Factors_offset(), part * FORMAT::PANEL + column));
  }
  return arrays;
}

BLOCK_READER::SCALING BLOCK_READER::Scaling(const SCALARS& values) const {
  const auto term = [&](size_t i) {
    const SCALAR own = Cast(values[i], DTYPE::F32);
    return _format.part == 0 ? own : own * Cast(values[values.size() / 2 + i], DTYPE::F32);
  };
  if (_format.has_offsets) return {term(0), {}, term(1)};
  return {term(0), _format.zero ? term(1) : Literal(_loop, DTYPE::F32, static_cast<double>(_format.Fixed_zero())), {}};
}

BLOCK_READER::ARRAYS BLOCK_READER::Word_arrays(EXPR number, EXPR column) const {
  ARRAYS arrays = {Array(DTYPE::I32, _format.Words_offset(), number * FORMAT::PANEL + column)};
  if (_format.high_bits != 0) {
    arrays.push_back(
        Array(DTYPE::I32, _format.High_words_offset(), _format.High_position(number).word * FORMAT::PANEL + column));
  }
  return arrays;
}

BLOCK_READER::WORD BLOCK_READER::Word(EXPR number, const SCALARS& values) const {
  if (_format.high_bits == 0) return {values[0], {}, {}};
  return {values[0], values[1], _format.High_position(number).shift};
}

SCALAR BLOCK_READER::Unpacked(const WORD& word, EXPR first, EXPR shift, int32_t bytes) const {
  // `count` bits of each byte, moved from bit `from` to bit `to`.
  const auto field = [&](SCALAR value, EXPR from, int64_t count, int64_t to) {
    const auto bits = [&](EXPR distance) { return Cast(Value_of(_loop, distance), DTYPE::I32); };
    const SCALAR moved = from == to                      ? value
                         : (from - to).Is_nonnegative()  ? value >> bits(from - to)
                         : (-from + to).Is_nonnegative() ? value << bits(-from + to)
                                                         : value >> bits(from) << bits(from.Lift(to));
    return And(moved, value.Like(static_cast<double>((((1 << count) - 1) << to) * bytes)));
  };
  const SCALAR low = field(word.low, first * 8 + shift, _format.bits, 0);
  if (!_format.table.empty()) {
    const auto levels = Mapped(_format.table, [&](int8_t value) { return value + _format.Fixed_zero(); });
    return {_loop, _loop.Make(OPCODE::LOOK_UP, low.Node().Type(), {low.Node()}, _loop.Fields().Ints(levels))};
  }
  if (!word.high) return low;
  const EXPR from = first * 8 + word.high_shift + shift / _format.bits * _format.high_bits;
  return Or(low, field(word.high, from, _format.high_bits, _format.bits));
}

SCALAR BLOCK_READER::Level(const WORD& word, EXPR step) const {
  const auto at = _format.Level_position(step);
  if (_format.is_signed) {
    const SCALAR raised = at.byte == 3 ? word.low : word.low << Cast(Value_of(_loop, -at.byte * 8 + 24), DTYPE::I32);
    return Cast(raised >> 24, DTYPE::F32);
  }
  const SCALAR level = Unpacked(word, at.byte, at.shift, 1);
  return Cast(_format.table.empty() ? level : And(level, level.Like(UINT8_MAX)), DTYPE::F32);
}

SCALAR BLOCK_READER::Quad(const WORD& word, int64_t step) const {
  if (_format.Levels_per_byte() == 1) return word.low;
  return Unpacked(word, _start.Lift(0), _start.Lift(_format.Level_position(step).shift), 0x01010101);
}

SCALAR BLOCK_READER::Weight(EXPR step, EXPR column) const {
  const SCALAR level = Level(Word(_format.Level_position(step).word, column), step);
  return Scaling(step, column).Weight(level);
}

}  // namespace air::codegen
