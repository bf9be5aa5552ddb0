#pragma once

#include "air/base/diagnostic.h"
#include "air/ir/expr.h"

// What follows from an expression about its dimensions.
namespace air {

// What GLOB_SCOPE::Require throws for a fact that is provably false.
class REFUTED : public DIAGNOSTIC {
 public:
  using DIAGNOSTIC::DIAGNOSTIC;
};

// The most that `dim` can be where `nonnegative` is at least 0. It is unset unless that falls linearly with `dim`.
EXPR Limit_from(EXPR nonnegative, DIM_ID dim);
// The dimensions of which it is the maximum, in order; one if it is a dimension, and none if it is anything else.
std::vector<DIM_ID> Maximised_dims(EXPR size);
// The x of x % y. It is unset for anything else.
EXPR Dividend_of(EXPR remainder);
// The same size, with x - x / 2 as (x + 1) / 2 and min(a, b) + max(a - b, 0) as a. Padding to an even size and rolling
// give those, and each layer after them would double their length.
EXPR Shortened(EXPR size);
// What is at least 0 where a product of comparisons is 1.
EXPRS Conjuncts(EXPR truth);
// Whether it grows with a measured dimension that has no bound but the limit on all of them.
bool Is_unbounded(EXPR size);
// Gives a measured dimension a lower bound than it was made with.
void Tighten_bound(EXPR dim, EXPR bound);
// Frees the name of a measured dimension that nothing uses any more.
void Retire(EXPR dim);

}  // namespace air
