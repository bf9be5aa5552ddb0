#include "air/ir/expr_facts.h"

#include <algorithm>

#include "air/base/lists.h"
#include "air/ir/expr_tab.h"

namespace air {

EXPR Limit_from(EXPR nonnegative, DIM_ID dim) {
  EXPR_TAB& tab = nonnegative.Tab();
  const EXPR slope = tab.Dim(dim) * -1;
  EXPR fall = nonnegative.Lift(0);
  EXPR rest = fall;
  const std::vector<TERM> terms(tab.Terms(nonnegative).begin(), tab.Terms(nonnegative).end());
  for (const TERM& term : terms) {
    const EXPR own = tab.Of(term);
    if (std::ranges::count(own.Dims(), dim) == 0) {
      rest = rest + own;
    } else if (own % tab.Dim(dim) == 0) {
      fall = fall - own / tab.Dim(dim);
    } else {
      return {};
    }
  }
  if (fall == 0 || fall.Is_measured() || !fall.Is_nonnegative() || rest + fall * slope != nonnegative) return {};
  return rest / Max(fall, 1);
}

std::vector<DIM_ID> Maximised_dims(EXPR size) {
  if (size.As_dim()) return {size.As_dim()};
  const ATOM* atom = size.Tab().Sole_atom(size);
  if (atom == nullptr || atom->kind != ATOM_KIND::MAX) return {};
  const bool is_plain =
      !Maximised_dims(size.Tab().Left(*atom)).empty() && !Maximised_dims(size.Tab().Right(*atom)).empty();
  return is_plain ? std::vector(size.Dims().begin(), size.Dims().end()) : std::vector<DIM_ID>();
}

EXPR Dividend_of(EXPR remainder) {
  const ATOM* atom = remainder.Tab().Sole_atom(remainder);
  return atom != nullptr && atom->kind == ATOM_KIND::MOD ? remainder.Tab().Left(*atom) : EXPR();
}

EXPR Shortened(EXPR size) {
  EXPR_TAB& tab = size.Tab();
  const std::vector<TERM> terms(tab.Terms(size).begin(), tab.Terms(size).end());
  for (const TERM& term : terms) {
    const ATOM* atom = tab.Sole_atom(term);
    if (atom == nullptr || !atom->right) continue;
    const EXPR a = tab.Left(*atom);
    const EXPR b = tab.Right(*atom);
    // Each is 0, and holds the atom.
    EXPRS identities;
    if (atom->kind == ATOM_KIND::DIV && b.Constant() > 0 && b % 2 == 0) {
      const EXPR whole = a / (b / 2);
      identities = {whole / 2 + (whole + 1) / 2 - whole};
    }
    if (atom->kind == ATOM_KIND::MIN) identities = {Min(a, b) + Max(a - b, 0) - a, Min(a, b) + Max(b - a, 0) - b};
    for (const EXPR identity : identities) {
      const EXPR other = size - identity * term.coefficient;
      if (tab.Terms(other).size() < terms.size()) return Shortened(other);
    }
  }
  return size;
}

EXPRS Conjuncts(EXPR truth) {
  EXPR_TAB& tab = truth.Tab();
  EXPRS facts;
  if (tab.Terms(truth).size() != 1) return facts;
  for (const ATOM_ID factor : tab.Factors(tab.Terms(truth)[0])) {
    if (tab.Atom(factor).kind == ATOM_KIND::AT_LEAST) facts.push_back(tab.Left(tab.Atom(factor)));
  }
  return facts;
}

bool Is_unbounded(EXPR size) {
  const auto is_open = [&](DIM_ID dim) {
    const EXPR_ID bound = size.Tab().Dims()[dim.Value()].bound;
    return bound && EXPR(size.Tab(), bound).Range().min >= DIM_DATA::LIMIT - 1;
  };
  if (std::ranges::none_of(size.Dims(), is_open)) return false;
  const auto small =
      Mapped(size.Tab().Dims(), [](const DIM_DATA& dim) { return std::clamp<int64_t>(2, dim.min, dim.max); });
  try {
    return size.Upper_bound().Evaluate(small) >= DIM_DATA::LIMIT / 1024;
  } catch (const DIAGNOSTIC&) {
    return true;  // It overflows.
  }
}

// The dimension's range stays, since those of expressions have been computed from it.
void Tighten_bound(EXPR dim, EXPR bound) {
  dim.Tab().Dim_data(dim.As_dim()).bound = Min(Max(bound.Upper_bound(), 0), DIM_DATA::LIMIT).Id();
}

void Retire(EXPR dim) { dim.Tab().Dim_data(dim.As_dim()).name = fmt::format("unused#{}", dim.As_dim().Value()); }

}  // namespace air
