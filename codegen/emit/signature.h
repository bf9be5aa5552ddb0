#pragma once

#include "air/ir/scope.h"
#include "codegen/emit/dialect.h"

namespace air::codegen {

// What a kernel takes, in this order, and how a GPU must start it.
struct SIGNATURE {
  SIGNATURE(const FUNC_SCOPE& kernel, const DIALECT& dialect);

  // Of the destination and then each input. One that is read in place, through the destination, is left out.
  std::vector<bool> takes_pointer;
  bool takes_scratch;
  std::vector<DIM_ID> dims;
  bool takes_failed;  // The flag for an index out of range.
  bool takes_counters;
  bool takes_thread;   // The thread's number and their count.
  bool takes_barrier;  // Its threads meet, and so share their scratch memory.
  bool takes_blas;     // A library's handle. Such a kernel runs on the host.

  int64_t block_threads = 1;
  int64_t shared_bytes = 0;
};

}  // namespace air::codegen
