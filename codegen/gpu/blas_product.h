#pragma once

#include "codegen/product/product.h"

namespace air::codegen::gpu {

// A product that is large, and whose operands are strided matrices of one type, as a BLAS library takes them.
struct BLAS_PRODUCT : PRODUCT {
  struct MATRIX {
    NODE_PTR load;
    EXPR start;
    EXPRS strides;  // Of the batch, the rows and the columns.
  };

  static std::optional<BLAS_PRODUCT> Of(const BODY& body);
  // Whether the body is the product alone, with its axes as the library writes them.
  bool Is_whole(const BODY& body) const;

  MATRIX left_matrix;
  MATRIX right_matrix;
};

}  // namespace air::codegen::gpu
