#pragma once

#include "air/ir/field_views.h"
#include "air/tensor/body.h"

namespace air::codegen {

// attend(score, value) in f32, where the score is any function of dot(query, key). Only the query may hold other folds.
struct ATTENTION {
  static std::optional<ATTENTION> Of(const BODY& body);

  bool Has_range() const { return !attend.As<ATTEND>().range.empty(); }
  bool Zeroes_nan() const { return attend.As<ATTEND>().zeroes_nan; }

  NODE_PTR attend, dot;
  NODE_PTR score, query, key, value;
  NODES heads, rows, depth, keys, column;
};

}  // namespace air::codegen
