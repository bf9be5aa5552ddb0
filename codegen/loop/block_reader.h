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
  using ARRAYS = std::vector<ARRAY>;

  // What turns levels into weights, as f32. There is either a zero point or an offset.
  struct SCALING {
    SCALAR Weight(SCALAR level) const { return offset ? level * scale + offset : (level - zero) * scale; }

    SCALAR scale, zero, offset;
  };
  // A GPU reads the arrays of several columns at once, and then gives each column's values.
  ARRAYS Scaling_arrays(EXPR step, EXPR column) const;
  SCALING Scaling(const SCALARS& values) const;
  SCALING Scaling(EXPR step, EXPR column) const { return Scaling(Read(Scaling_arrays(step, column))); }

  // A word of levels, and any word with their high bits, which start `high_shift` bits into each byte.
  struct WORD {
    SCALAR low, high;
    EXPR high_shift;
  };
  ARRAYS Word_arrays(EXPR number, EXPR column) const;
  WORD Word(EXPR number, const SCALARS& values) const;
  WORD Word(EXPR number, EXPR column) const { return Word(number, Read(Word_arrays(number, column))); }

  // From its word: the level of a step, as f32; or those of the four steps from there on, as bytes.
  SCALAR Level(const WORD& word, EXPR step) const;
  SCALAR Quad(const WORD& word, int64_t step) const;
  // The decoded weight of a step within the block.
  SCALAR Weight(EXPR step, EXPR column) const;

 private:
  ARRAY Array(DTYPE dtype, int64_t offset, EXPR element) const;
  SCALARS Read(const ARRAYS& arrays) const;
  // The unsigned levels that start at bit `shift` of a byte, from byte `first` on. `bytes` has a 1 in each that is
  // kept.
  SCALAR Unpacked(const WORD& word, EXPR first, EXPR shift, int32_t bytes) const;

  LOOP_BUILDER& _loop;
  const FORMAT& _format;
  NODE_PTR _bytes;
  EXPR _start;
  EXPRS _guard;
};

}  // namespace air::codegen
