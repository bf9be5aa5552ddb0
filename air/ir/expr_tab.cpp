#include "air/ir/expr_tab.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"

namespace air {
namespace {

constexpr int64_t UNBOUNDED = RANGE::UNBOUNDED;
// Bounds the time of every walk over an expression. Real models stay below a hundred.
constexpr int64_t MAX_EXPR_SIZE = 4096;

int64_t Saturating_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) == (b < 0) ? UNBOUNDED : -UNBOUNDED;
  return std::clamp(product, -UNBOUNDED, UNBOUNDED);
}

RANGE operator*(RANGE a, RANGE b) {
  const auto [min, max] = std::minmax({Saturating_product(a.min, b.min), Saturating_product(a.min, b.max),
                                       Saturating_product(a.max, b.min), Saturating_product(a.max, b.max)});
  return {min, max};
}

// `loose` is the unbounded end on this side, which no sum can leave.
int64_t Add_bounds(int64_t a, int64_t b, int64_t loose) {
  if (a == loose || b == loose) return loose;
  return a == -loose && b == -loose ? a : std::clamp(a + b, -UNBOUNDED, UNBOUNDED);
}

RANGE Quotient_range(RANGE a, RANGE b) {
  if (b.min < 0) return {-UNBOUNDED, UNBOUNDED};
  const int64_t least = std::max<int64_t>(b.min, 1);
  const auto divide = [](int64_t bound, int64_t by) {
    return std::abs(bound) == UNBOUNDED ? bound : Floor_div(bound, by);
  };
  RANGE range{a.min < 0 ? divide(a.min, least) : Floor_div(a.min, b.max),
              a.max < 0 ? Floor_div(a.max, b.max) : divide(a.max, least)};
  if (b.min == 0) range = {std::min<int64_t>(range.min, 0), std::max<int64_t>(range.max, 0)};
  return range;
}

}  // namespace

