// Interval arithmetic with symbolic ends.
#include <algorithm>

#include "air/ir/expr_tab.h"

namespace air {
namespace {

// What varies. The rest stays symbolic.
enum class VARYING : uint8_t { MEASURED_DIMS, VARS };

bool Is_fixed(EXPR expr, VARYING varying) {
  return varying == VARYING::VARS ? expr.Vars().empty() : !expr.Is_measured();
}

INTERVAL Interval_of(EXPR expr, VARYING varying);

INTERVAL Product(INTERVAL a, INTERVAL b) {
  if (a.low.Is_nonnegative() && b.low.Is_nonnegative()) return {a.low * b.low, a.high * b.high};
  const EXPRS corners = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
  return {Min(Min(corners[0], corners[1]), Min(corners[2], corners[3])),
          Max(Max(corners[0], corners[1]), Max(corners[2], corners[3]))};
}

INTERVAL Interval_of(EXPR_TAB& tab, const ATOM& atom, VARYING varying) {
  const EXPR self = tab.Of(atom);
  if (Is_fixed(self, varying)) return {self, self};
  if (atom.kind == ATOM_KIND::VAR)
    return {self.Lift(0), atom.left && tab.Left(atom) != SIGNED_BOUND ? tab.Left(atom) - 1 : self};
  if (atom.kind == ATOM_KIND::DIM) return {self.Lift(0), {tab, tab.Dims()[atom.leaf].bound}};
  if (atom.kind == ATOM_KIND::AT_LEAST) return {self.Lift(0), self.Lift(1)};
  const INTERVAL a = Interval_of(tab.Left(atom), varying);
  const INTERVAL b = Interval_of(tab.Right(atom), varying);
  if (atom.kind == ATOM_KIND::MIN) return {Min(a.low, b.low), Min(a.high, b.high)};
  if (atom.kind == ATOM_KIND::MAX) return {Max(a.low, b.low), Max(a.high, b.high)};
  if (atom.kind == ATOM_KIND::MOD) return {Min(b.low, 0), Max(b.high - 1, 0)};
  if (b.low == b.high && b.low.Is_nonnegative()) return {a.low / b.low, a.high / b.low};
  const EXPR reach = Max(a.high, -a.low);
  return {-reach, reach};
}

INTERVAL Interval_of(EXPR expr, VARYING varying) {
  if (Is_fixed(expr, varying)) return {expr, expr};
  EXPR_TAB& tab = expr.Tab();
  INTERVAL sum{expr.Lift(0), expr.Lift(0)};
  for (const TERM& term : tab.Terms(expr)) {
    INTERVAL product{expr.Lift(1), expr.Lift(1)};
    for (const ATOM_ID factor : tab.Factors(term))
      product = Product(product, Interval_of(tab, tab.Atom(factor), varying));
    if (term.coefficient < 0) std::swap(product.low, product.high);
    sum = {sum.low + product.low * term.coefficient, sum.high + product.high * term.coefficient};
  }
  return sum;
}

}  // namespace

bool EXPR::Is_measured() const {
  return std::ranges::any_of(Dims(), [&](DIM_ID dim) { return static_cast<bool>(Tab().Dims()[dim.Value()].bound); });
}

EXPR EXPR::Upper_bound() const { return Interval_of(*this, VARYING::MEASURED_DIMS).high; }

std::optional<INTERVAL> Interval_over_vars(EXPR expr) {
  const INTERVAL values = Interval_of(expr, VARYING::VARS);
  return values.low.Vars().empty() && values.high.Vars().empty() ? std::optional(values) : std::nullopt;
}

}  // namespace air
