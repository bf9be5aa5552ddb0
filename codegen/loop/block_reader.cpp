#include "codegen/loop/block_reader.h"

namespace air::codegen {

// The pointer stays at the start, since a block that the guard leaves out may lie outside the tensor.
BLOCK_READER::ARRAY BLOCK_READER::Array(DTYPE dtype, int64_t offset, EXPR element) const {
  return {_loop.Advance_as(dtype, _bytes, _start.Lift(0)), (_start + offset) / Size_of(dtype) + element};
}

SCALAR BLOCK_READER::Zero(EXPR column) const {
  if (_format.zero) return Cast(Read(Zeros(column)), DTYPE::F32);
  return Literal(_loop, DTYPE::F32, static_cast<double>(_format.Fixed_zero()));
}

SCALAR BLOCK_READER::Level(SCALAR word, EXPR step) const {
  const auto at = _format.Level_position(step);
  const EXPR shift = at.byte * 8 + at.shift;
  const auto bits = [&](EXPR count) { return Cast(Value_of(_loop, count), DTYPE::I32); };
  if (_format.is_signed) return Cast((shift == 24 ? word : word << bits(-shift + 24)) >> 24, DTYPE::F32);
  return Cast(And(shift == 0 ? word : word >> bits(shift), word.Like((1 << _format.bits) - 1)), DTYPE::F32);
}

SCALAR BLOCK_READER::Quad(SCALAR word, int64_t step) const {
  if (_format.Levels_per_byte() == 1) return word;
  const auto shift = static_cast<double>(_format.Level_position(step).shift);
  return And(shift == 0 ? word : word >> shift, word.Like(((1 << _format.bits) - 1) * 0x01010101));
}

SCALAR BLOCK_READER::Weight(EXPR step, EXPR column) const {
  const SCALAR level = Level(Word(_format.Level_position(step).word, column), step);
  return (level - Zero(column)) * Scale(column);
}

}  // namespace air::codegen