int64_t Floor_div(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return static_cast<int64_t>(-static_cast<uint64_t>(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t Floor_mod(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  const int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

int64_t Apply_atom(ATOM_KIND kind, int64_t left, int64_t right) {
  switch (kind) {
    case ATOM_KIND::DIV: return Floor_div(left, right);
    case ATOM_KIND::MOD: return Floor_mod(left, right);
    case ATOM_KIND::MIN: return std::min(left, right);
    case ATOM_KIND::MAX: return std::max(left, right);
    default: return left >= right ? 1 : 0;
  }
}

EXPR EXPR_TAB::Constant(int64_t value) {
  if (value < 0 || value >= std::ssize(_small_constants)) return Of(TERM{value, Product({})});
  EXPR_ID& known = _small_constants[static_cast<size_t>(value)];
  if (!known) known = Of(TERM{value, Product({})}).Id();
  return {*this, known};
}

EXPR EXPR_TAB::Add_dim(DIM_DATA dim) {
  if (dim.min < 0 || dim.min > dim.max || dim.max > DIM_DATA::LIMIT) {
    Fail("the range {}:{} of dimension {} is empty or outside 0:{}", dim.min, dim.max, dim.name, DIM_DATA::LIMIT);
  }
  if (dim.bound ? dim.min != 0 || EXPR(*this, dim.bound).Is_measured() : !_dims.empty() && _dims.back().bound)
    Fail("measured dimensions start at 0, come after the given ones and are bounded by those, unlike {}", dim.name);
  const EXPR usual(*this, dim.usual);
  const bool follows_listed =
      dim.usual && !dim.bound && (usual.Constant() || (usual.As_dim() && !_dims[usual.As_dim().Value()].usual));
  if (dim.usual ? !follows_listed : !dim.bound && !_dims.empty() && _dims.back().usual)
    Fail("a usual size is a number or a listed dimension, and those come first, unlike for {}", dim.name);
  _dims.push_back(std::move(dim));
  return Dim(DIM_ID(_dims.size() - 1));
}

EXPR EXPR_TAB::Dim(DIM_ID dim) { return Of(ATOM{ATOM_KIND::DIM, dim.Value(), {}, {}}); }

EXPR EXPR_TAB::Var(NODE_ID var, EXPR bound) { return Of(ATOM{ATOM_KIND::VAR, var.Value(), bound.Id(), {}}); }

EXPR EXPR_TAB::Of(const ATOM& atom) {
  const ATOM_ID id = _atoms.Intern({&atom, 1});
  if (!_lone_atoms[id]) _lone_atoms[id] = Of(TERM{1, Product({id})}).Id();
  return {*this, _lone_atoms[id]};
}

PRODUCT_ID EXPR_TAB::Product(std::vector<ATOM_ID> factors) {
  std::sort(factors.begin(), factors.end(), [&](ATOM_ID a, ATOM_ID b) { return std::is_lt(Compare(a, b)); });
  return _products.Intern(factors);
}

EXPR EXPR_TAB::Sum(std::vector<TERM> terms) {
  std::sort(terms.begin(), terms.end(),
            [&](const TERM& a, const TERM& b) { return std::is_lt(Compare(a.product, b.product)); });
  size_t kept = 0;
  for (const TERM& term : terms) {
    if (kept == 0 || terms[kept - 1].product != term.product) {
      terms[kept++] = term;
    } else if (__builtin_add_overflow(terms[kept - 1].coefficient, term.coefficient, &terms[kept - 1].coefficient)) {
      Fail("a size or an index overflows 64 bits");
    }
  }
  terms.resize(kept, TERM{0, {}});
  std::erase_if(terms, [](const TERM& term) { return term.coefficient == 0; });

  const EXPR_ID id = _sums.Intern(terms);
  if (id.Value() == _data.size()) _data.push_back(Summarise(terms));
  if (Data(id).size > MAX_EXPR_SIZE) Fail("a size or an index needs more than {} operations", MAX_EXPR_SIZE);
  return {*this, id};
}

const ATOM* EXPR_TAB::Sole_atom(const TERM& term) const {
  const auto factors = Factors(term);
  return factors.size() == 1 ? &Atom(factors[0]) : nullptr;
}

const ATOM* EXPR_TAB::Sole_atom(EXPR expr) const {
  const auto terms = Terms(expr);
  return terms.size() == 1 && terms[0].coefficient == 1 ? Sole_atom(terms[0]) : nullptr;
}

RANGE EXPR_TAB::Range(const ATOM& atom) const {
  if (atom.kind == ATOM_KIND::DIM) return {_dims[atom.leaf].min, _dims[atom.leaf].max};
  const RANGE left = atom.left ? Data(atom.left).range : RANGE{0, UNBOUNDED};
  const auto below = [](int64_t bound) { return bound == UNBOUNDED ? bound : std::max<int64_t>(bound - 1, 0); };
  if (atom.kind == ATOM_KIND::VAR)
    return left.min == SIGNED_BOUND && left.max == SIGNED_BOUND ? RANGE{-UNBOUNDED, UNBOUNDED}
                                                                : RANGE{0, below(left.max)};
  const RANGE right = Data(atom.right).range;
  switch (atom.kind) {
    case ATOM_KIND::DIV: return Quotient_range(left, right);
    case ATOM_KIND::MOD: return {std::min<int64_t>(right.min, 0), below(right.max)};
    case ATOM_KIND::AT_LEAST: return {0, 1};
    case ATOM_KIND::MIN: return {std::min(left.min, right.min), std::min(left.max, right.max)};
    default: return {std::max(left.min, right.min), std::max(left.max, right.max)};
  }
}

EXPR_DATA EXPR_TAB::Summarise(std::span<const TERM> terms) const {
  EXPR_DATA data{{0, 0}, {}, {}, 0};
  for (const TERM& term : terms) {
    RANGE range = RANGE{term.coefficient, term.coefficient} * RANGE{1, 1};
    for (const ATOM_ID factor : Factors(term)) {
      const ATOM& atom = Atom(factor);
      range = range * Range(atom);
      ++data.size;
      if (atom.kind == ATOM_KIND::VAR) data.vars.emplace_back(atom.leaf);
      if (atom.kind == ATOM_KIND::DIM) data.dims.emplace_back(atom.leaf);
      if (!atom.right) continue;
      for (const EXPR_DATA* side : {&Data(atom.left), &Data(atom.right)}) {
        data.vars.insert(data.vars.end(), side->vars.begin(), side->vars.end());
        data.dims.insert(data.dims.end(), side->dims.begin(), side->dims.end());
        data.size += side->size;
      }
    }
    data.range = {Add_bounds(data.range.min, range.min, -UNBOUNDED), Add_bounds(data.range.max, range.max, UNBOUNDED)};
  }
  Sort_unique(data.vars);
  Sort_unique(data.dims);
  return data;
}

std::strong_ordering EXPR_TAB::Compare(ATOM_ID a, ATOM_ID b) const {
  const ATOM& x = Atom(a);
  const ATOM& y = Atom(b);
  if (x.kind != y.kind) return x.kind <=> y.kind;
  if (x.leaf != y.leaf) return x.leaf <=> y.leaf;
  return x.left != y.left ? Compare(x.left, y.left) : Compare(x.right, y.right);
}

std::strong_ordering EXPR_TAB::Compare(PRODUCT_ID a, PRODUCT_ID b) const {
  const auto x = _products[a];
  const auto y = _products[b];
  for (size_t i = 0; i < std::min(x.size(), y.size()); ++i) {
    if (x[i] != y[i]) return Compare(x[i], y[i]);
  }
  return y.size() <=> x.size();  // The constant term comes last.
}

std::strong_ordering EXPR_TAB::Compare(EXPR_ID a, EXPR_ID b) const {
  if (a == b || !a || !b) return a <=> b;
  const auto x = _sums[a];
  const auto y = _sums[b];
  for (size_t i = 0; i < std::min(x.size(), y.size()); ++i) {
    if (x[i].product != y[i].product) return Compare(x[i].product, y[i].product);
    if (x[i].coefficient != y[i].coefficient) return x[i].coefficient <=> y[i].coefficient;
  }
  return x.size() <=> y.size();
}

}  // namespace air
