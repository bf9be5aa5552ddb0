// The arithmetic of EXPR. Every rule is exact while each variable is within its bound.
#include <algorithm>
#include <numeric>

#include "air/base/diagnostic.h"
#include "air/ir/expr_tab.h"

namespace air {
namespace {

struct DIVISION {
  EXPR quotient;
  EXPR remainder;
};

EXPR Plain_sum(EXPR a, EXPR b) {
  EXPR_TAB& tab = a.Tab();
  std::vector<TERM> terms(tab.Terms(a).begin(), tab.Terms(a).end());
  terms.insert(terms.end(), tab.Terms(b).begin(), tab.Terms(b).end());
  return tab.Sum(std::move(terms));
}

std::optional<TERM> Divide_term(EXPR_TAB& tab, const TERM& term, const TERM& by) {
  if (Floor_mod(term.coefficient, by.coefficient) != 0) return std::nullopt;
  std::vector<ATOM_ID> factors(tab.Factors(term).begin(), tab.Factors(term).end());
  for (const ATOM_ID factor : tab.Factors(by)) {
    const auto found = std::find(factors.begin(), factors.end(), factor);
    if (found == factors.end()) return std::nullopt;
    factors.erase(found);
  }
  return TERM{Floor_div(term.coefficient, by.coefficient), tab.Product(std::move(factors))};
}

// a = quotient * b + remainder, where the quotient takes the terms that b's leading term divides.
DIVISION Split(EXPR a, EXPR b) {
  EXPR_TAB& tab = a.Tab();
  std::vector<TERM> terms;
  for (const TERM& term : tab.Terms(a)) {
    if (const auto part = Divide_term(tab, term, tab.Terms(b)[0])) {
      terms.push_back(*part);
    } else if (b.Constant() && tab.Factors(term).empty()) {
      terms.push_back({Floor_div(term.coefficient, *b.Constant()), term.product});
    }
  }
  const EXPR quotient = tab.Sum(std::move(terms));
  return {quotient, Plain_sum(a, -(quotient * b))};
}

EXPR Bound(EXPR expr, bool upper);

EXPR Atom_bound(EXPR_TAB& tab, const ATOM& atom, bool upper) {
  const EXPR self = tab.Of(atom);
  if (self.Vars().empty()) return self;
  if (upper && atom.kind == ATOM_KIND::VAR && atom.left && tab.Left(atom) != SIGNED_BOUND) return tab.Left(atom) - 1;
  if (upper && atom.kind == ATOM_KIND::MOD && tab.Right(atom).Vars().empty() && tab.Right(atom).Range().min >= 0) {
    return tab.Right(atom) - 1;
  }
  if (upper && atom.kind == ATOM_KIND::DIV && tab.Right(atom).Vars().empty() && tab.Right(atom).Range().min >= 0) {
    if (const EXPR top = Bound(tab.Left(atom), true)) {
      const DIVISION whole = Split(top + 1, tab.Right(atom));
      return whole.remainder == 0 ? whole.quotient - 1 : top / tab.Right(atom);
    }
  }
  if (atom.kind == (upper ? ATOM_KIND::MIN : ATOM_KIND::MAX)) {
    for (const EXPR side : {tab.Left(atom), tab.Right(atom)}) {
      if (side.Vars().empty()) return side;
    }
  }
  const int64_t end = upper ? self.Range().max : self.Range().min;
  return std::abs(end) > DIM_DATA::LIMIT ? EXPR() : tab.Constant(end);
}

// A bound without variables, if one can be found. It sees that i < n where a numeric range cannot.
EXPR Bound(EXPR expr, bool upper) {
  if (expr.Vars().empty()) return expr;
  EXPR_TAB& tab = expr.Tab();
  std::vector<TERM> terms;
  for (const TERM& term : tab.Terms(expr)) {
    EXPR product = expr.Lift(term.coefficient);
    for (const ATOM_ID factor : tab.Factors(term)) {
      const ATOM& atom = tab.Atom(factor);
      if (tab.Factors(term).size() > 1 && tab.Range(atom).min < 0) return {};
      const EXPR bound = Atom_bound(tab, atom, upper == (term.coefficient > 0));
      const bool is_lower = upper != (term.coefficient > 0);
      if (!bound || (is_lower && tab.Factors(term).size() > 1 && bound.Range().min < 0)) return {};
      product = product * bound;
    }
    terms.insert(terms.end(), tab.Terms(product).begin(), tab.Terms(product).end());
  }
  return tab.Sum(std::move(terms));
}

bool Is_nonnegative_by_parts(EXPR expr, int depth);

// Whether it holds with x, or another x / m of the sum, in place of an x / n that is taken away. Slices with a step
// give such sizes as h / 4 - h / 8.
bool Is_covered(EXPR expr, const TERM& term, const ATOM& quotient, int depth) {
  EXPR_TAB& tab = expr.Tab();
  if (term.coefficient > 0 || !Is_nonnegative_by_parts(tab.Left(quotient), depth - 1)) return false;
  EXPR larger = tab.Left(quotient);
  for (const TERM& other : tab.Terms(expr)) {
    const ATOM* atom = tab.Sole_atom(other);
    if (other.coefficient > 0 && atom != nullptr && atom->kind == ATOM_KIND::DIV && atom->left == quotient.left &&
        tab.Right(*atom).Range().min > 0 && tab.Right(*atom).Range().max < tab.Right(quotient).Range().min)
      larger = tab.Of(*atom);
  }
  return Is_nonnegative_by_parts(Plain_sum(Plain_sum(expr, -tab.Of(term)), larger * term.coefficient), depth - 1);
}

// Bounds each term's min or max by its operands, to prove facts such as n - min(n, 512) >= 0, and tries both outcomes
// of a comparison.
bool Is_nonnegative_by_parts(EXPR expr, int depth) {
  if (expr.Range().min >= 0) return true;
  if (depth == 0 || expr.Range().max < 0) return false;
  EXPR_TAB& tab = expr.Tab();
  for (const TERM& term : tab.Terms(expr)) {
    for (const ATOM_ID factor : tab.Factors(term)) {
      if (tab.Atom(factor).kind != ATOM_KIND::AT_LEAST) continue;
      const DIVISION cases = Split(expr, tab.Of(tab.Atom(factor)));
      return Is_nonnegative_by_parts(cases.remainder, depth - 1) &&
             Is_nonnegative_by_parts(Plain_sum(cases.remainder, cases.quotient), depth - 1);
    }
    const ATOM* atom = tab.Sole_atom(term);
    if (atom != nullptr && atom->kind == ATOM_KIND::DIV && tab.Left(*atom).Vars().empty()) {
      // A size that was rounded to a multiple lies less than the divisor below the dividend.
      const int64_t divisor = tab.Right(*atom).Constant().value_or(0);
      if (divisor > 1 && Is_covered(expr, term, *atom, depth)) return true;
      if (divisor <= 1 || term.coefficient % divisor != 0) continue;
      const EXPR least = Plain_sum(tab.Left(*atom), expr.Lift(term.coefficient > 0 ? 1 - divisor : 0));
      if (Is_nonnegative_by_parts(Plain_sum(Plain_sum(expr, -tab.Of(term)), least * (term.coefficient / divisor)),
                                  depth - 1))
        return true;
      continue;
    }
    if (atom == nullptr || (atom->kind != ATOM_KIND::MIN && atom->kind != ATOM_KIND::MAX)) continue;
    const EXPR rest = Plain_sum(expr, -tab.Of(term));
    const auto holds = [&](EXPR side) {
      return Is_nonnegative_by_parts(Plain_sum(rest, side * term.coefficient), depth - 1);
    };
    const bool either_suffices = (atom->kind == ATOM_KIND::MAX) == (term.coefficient > 0);
    return either_suffices ? holds(tab.Left(*atom)) || holds(tab.Right(*atom))
                           : holds(tab.Left(*atom)) && holds(tab.Right(*atom));
  }
  return false;
}

bool Lies_below(EXPR value, EXPR bound) { return value.Is_nonnegative() && (bound - value - 1).Is_nonnegative(); }

DIVISION Divide(EXPR a, EXPR b);

// (g*x + r) / (g*y) is x / y if 0 <= r < g. Each term of `a` suggests a g.
std::optional<DIVISION> Divide_by_common_factor(EXPR a, EXPR b) {
  EXPR_TAB& tab = a.Tab();
  if (tab.Terms(b).size() != 1) return std::nullopt;
  const TERM divisor = tab.Terms(b)[0];
  for (const TERM& term : tab.Terms(a)) {
    if (term.coefficient == INT64_MIN) continue;
    TERM common{std::gcd(term.coefficient, divisor.coefficient), tab.Product({})};
    for (const ATOM_ID factor : tab.Factors(divisor)) {
      std::vector<ATOM_ID> more(tab.Factors(common).begin(), tab.Factors(common).end());
      more.push_back(factor);
      const TERM wider{common.coefficient, tab.Product(std::move(more))};
      if (Divide_term(tab, term, wider)) common = wider;
    }
    const EXPR factor = tab.Of(common);
    if (factor == 1 || factor == b) continue;
    const DIVISION parts = Split(a, factor);
    if (parts.remainder != 0 && !Lies_below(parts.remainder, factor)) continue;
    const DIVISION inner = Divide(parts.quotient, Split(b, factor).quotient);
    return DIVISION{inner.quotient, Plain_sum(inner.remainder * factor, parts.remainder)};
  }
  return std::nullopt;
}

DIVISION Opaque_division(EXPR a, EXPR b) {
  EXPR_TAB& tab = a.Tab();
  return {tab.Of(ATOM{ATOM_KIND::DIV, 0, a.Id(), b.Id()}), tab.Of(ATOM{ATOM_KIND::MOD, 0, a.Id(), b.Id()})};
}

// Divides what Split left over.
DIVISION Divide_rest(EXPR a, EXPR b) {
  if (a == 0 || Lies_below(a, b)) return {a.Lift(0), a};
  if (const auto reduced = Divide_by_common_factor(a, b)) return *reduced;
  EXPR_TAB& tab = a.Tab();
  DIVISION result = Opaque_division(a, b);
  const ATOM* inner = tab.Sole_atom(a);
  if (inner == nullptr || !inner->right || tab.Right(*inner).Range().min < 0) return result;
  if (inner->kind == ATOM_KIND::DIV) result.quotient = tab.Left(*inner) / (tab.Right(*inner) * b);
  if (inner->kind == ATOM_KIND::MOD && Split(tab.Right(*inner), b).remainder == 0)
    result.remainder = tab.Left(*inner) % b;
  return result;
}

// A symbolic divisor is a size. It is taken to be positive: an index is never computed into an empty tensor.
DIVISION Divide_uncached(EXPR a, EXPR b) {
  const auto dividend = a.Constant();
  const auto divisor = b.Constant();
  if (divisor == 0) return {a.Lift(0), a.Lift(0)};
  if (dividend && divisor) return {a.Lift(Floor_div(*dividend, *divisor)), a.Lift(Floor_mod(*dividend, *divisor))};
  if (divisor && *divisor < 0) return Opaque_division(a, b);
  const DIVISION parts = Split(a, b);
  // A size such as n - 2 has no sign that can be proved. An exact quotient needs none, and an index below it gives one.
  if (b.Range().min < 0) return parts.remainder == 0 || Lies_below(parts.remainder, b) ? parts : Opaque_division(a, b);
  if (a.Tab().Terms(b).size() > 1 && parts.remainder != 0 && !Lies_below(parts.remainder, b)) {
    return Opaque_division(a, b);
  }
  const DIVISION rest = Divide_rest(parts.remainder, b);
  return {Plain_sum(parts.quotient, rest.quotient), rest.remainder};
}

DIVISION Divide(EXPR a, EXPR b) {
  auto& cache = a.Tab().Division_cache();
  const uint64_t key = uint64_t{a.Id().Value()} << 32U | b.Id().Value();
  if (const auto found = cache.find(key); found != cache.end()) return {found->second.first, found->second.second};
  const DIVISION result = Divide_uncached(a, b);
  cache[key] = {result.quotient, result.remainder};
  return result;
}

// k*(x % n) + k*n*(x / n) is k*x. This is what lets a reshape of a reshape cost nothing.
EXPR Recombine(EXPR sum) {
  EXPR_TAB& tab = sum.Tab();
  if (tab.Terms(sum).size() < 2) return sum;
  for (const TERM& term : tab.Terms(sum)) {
    for (const ATOM_ID factor : tab.Factors(term)) {
      const ATOM& atom = tab.Atom(factor);
      // (x % 49) % 7 has become x % 7, so there it is the quotient that tells the dividend.
      const ATOM* dividend = atom.kind == ATOM_KIND::DIV ? tab.Sole_atom(tab.Left(atom)) : nullptr;
      const bool is_quotient =
          dividend != nullptr && dividend->kind == ATOM_KIND::MOD && tab.Terms(tab.Right(atom)).size() == 1;
      if ((atom.kind != ATOM_KIND::MOD && !is_quotient) || tab.Right(atom).Range().min < 0) continue;
      const EXPR divisor = tab.Right(atom);
      const auto [scale, rest_of_scale] = Split(tab.Of(term), is_quotient ? tab.Of(atom) * divisor : tab.Of(atom));
      if (rest_of_scale != 0) continue;
      const EXPR both = Plain_sum(
          tab.Of(term), scale * (is_quotient ? tab.Left(atom) % divisor : divisor * (tab.Left(atom) / divisor)));
      const EXPR rest = Plain_sum(sum, -both);
      if (tab.Terms(rest).size() + tab.Terms(both).size() == tab.Terms(sum).size()) {
        return rest + scale * tab.Left(atom);
      }
    }
  }
  return sum;
}

EXPR Extremum(ATOM_KIND kind, EXPR a, EXPR b) {
  const auto in_order = [&](EXPR low, EXPR high) { return kind == ATOM_KIND::MIN ? low : high; };
  if (a.Constant() && b.Constant()) return *a.Constant() < *b.Constant() ? in_order(a, b) : in_order(b, a);
  if (a.Range().max < b.Range().min) return in_order(a, b);
  if (b.Range().max < a.Range().min) return in_order(b, a);
  if ((b - a).Is_nonnegative()) return in_order(a, b);
  if ((a - b).Is_nonnegative()) return in_order(b, a);
  if (std::is_gt(a.Tab().Compare(a.Id(), b.Id()))) std::swap(a, b);
  return a.Tab().Of(ATOM{kind, 0, a.Id(), b.Id()});
}

}  // namespace

bool EXPR::Is_nonnegative() const {
  constexpr int DEPTH = 4;
  if (Is_nonnegative_by_parts(*this, DEPTH)) return true;
  if (Vars().empty()) return false;
  const EXPR least = Bound(*this, false);
  return least && Is_nonnegative_by_parts(least, DEPTH);
}

EXPR operator+(EXPR a, EXPR b) { return Recombine(Plain_sum(a, b)); }

EXPR operator*(EXPR a, EXPR b) {
  EXPR_TAB& tab = a.Tab();
  std::vector<TERM> terms;
  for (const TERM& x : tab.Terms(a)) {
    for (const TERM& y : tab.Terms(b)) {
      TERM term{0, tab.Factors(y).empty() ? x.product : y.product};
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &term.coefficient)) {
        Fail("a size or an index overflows 64 bits");
      }
      if (!tab.Factors(x).empty() && !tab.Factors(y).empty()) {
        std::vector<ATOM_ID> factors(tab.Factors(x).begin(), tab.Factors(x).end());
        factors.insert(factors.end(), tab.Factors(y).begin(), tab.Factors(y).end());
        term.product = tab.Product(std::move(factors));
      }
      terms.push_back(term);
    }
  }
  return tab.Sum(std::move(terms));
}

