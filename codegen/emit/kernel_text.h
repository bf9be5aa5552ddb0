#pragma once

#include <string>

#include "air/ir/scope.h"
#include "codegen/target.h"

namespace air::codegen {

// What a kernel takes, in this order.
struct SIGNATURE {
  SIGNATURE(const FUNC_SCOPE& kernel, const TARGET& target);

  // Of the destination and then each input. One that is read in place, through the destination, is left out.
  std::vector<bool> takes_pointer;
  bool takes_scratch;
  std::vector<DIM_ID> dims;
  bool takes_failed;  // The flag for an index out of range.
  bool takes_thread;  // The thread's number and their count.
};

// An expression in C. Variables are `v` and the node's ID; `dim_names` are the dimensions'.
std::string Expr_text(EXPR expr, const std::vector<std::string>& dim_names);

// A loop function as a C function or a CUDA kernel.
std::string Kernel_text(const FUNC_SCOPE& kernel, std::string_view name, const TARGET& target,
                        const std::vector<std::string>& dim_names);

}  // namespace air::codegen
