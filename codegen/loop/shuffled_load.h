#pragma once

#include "codegen/loop/loop_builder.h"

namespace air::codegen {

// A vector whose lanes lie in at most two short runs of memory, which are read whole and then permuted. That covers a
// stride of 2, a reversal, repeated elements and interleaved rows.
class SHUFFLED_LOAD {
 public:
  // The element of each lane. A lane whose offset is unset is 0.
  static std::optional<SHUFFLED_LOAD> Of(const EXPRS& offsets);

  SCALAR Read(LOOP_BUILDER& loop, NODE_PTR pointer, const EXPRS& guard) const;

 private:
  struct RUN {
    EXPR first;
    int64_t length;
  };

  std::vector<RUN> _runs;
  std::vector<int64_t> _sources;  // For each lane, its position in the runs' vectors, or -1.
};

}  // namespace air::codegen
