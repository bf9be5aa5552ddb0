#pragma once

#include <string>

#include "air/ir/scope.h"
#include "codegen/emit/dialect.h"

namespace air::codegen {

// An expression in C, with these spellings of its leaves.
std::string Expr_text(EXPR expr, std::function<std::string(NODE_ID)> var, std::function<std::string(DIM_ID)> dim);

// A loop function as a C function or a CUDA kernel.
std::string Kernel_text(const FUNC_SCOPE& kernel, std::string_view name, const DIALECT& dialect,
                        const std::vector<std::string>& dim_names);
// The same without its body.
std::string Kernel_prototype(const FUNC_SCOPE& kernel, std::string_view name, const DIALECT& dialect,
                             const std::vector<std::string>& dim_names);

}  // namespace air::codegen
