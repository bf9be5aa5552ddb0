#pragma once

#include <string>

#include "air/ir/node.h"

namespace air::codegen {

// How C and CUDA write an arithmetic node, a cast, a select or a vector operation: a format with {0}, {1}, ... for
// the operands, which must each be a primary expression.
std::string Operation_format(NODE_PTR node);

std::string C_vector_type(TYPE_PTR type);

// In C, the 16-bit floats are integers too.
inline bool Is_integer_vector(TYPE_PTR type) {
  return type.Is(TYPE_KIND::VECTOR) && type.Dtype() != DTYPE::F32 && type.Dtype() != DTYPE::BOOL;
}

}  // namespace air::codegen
