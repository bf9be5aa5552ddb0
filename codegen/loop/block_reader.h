#pragma once

#include "air/format/format.h"
#include "codegen/loop/loop_builder.h"

namespace air::codegen {

// Reads one block of a panel of weights, in loop IR, as its FORMAT lays it out. Columns count within the panel; one
// that holds the lane gives a vector.
class BLOCK_READER {
 public:
  // The block is `start` bytes past `bytes`. Where the guard fails, every weight is zero.
  BLOCK_READER(LOOP_BUILDER& loop, const FORMAT& format, NODE_PTR bytes, EXPR start, EXPRS guard = {})
      : _loop(loop), _format(format), _bytes(bytes), _start(start), _guard(std::move(guard)) {}

  // Elements of one type, from `at` on.
  struct ARRAY {
    NODE_PTR pointer;
    EXPR at;
  };
  ARRAY Scales(EXPR column) const { return Array(_format.real, 0, column); }
  // Only if the format stores any.
  ARRAY Zeros(EXPR column) const { return Array(_format.zero.value(), _format.Zeros_offset(), column); }
  ARRAY Words(EXPR word, EXPR column) const {
    return Array(DTYPE::I32, _format.Words_offset(), word * FORMAT::PANEL + column);
  }

  SCALAR Scale(EXPR column) const { return Widen(Read(Scales(column))); }
  SCALAR Zero(EXPR column) const;
  SCALAR Word(EXPR word, EXPR column) const { return Read(Words(word, column)); }
  // From its word: the level of a step, as f32; or those of the four steps from there on, as bytes.
  SCALAR Level(SCALAR word, EXPR step) const;
  SCALAR Quad(SCALAR word, int64_t step) const;
  // The decoded weight of a step within the block.
  SCALAR Weight(EXPR step, EXPR column) const;

 private:
  ARRAY Array(DTYPE dtype, int64_t offset, EXPR element) const;
  SCALAR Read(ARRAY array) const { return _loop.Read(array.pointer, array.at, _guard); }

  LOOP_BUILDER& _loop;
  const FORMAT& _format;
  NODE_PTR _bytes;
  EXPR _start;
  EXPRS _guard;
};

}  // namespace air::codegen
