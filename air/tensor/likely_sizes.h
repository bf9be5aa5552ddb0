#pragma once

#include "air/ir/scope.h"

namespace air {

// Guesses for symbolic sizes, for choices that change only a program's speed. An input's first axis is a batch of 1,
// or in training of 16. Its other axes are sized so that it has as many elements as a 224 x 224 image, or 128 tokens if
// it holds i32 or i64.
class LIKELY_SIZES {
 public:
  explicit LIKELY_SIZES(const FUNC_SCOPE& entry);

  int64_t operator()(EXPR size) const { return size.Evaluate(Dims(size)); }
  // The same for the dimensions of an expression that has variables too.
  EXPR Bind(EXPR expr) const { return expr.Bind(Dims(expr)); }

 private:
  // A pass may have added measured dimensions since.
  const std::vector<int64_t>& Dims(EXPR expr) const;

  GLOB_SCOPE* _glob;
  std::vector<int64_t> _given;
  mutable std::vector<int64_t> _all;
};

}  // namespace air
