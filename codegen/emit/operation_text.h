#pragma once

#include <string>

#include "air/ir/node.h"

namespace air::codegen {

// How C and CUDA write an arithmetic node, a cast, a select or a vector operation: a format with {0}, {1}, ... for
// the operands, which must each be a primary expression.
std::string Operation_format(NODE_PTR node);

}  // namespace air::codegen
