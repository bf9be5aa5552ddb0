#pragma once

#include <array>
#include <deque>
#include <unordered_map>

#include "air/base/intern.h"
#include "air/ir/expr.h"

namespace air {

// The normal form of an EXPR is a polynomial: a sum of TERMs, each a coefficient times a product of ATOMs. Terms and
// factors are sorted by structure rather than by ID, so the form does not depend on what was interned first.

// An AT_LEAST is 1 if its left side is at least its right side, which is 0.
enum class ATOM_KIND : uint32_t { VAR, DIM, DIV, MOD, MIN, MAX, AT_LEAST };

// The bound that marks a variable which may have either sign.
constexpr int64_t SIGNED_BOUND = -1;

struct ATOM {
  ATOM_KIND kind;
  uint32_t leaf = 0;  // The NODE_ID of a VAR, the DIM_ID of a DIM.
  EXPR_ID left;       // A VAR lies in [0, left), or is merely not negative if this is unset.
  EXPR_ID right;
};
using ATOM_ID = ID<ATOM>;
using PRODUCT_ID = ID<struct PRODUCT_DATA>;

struct TERM {
  int64_t coefficient;
  PRODUCT_ID product;
  uint32_t padding = 0;
};

struct EXPR_DATA {
  RANGE range;
  std::vector<NODE_ID> vars;
  std::vector<DIM_ID> dims;
  int64_t size;  // Atoms in the expression, were it written out as a tree.
};

class EXPR_TAB {
 public:
  EXPR Constant(int64_t value);
  EXPR Add_dim(DIM_DATA dim);
  EXPR Dim(DIM_ID dim);
  const std::vector<DIM_DATA>& Dims() const { return _dims; }
  DIM_DATA& Dim_data(DIM_ID dim) { return _dims[dim.Value()]; }
  // The value of node `var`, in [0, bound). The bound may be unset.
  EXPR Var(NODE_ID var, EXPR bound);

  // Sorts and merges the terms.
  EXPR Sum(std::vector<TERM> terms);
  EXPR Of(const TERM& term) { return Sum({term}); }
  EXPR Of(const ATOM& atom);
  PRODUCT_ID Product(std::vector<ATOM_ID> factors);

  std::span<const TERM> Terms(EXPR expr) const { return _sums[expr.Id()]; }
  std::span<const ATOM_ID> Factors(const TERM& term) const { return _products[term.product]; }
  const ATOM& Atom(ATOM_ID atom) const { return _atoms[atom][0]; }
  // The atom, if the term has exactly one.
  const ATOM* Sole_atom(const TERM& term) const;
  const ATOM* Sole_atom(EXPR expr) const;
  EXPR Left(const ATOM& atom) { return {*this, atom.left}; }
  EXPR Right(const ATOM& atom) { return {*this, atom.right}; }
  const EXPR_DATA& Data(EXPR_ID expr) const { return _data[expr.Value()]; }
  RANGE Range(const ATOM& atom) const;
  std::strong_ordering Compare(EXPR_ID a, EXPR_ID b) const;

  // Division tries many proofs, and the same few divisions come up in every layer.
  std::unordered_map<uint64_t, std::pair<EXPR, EXPR>>& Division_cache() { return _divisions; }

 private:
  std::strong_ordering Compare(ATOM_ID a, ATOM_ID b) const;
  std::strong_ordering Compare(PRODUCT_ID a, PRODUCT_ID b) const;
  EXPR_DATA Summarise(std::span<const TERM> terms) const;

  std::vector<DIM_DATA> _dims;
  INTERN_TAB<ATOM_ID, ATOM> _atoms;
  INTERN_TAB<PRODUCT_ID, ATOM_ID> _products;
  INTERN_TAB<EXPR_ID, TERM> _sums;
  std::deque<EXPR_DATA> _data;
  std::unordered_map<uint64_t, std::pair<EXPR, EXPR>> _divisions;
  // Most expressions are one of these, and are asked for again and again.
  std::array<EXPR_ID, 256> _small_constants;
  ID_MAP<ATOM_ID, EXPR_ID> _lone_atoms;
};

// An atom that has two sides, on other sides; and its value.
EXPR Apply_atom(ATOM_KIND kind, EXPR left, EXPR right);
int64_t Apply_atom(ATOM_KIND kind, int64_t left, int64_t right);
// Adding many expressions one at a time would take quadratic time.
EXPR Sum_of(EXPR_TAB& tab, const EXPRS& addends);

// Replaces each dimension for which `replace` returns an expression, but not in the bounds of variables.
EXPR Substitute_dims(EXPR expr, const std::function<EXPR(DIM_ID)>& replace);

// What EXPR's `/` and `%` compute.
int64_t Floor_div(int64_t a, int64_t b);
int64_t Floor_mod(int64_t a, int64_t b);

// Inclusive bounds.
struct INTERVAL {
  EXPR low, high;
};
// The values that it takes as its variables run through theirs. Nothing if one of those has no bound.
std::optional<INTERVAL> Interval_over_vars(EXPR expr);

// How one language writes the leaves and the functions of an expression.
struct EXPR_SPELLING {
  std::function<std::string(NODE_ID)> var;
  std::function<std::string(DIM_ID)> dim;
  std::string_view min = "min";
  std::string_view max = "max";
  // Set where `/` and `%` truncate and trap. These functions are then called unless the operators are provably safe.
  std::string_view floor_div = {};
  std::string_view floor_mod = {};
  std::string_view comparison_cast = {};
};
std::string Spell(EXPR expr, const EXPR_SPELLING& spelling);

}  // namespace air
