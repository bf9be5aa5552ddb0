// An expression is kept as a polynomial, so each access of a kernel spells out every division and every product of
// sizes that it needs. A C compiler takes long to find that hundreds of those are the same, and cannot move a division
// that might trap. This pass gives such a part an `index` node if it is repeated or loop-invariant. Sums and multiples
// of plain indices stay where they are, since the C compiler folds those into its addressing.
#include <algorithm>
#include <map>

#include "air/ir/expr_tab.h"
#include "codegen/legalise/kernel_copy.h"
#include "codegen/legalise/optimise.h"
#include "codegen/loop/access.h"

namespace air::codegen {
namespace {

class HOISTER {
 public:
  HOISTER(const FUNC_SCOPE& kernel, bool merges_guards) : _kernel(kernel), _tab(kernel.Glob().Exprs()) {
    for (const NODE_PTR node : kernel.Nodes()) {
      EXPRS exprs = node.All_exprs();
      if (node.Is(OPCODE::READ) && merges_guards)
        exprs = Joined({node.Expr()}, _guards[node.Id()] = Merged(node.Exprs(1)));
      const bool opens = node.Is(OPCODE::FOR) || node.Is(OPCODE::IF);
      if (opens) _open.push_back(node);
      // A loop evaluates its start once, and its end and its step on each iteration.
      for (size_t i = 0; i < exprs.size(); ++i) Count(exprs[i], _open.size() - (opens && i == 0 ? 1 : 0), node);
      _depth[node.Id()] = _open.size();
      if (node.Is(OPCODE::END)) _open.pop_back();
    }
  }

  bool Rebuild(KERNEL_COPY& copy) {
    for (const NODE_PTR node : _kernel.Nodes()) {
      for (const EXPR part : _ahead_of[node.Id()]) {
        if (_uses[part.Id()] > 1) _images[part.Id()] = Named(copy, Image(copy, part));
      }
      const auto image = [&](EXPR expr) { return Image(copy, expr); };
      if (EXPRS& guard = _guards[node.Id()]; !guard.empty()) {
        std::ranges::transform(guard, guard.begin(), image);
        copy.Copy_read(node, image(node.Expr()), guard);
      } else {
        copy.Copy_node(node, copy.Operands_of(node), image);
      }
    }
    return true;
  }

 private:
  // How many blocks lie around the innermost of its variables.
  size_t Depth(EXPR expr) const { return expr.Vars().empty() ? 0 : _depth[expr.Vars().back()]; }

  // The parts of a guard that the innermost block does not change become one flag. A C compiler copies blocks to spare
  // branches on tests that it has seen before, which for many guards of a few tests takes very long.
  EXPRS Merged(EXPRS guard) const {
    const auto varies = [&](EXPR part) { return Depth(part) == _open.size(); };
    const auto invariant = std::stable_partition(guard.begin(), guard.end(), varies);
    if (guard.end() - invariant < 2) return guard;
    const EXPR flag = CONDITION{{invariant, guard.end()}}.Value();
    guard.erase(invariant, guard.end());
    return Joined(guard, {flag - 1});
  }

  // The addends of a sum, the factors of a product, or the sides of an atom. Addends of one depth come as one, and so
  // do factors without variables.
  EXPRS Parts(EXPR expr) const {
    if (const ATOM* atom = _tab.Sole_atom(expr))
      return atom->right ? EXPRS{_tab.Left(*atom), _tab.Right(*atom)} : EXPRS();
    if (expr.Constant()) return {};
    const auto terms = _tab.Terms(expr);
    EXPRS parts;
    if (terms.size() > 1) {
      std::map<size_t, std::vector<TERM>> by_depth;
      for (const TERM& term : terms) {
        parts.push_back(_tab.Of(term));
        by_depth[parts.back().Constant() ? SIZE_MAX : Depth(parts.back())].push_back(term);
      }
      if (by_depth.size() > 1) parts.clear();
      for (const auto& [depth, group] : by_depth) {
        if (by_depth.size() > 1) parts.push_back(_tab.Sum(group));
      }
      return parts;
    }
    const TERM term = terms[0];
    const bool is_product_of_sizes = term.coefficient == 1 && expr.Vars().empty();
    parts = {expr.Lift(term.coefficient), expr.Lift(1)};
    for (const ATOM_ID factor : _tab.Factors(term)) {
      const EXPR atom = _tab.Of(_tab.Atom(factor));
      if (atom.Vars().empty() && !is_product_of_sizes) {
        parts[1] = parts[1] * atom;
      } else {
        parts.push_back(atom);
      }
    }
    return parts;
  }

