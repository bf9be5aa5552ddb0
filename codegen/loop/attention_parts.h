#pragma once

#include "air/decoder/interface.h"
#include "air/ir/field_views.h"
#include "codegen/loop/lowering.h"

namespace air::codegen {

// attend(score, value) in f32, where the score is any function of dot(query, key). Only the query may hold other folds.
struct ATTENTION {
  static std::optional<ATTENTION> Of(const BODY& body);

  bool Has_range() const { return !attend.As<ATTEND>().range.empty(); }
  bool Zeroes_nan() const { return attend.As<ATTEND>().zeroes_nan; }

  // Cuts the rows [first, end) where `run` changes. `block` gets each piece, and what reads its keys and values.
  using RUN_BLOCK = std::function<void(const LOWERING& cache, EXPR first, EXPR end)>;
  void For_each_run(LOOP_BUILDER& loop, const LOWERING& head, EXPR first, EXPR end, const RUN_BLOCK& block) const;
  // For all the keys of one page, given any of them. Their page is looked up once, so they can be read as vectors.
  LOWERING On_page(LOWERING cache, EXPR any_key) const;

  static constexpr int64_t PAGE = decoding::PAGE;

  NODE_PTR attend, dot;
  NODE_PTR score, query, key, value;
  NODES heads, rows, depth, keys, column;
  EXPR run;     // If it is set, keys and values depend on the rows too, but only through this.
  NODES pages;  // The indices from data that change only from one page of keys to the next.
};

}  // namespace air::codegen
