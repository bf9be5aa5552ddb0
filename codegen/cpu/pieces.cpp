#include "codegen/cpu/pieces.h"

#include <algorithm>

#include "air/ir/expr_tab.h"

namespace air::codegen::cpu {
namespace {

// A minimum or a maximum changes sides where the difference of those changes sign, as in a pad that repeats its edge.
void Add_extrema(EXPR expr, EXPRS& tests) {
  EXPR_TAB& tab = expr.Tab();
  for (const TERM& term : tab.Terms(expr)) {
    for (const ATOM_ID factor : tab.Factors(term)) {
      const ATOM& atom = tab.Atom(factor);
      if (atom.kind != ATOM_KIND::MIN && atom.kind != ATOM_KIND::MAX) continue;
      const std::array sides = {tab.Left(atom), tab.Right(atom)};
      tests.push_back(sides[0] - sides[1]);
      for (const EXPR side : sides) Add_extrema(side, tests);
    }
  }
}

EXPRS Tests_in(const BODY& body) {
  EXPRS tests;
  for (const NODE_PTR node : body.Func().Nodes()) {
    const bool is_load = node.Is(OPCODE::LOAD);
    for (const EXPR part : is_load ? node.As<LOAD>().guard : node.Is(OPCODE::WITHIN) ? node.Exprs() : EXPRS())
      tests.push_back(part);
    for (const EXPR index : is_load ? node.As<LOAD>().index : EXPRS()) Add_extrema(index, tests);
  }
  return tests;
}

}  // namespace

std::vector<PIECE> Pieces_of(const BODY& body, NODE_PTR axis) {
  constexpr size_t MAX_PIECES = 16;
  struct CUT {
    EXPR test, at;
    bool holds_after;
  };
  EXPRS ends = {axis.Var().Lift(0), axis.Type().Bound()};
  std::vector<CUT> cuts;
  for (const EXPR test : Tests_in(body)) {
    const int64_t step = test.Vars().size() == 1 ? test.Stride(axis.Id()).value_or(test).Constant().value_or(0) : 0;
    if (step == 0) continue;
    const EXPR start = test - axis.Var() * step;
    const EXPR at = step > 0 ? -(start / step) : start / -step + 1;
    if (std::ranges::count(ends, at) == 0) {
      const auto around = std::ranges::adjacent_find(
          ends, [&](EXPR from, EXPR to) { return (at - from).Is_nonnegative() && (to - at).Is_nonnegative(); });
      if (around == ends.end() || ends.size() > MAX_PIECES) continue;
      ends.insert(around + 1, at);
    }
    cuts.push_back({test, at, step > 0});
  }
  std::vector<PIECE> pieces;
  for (auto from = ends.begin(); from + 1 != ends.end(); ++from) {
    PIECE& piece = pieces.emplace_back(PIECE{SPAN::Between(from[0], from[1]), {}});
    for (const CUT& cut : cuts)
      piece.guards.emplace_back(cut.test, (from >= std::ranges::find(ends, cut.at)) == cut.holds_after);
  }
  return pieces;
}

}  // namespace air::codegen::cpu