EXPR operator/(EXPR a, EXPR b) { return Divide(a, b).quotient; }
EXPR operator%(EXPR a, EXPR b) { return Divide(a, b).remainder; }
EXPR Min(EXPR a, EXPR b) { return Extremum(ATOM_KIND::MIN, a, b); }
EXPR Max(EXPR a, EXPR b) { return Extremum(ATOM_KIND::MAX, a, b); }

EXPR CONDITION::Value() const {
  EXPR holds = guard[0].Lift(1);
  for (const EXPR part : guard) {
    if (part.Is_nonnegative()) continue;
    if ((-part - 1).Is_nonnegative()) return part.Lift(0);
    // A comparison that is compared again is itself.
    const ATOM* inner = part.Tab().Sole_atom(part + 1);
    const EXPR test = inner != nullptr && inner->kind == ATOM_KIND::AT_LEAST
                          ? part + 1
                          : part.Tab().Of(ATOM{ATOM_KIND::AT_LEAST, 0, part.Id(), part.Lift(0).Id()});
    if (Split(holds, test).remainder != 0) holds = holds * test;
  }
  return holds;
}

CONDITION operator&&(CONDITION a, const CONDITION& b) {
  a.guard.insert(a.guard.end(), b.guard.begin(), b.guard.end());
  return a;
}

CONDITION operator!(const CONDITION& a) { return a.guard.size() == 1 ? a.guard[0] < 0 : a.Value() <= 0; }

EXPR Apply_atom(ATOM_KIND kind, EXPR left, EXPR right) {
  if (kind == ATOM_KIND::DIV || kind == ATOM_KIND::MOD) return kind == ATOM_KIND::DIV ? left / right : left % right;
  return kind == ATOM_KIND::AT_LEAST ? (left >= right).Value() : Extremum(kind, left, right);
}

EXPR Sum_of(EXPR_TAB& tab, const EXPRS& addends) {
  // A short sum goes step by step, which gives quotients and remainders the most chances to recombine.
  constexpr size_t MAX_SHORT = 16;
  if (addends.size() <= MAX_SHORT) return std::accumulate(addends.begin(), addends.end(), tab.Constant(0));
  std::vector<TERM> terms;
  for (const EXPR addend : addends) terms.insert(terms.end(), tab.Terms(addend).begin(), tab.Terms(addend).end());
  return Recombine(tab.Sum(std::move(terms)));
}

}  // namespace air
