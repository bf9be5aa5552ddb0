// Queries on an EXPR, substitution and spelling.
#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/ir/expr_tab.h"

namespace air {
namespace {

// Rebuilds the parts of `expr` for which `changes` holds, with `leaf` applied to their variables and dimensions.
template <typename CHANGES, typename LEAF>
EXPR Rebuild(EXPR expr, const CHANGES& changes, const LEAF& leaf) {
  if (!changes(expr)) return expr;
  EXPR_TAB& tab = expr.Tab();
  const auto rebuild_atom = [&](const ATOM& atom) {
    if (!atom.right) return leaf(atom);
    const EXPR left = Rebuild(tab.Left(atom), changes, leaf);
    return Apply_atom(atom.kind, left, Rebuild(tab.Right(atom), changes, leaf));
  };
  if (const ATOM* atom = tab.Sole_atom(expr)) return rebuild_atom(*atom);
  EXPRS products;
  for (const TERM& term : tab.Terms(expr)) {
    EXPR product = expr.Lift(term.coefficient);
    for (const ATOM_ID factor : tab.Factors(term)) product = product * rebuild_atom(tab.Atom(factor));
    products.push_back(product);
  }
  return Sum_of(tab, products);
}

std::string Spell_operand(EXPR expr, const EXPR_SPELLING& spelling) {
  const ATOM* atom = expr.Tab().Sole_atom(expr);
  const bool is_plain = (atom != nullptr && !atom->right) || expr.Constant();
  return is_plain ? Spell(expr, spelling) : "(" + Spell(expr, spelling) + ")";
}

std::string Spell_atom(EXPR_TAB& tab, const ATOM& atom, bool stands_alone, const EXPR_SPELLING& spelling) {
  if (atom.kind == ATOM_KIND::VAR) return spelling.var(NODE_ID(atom.leaf));
  if (atom.kind == ATOM_KIND::DIM) return spelling.dim(DIM_ID(atom.leaf));
  const EXPR left = tab.Left(atom);
  const EXPR right = tab.Right(atom);
  if (atom.kind == ATOM_KIND::AT_LEAST)
    return fmt::format("{}({} >= 0)", spelling.comparison_cast, Spell(left, spelling));
  std::string_view function = atom.kind == ATOM_KIND::MIN ? spelling.min : spelling.max;
  if (atom.kind == ATOM_KIND::DIV || atom.kind == ATOM_KIND::MOD) {
    function = atom.kind == ATOM_KIND::DIV ? spelling.floor_div : spelling.floor_mod;
    if (function.empty() || (left.Is_nonnegative() && right.Range().min > 0)) {
      const std::string text = fmt::format("{} {} {}", Spell_operand(left, spelling),
                                           atom.kind == ATOM_KIND::DIV ? '/' : '%', Spell_operand(right, spelling));
      return stands_alone ? text : "(" + text + ")";
    }
    // Without signs to mend, one test is enough. It is much quicker to compile than the function's four.
    if (right.Complexity() == 1 && left.Is_nonnegative() && right.Is_nonnegative()) {
      return fmt::format("({1} > 0 ? {0} {2} {1} : 0)", Spell_operand(left, spelling), Spell_operand(right, spelling),
                         atom.kind == ATOM_KIND::DIV ? '/' : '%');
    }
  }
  return fmt::format("{}({}, {})", function, Spell(left, spelling), Spell(right, spelling));
}

}  // namespace

EXPR EXPR::Lift(int64_t value) const { return _tab->Constant(value); }

std::optional<int64_t> EXPR::Constant() const {
  const auto terms = _tab->Terms(*this);
  if (terms.empty()) return 0;
  if (!_tab->Factors(terms[0]).empty()) return std::nullopt;
  return terms[0].coefficient;
}

DIM_ID EXPR::As_dim() const {
  const ATOM* atom = _tab->Sole_atom(*this);
  return atom != nullptr && atom->kind == ATOM_KIND::DIM ? DIM_ID(atom->leaf) : DIM_ID();
}

NODE_ID EXPR::As_var() const {
  const ATOM* atom = _tab->Sole_atom(*this);
  return atom != nullptr && atom->kind == ATOM_KIND::VAR ? NODE_ID(atom->leaf) : NODE_ID();
}

std::span<const NODE_ID> EXPR::Vars() const { return _tab->Data(_id).vars; }
std::span<const DIM_ID> EXPR::Dims() const { return _tab->Data(_id).dims; }
bool EXPR::Uses(NODE_ID var) const { return std::binary_search(Vars().begin(), Vars().end(), var); }
int64_t EXPR::Complexity() const { return _tab->Data(_id).size; }
RANGE EXPR::Range() const { return _tab->Data(_id).range; }

std::optional<EXPR> EXPR::Stride(NODE_ID var) const {
  EXPR stride = Lift(0);
  if (!Uses(var)) return stride;
  for (const TERM& term : _tab->Terms(*this)) {
    EXPR rest = Lift(term.coefficient);
    bool has_var = false;
    for (const ATOM_ID factor : _tab->Factors(term)) {
      const EXPR atom = _tab->Of(_tab->Atom(factor));
      if (!atom.Uses(var)) {
        rest = rest * atom;
      } else if (has_var || !atom.As_var()) {
        return std::nullopt;
      } else {
        has_var = true;
      }
    }
    if (has_var) stride = stride + rest;
  }
  return stride;
}

EXPR EXPR::Substitute(const std::function<EXPR(NODE_ID)>& replace) const {
  return Rebuild(
      *this, [](EXPR part) { return !part.Vars().empty(); },
      [&](const ATOM& atom) {
        const EXPR replacement = atom.kind == ATOM_KIND::VAR ? replace(NODE_ID(atom.leaf)) : EXPR();
        return replacement ? replacement : _tab->Of(atom);
      });
}

EXPR EXPR::Bind(std::span<const int64_t> sizes) const {
  return Rebuild(
      *this, [](EXPR part) { return !part.Dims().empty(); },
      [&](const ATOM& atom) {
        if (atom.kind == ATOM_KIND::VAR) return _tab->Of(atom);
        if (atom.leaf >= sizes.size()) Fail("dimension {} has no size", _tab->Dims()[atom.leaf].name);
        return Lift(sizes[atom.leaf]);
      });
}

EXPR Substitute_dims(EXPR expr, const std::function<EXPR(DIM_ID)>& replace) {
  return Rebuild(
      expr, [](EXPR part) { return !part.Dims().empty(); },
      [&](const ATOM& atom) {
        const EXPR replacement = atom.kind == ATOM_KIND::DIM ? replace(DIM_ID(atom.leaf)) : EXPR();
        return replacement ? replacement : expr.Tab().Of(atom);
      });
}

int64_t EXPR::Evaluate(std::span<const int64_t> sizes) const {
  const auto value = Bind(sizes).Constant();
  if (!value) Fail("{} depends on an index", Text());
  return *value;
}

std::string EXPR::Text() const {
  return Spell(*this, {.var = [](NODE_ID var) { return fmt::format("%{}", var.Value()); },
                       .dim =
                           [&](DIM_ID dim) {
                             const std::string& name = _tab->Dims()[dim.Value()].name;
                             return Is_identifier(name) ? name : Quote(name, '"');
                           }});
}

std::string Spell(EXPR expr, const EXPR_SPELLING& spelling) {
  EXPR_TAB& tab = expr.Tab();
  if (expr == 0) return "0";
  std::string text;
  for (const TERM& term : tab.Terms(expr)) {
    // No language has a literal for the magnitude of the least integer.
    if (term.coefficient == INT64_MIN) {
      text += fmt::format("{}({} - 1)", text.empty() ? "" : " + ", -INT64_MAX);
      for (const ATOM_ID atom : tab.Factors(term)) text += " * " + Spell_atom(tab, tab.Atom(atom), false, spelling);
      continue;
    }
    const bool is_negative = term.coefficient < 0;
    const bool is_negated_first = is_negative && text.empty();
    if (!text.empty()) text += is_negative ? " - " : " + ";
    if (is_negated_first) text += '-';
    const int64_t magnitude = std::abs(term.coefficient);
    const auto factors = tab.Factors(term);
    const bool stands_alone = magnitude == 1 && factors.size() == 1 && !is_negated_first;
    text += Join(factors, " * ", [&](ATOM_ID atom) { return Spell_atom(tab, tab.Atom(atom), stands_alone, spelling); });
    if (factors.empty() || magnitude != 1) text += (factors.empty() ? "" : " * ") + std::to_string(magnitude);
  }
  return text;
}

EXPRS Delinearize(EXPR flat, std::span<const EXPR> shape) {
  EXPRS index(shape.size(), flat.Lift(0));
  // The outermost axis that is longer than 1 takes what is left, and so needs no modulo.
  size_t first = 0;
  while (first < shape.size() && shape[first] == 1) ++first;
  for (size_t axis = shape.size(); axis-- > first;) {
    index[axis] = axis == first ? flat : flat % shape[axis];
    flat = flat / shape[axis];
  }
  return index;
}

std::string Shape_text(std::span<const EXPR> shape) {
  return "[" + Join(shape, ", ", [](EXPR size) { return size.Text(); }) + "]";
}

}  // namespace air