  bool Is_costly(EXPR expr) const {
    constexpr size_t MIN_FACTORS_IN_SUM = 4;
    if (const ATOM* atom = _tab.Sole_atom(expr)) return static_cast<bool>(atom->right);
    const auto terms = _tab.Terms(expr);
    if (expr.Constant()) return false;
    if (terms.size() == 1) {
      const auto is_test = [&](ATOM_ID factor) { return _tab.Atom(factor).kind == ATOM_KIND::AT_LEAST; };
      return terms[0].coefficient == 1 && (expr.Vars().empty() || std::ranges::all_of(_tab.Factors(terms[0]), is_test));
    }
    size_t factors = 0;
    for (const TERM& term : terms) {
      if (_tab.Factors(term).empty() || Depth(_tab.Of(term)) != Depth(expr)) return false;
      factors += _tab.Factors(term).size();
    }
    return !expr.Dims().empty() && factors >= MIN_FACTORS_IN_SUM;
  }

  // Counts a use just ahead of `user`, inside the first `depth` open blocks. One in a loop counts as two.
  void Count(EXPR expr, size_t depth, NODE_PTR user) {
    const bool is_costly = Is_costly(expr);
    if (is_costly && _uses[expr.Id()]++ > 0) return;
    for (; is_costly && depth > Depth(expr); --depth) {
      user = _open[depth - 1];
      if (user.Is(OPCODE::FOR)) ++_uses[expr.Id()];
    }
    for (const EXPR part : Parts(expr)) Count(part, depth, user);
    if (is_costly) _ahead_of[user.Id()].push_back(expr);
  }

  EXPR Image(KERNEL_COPY& copy, EXPR old) {
    if (_images[old.Id()]) return _images[old.Id()];
    EXPRS parts = Parts(old);
    if (parts.empty()) return copy.Image(old);
    for (EXPR& part : parts) part = Image(copy, part);
    if (const ATOM* atom = _tab.Sole_atom(old)) return Apply_atom(atom->kind, parts[0], parts[1]);
    return _tab.Terms(old).size() > 1 ? Sum_of(_tab, parts) : _kernel.Glob().Product(parts);
  }

  // An index starts at 0, so it holds the distance from the least value. That keeps the range, and with it the cheap
  // divisions and the narrow types.
  static EXPR Named(KERNEL_COPY& copy, EXPR value) {
    if (value.Complexity() <= 1) return value;
    constexpr int64_t MAX_SHIFT = 1 << 12;  // Products of several shifts must not overflow.
    const RANGE range = value.Range();
    int64_t least = value.Is_nonnegative() ? std::clamp<int64_t>(range.min, 0, MAX_SHIFT) : range.min;
    EXPR bound = range.max <= DIM_DATA::LIMIT ? value.Lift(range.max - least + 1) : EXPR();
    if (least < -MAX_SHIFT) std::tie(least, bound) = std::pair(0, value.Lift(SIGNED_BOUND));
    return copy.Make(OPCODE::INDEX, copy.Glob().Index_type(bound), {}, copy.Fields().Expr(value - least)).Var() + least;
  }

  const FUNC_SCOPE& _kernel;
  EXPR_TAB& _tab;
  NODES _open;
  ID_MAP<NODE_ID, size_t> _depth;
  ID_MAP<NODE_ID, EXPRS> _ahead_of;  // The costly parts that are first needed by or inside a node, inner ones first.
  ID_MAP<NODE_ID, EXPRS> _guards;    // Of each read, after merging.
  std::map<EXPR_ID, int> _uses;
  std::map<EXPR_ID, EXPR> _images;
};

}  // namespace

FUNC_SCOPE Hoist_indices(const FUNC_SCOPE& entry, const TARGET& target) {
  // A GPU has registers of its own for predicates, and reads under them without a branch.
  return Edit_kernels(entry, [&](const FUNC_SCOPE& kernel, KERNEL_COPY& copy) {
    return HOISTER(kernel, !target.is_cuda).Rebuild(copy);
  });
}

}  // namespace air::codegen
