#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "air/base/id.h"

namespace air {

struct NODE_DATA;
struct EXPR_DATA;
struct DIM_DATA;
class EXPR_TAB;
using NODE_ID = ID<NODE_DATA>;
using EXPR_ID = ID<EXPR_DATA>;
using DIM_ID = ID<DIM_DATA>;

// A named size that is known only at run time.
struct DIM_DATA {
  static constexpr int64_t LIMIT = INT32_MAX;

  std::string name;
  int64_t min = 0;
  int64_t max = LIMIT;
  // Set for a measured dimension, which a run finds and the caller does not give: its greatest value, in given
  // dimensions. Those come first.
  EXPR_ID bound = {};
  // Set for a given dimension that the generated interface does not list: its size unless the caller gives the inputs'
  // shapes. That is a number or a listed dimension, and those come first.
  EXPR_ID usual = {};
};

// Inclusive bounds.
struct RANGE {
  static constexpr int64_t UNBOUNDED = int64_t{1} << 62;

  int64_t min;
  int64_t max;
};

// An integer expression over named dimensions and index variables: a size, an index or an offset. It is interned in
// a normal form, so `==` is a comparison of IDs. `/` and `%` round down. They give 0 for a zero divisor, but
// simplify as if a symbolic divisor were positive.
class EXPR {
 public:
  EXPR() = default;
  EXPR(EXPR_TAB& tab, EXPR_ID id) : _tab(&tab), _id(id) {}

  EXPR_ID Id() const { return _id; }
  EXPR_TAB& Tab() const { return *_tab; }
  explicit operator bool() const { return _tab != nullptr; }
  bool operator==(const EXPR& other) const { return _id == other._id; }
  bool operator==(int64_t value) const { return Constant() == value; }

  // A constant in the same table.
  EXPR Lift(int64_t value) const;
  std::optional<int64_t> Constant() const;
  // Set if the expression is exactly one dimension, or exactly one variable.
  DIM_ID As_dim() const;
  NODE_ID As_var() const;

  // The nodes whose values it reads, in ID order.
  std::span<const NODE_ID> Vars() const;
  std::span<const DIM_ID> Dims() const;
  bool Uses(NODE_ID var) const;
  // How much it grows when `var` grows by one, if that is the same for all values of `var`.
  std::optional<EXPR> Stride(NODE_ID var) const;

  // How many variables, dimensions, divisions, extrema and comparisons it takes to write out.
  int64_t Complexity() const;
  RANGE Range() const;
  // True only if provable.
  bool Is_nonnegative() const;

  // Whether it names a measured dimension.
  bool Is_measured() const;
  // An expression without those that is never less.
  EXPR Upper_bound() const;

  // Replaces each variable for which `replace` returns an expression.
  EXPR Substitute(const std::function<EXPR(NODE_ID)>& replace) const;
  // Replaces every dimension by its entry in `sizes`.
  EXPR Bind(std::span<const int64_t> sizes) const;
  // The value of an expression without variables.
  int64_t Evaluate(std::span<const int64_t> sizes) const;

  std::string Text() const;

 private:
  EXPR_TAB* _tab = nullptr;
  EXPR_ID _id;
};

EXPR operator+(EXPR a, EXPR b);
EXPR operator*(EXPR a, EXPR b);
EXPR operator/(EXPR a, EXPR b);
EXPR operator%(EXPR a, EXPR b);
EXPR Min(EXPR a, EXPR b);
EXPR Max(EXPR a, EXPR b);

inline EXPR operator+(EXPR a, int64_t b) { return a + a.Lift(b); }
inline EXPR operator*(EXPR a, int64_t b) { return a * a.Lift(b); }
inline EXPR operator/(EXPR a, int64_t b) { return a / a.Lift(b); }
inline EXPR operator%(EXPR a, int64_t b) { return a % a.Lift(b); }
inline EXPR operator-(EXPR a) { return a * -1; }
inline EXPR operator-(EXPR a, EXPR b) { return a + -b; }
inline EXPR operator-(EXPR a, int64_t b) { return a - a.Lift(b); }
inline EXPR Min(EXPR a, int64_t b) { return Min(a, a.Lift(b)); }
inline EXPR Max(EXPR a, int64_t b) { return Max(a, a.Lift(b)); }
inline EXPR Ceil_div(EXPR a, int64_t b) { return (a + (b - 1)) / b; }
inline EXPR Round_up(EXPR a, int64_t b) { return Ceil_div(a, b) * b; }

using EXPRS = std::vector<EXPR>;

// What comparing expressions gives. It holds where every part of its guard is at least 0, and converts to that guard.
struct CONDITION {
  operator const EXPRS&() const { return guard; }  // NOLINT(google-explicit-constructor)
  // 1 where it holds, and otherwise 0.
  EXPR Value() const;
  // A friend, so that the name `Select` still stands for the one function on scalars.
  friend EXPR Select(const CONDITION& condition, EXPR if_true, EXPR if_false) {
    return if_false + condition.Value() * (if_true - if_false);
  }

  EXPRS guard;  // Never empty.
};

inline CONDITION operator>=(EXPR a, EXPR b) { return {{a - b}}; }
inline CONDITION operator>(EXPR a, EXPR b) { return {{a - b - 1}}; }
inline CONDITION operator<=(EXPR a, EXPR b) { return b >= a; }
inline CONDITION operator<(EXPR a, EXPR b) { return b > a; }
inline CONDITION operator>=(EXPR a, int64_t b) { return a >= a.Lift(b); }
inline CONDITION operator>(EXPR a, int64_t b) { return a > a.Lift(b); }
inline CONDITION operator<=(EXPR a, int64_t b) { return a <= a.Lift(b); }
inline CONDITION operator<(EXPR a, int64_t b) { return a < a.Lift(b); }
inline CONDITION operator<=(int64_t a, EXPR b) { return b >= a; }
inline CONDITION operator<(int64_t a, EXPR b) { return b > a; }
CONDITION operator&&(CONDITION a, const CONDITION& b);
CONDITION operator!(const CONDITION& a);
inline CONDITION operator||(const CONDITION& a, const CONDITION& b) { return !(!a && !b); }
// Whether the values are equal; `==` tells whether the expressions are.
inline CONDITION Equal(EXPR a, EXPR b) { return a <= b && a >= b; }

// The position of each axis at row-major position `flat`.
EXPRS Delinearize(EXPR flat, std::span<const EXPR> shape);
// "[batch, 3]"
std::string Shape_text(std::span<const EXPR> shape);

}  // namespace air
