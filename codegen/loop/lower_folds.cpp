// The part of LOWERING that turns reductions into loops.
#include "air/ir/field_views.h"
#include "codegen/loop/access.h"
#include "codegen/loop/lowering.h"

namespace air::codegen {
namespace {

// This many accumulators take turns, so that an addition need not wait for the one before.
constexpr int WAYS = 4;

}  // namespace

void LOWERING::Nest(const SUMMATION& summation, const NODES& axes, EXPR terms,
                    const std::function<void(LOWERING&)>& block, bool is_unrolled) {
  if (axes.empty()) return block(*this);
  const EXPR extent = axes[0].Type().Bound();
  const NODES inner(axes.begin() + 1, axes.end());
  const auto step = [&](EXPR index) { At({axes[0]}, index).Nest(summation, inner, terms, block, is_unrolled); };
  if (!is_unrolled) return summation.Serial(extent, (Volume(*_body, inner) * terms).Range().max, step);
  for (int64_t index = 0; index < extent.Range().max; ++index) step(extent.Lift(index));
}

SCALAR LOWERING::Term(NODE_PTR fold) {
  const SCALAR first = Value(fold.Operand(0));
  return fold.Is(OPCODE::DOT) ? first * Value(fold.Operand(1)) : first;
}

SCALAR LOWERING::Fold(NODE_PTR node) {
  const FOLD fold = node.As<FOLD>();
  for (const NODE_PTR value : fold.values) Hoist(value);
  NODES axes = Axes_in(*_body, fold.axes);
  if (_loop->Lanes() > 1) axes = Outermost_first(node, axes);
  if (_loop->Lanes() > 1 && node.Dtype() == Word_of(node.Dtype()) && !axes.empty()) {
    constexpr int64_t MIN_LANES = 4;
    constexpr int64_t MIN_TURNS = 16;
    const auto suits = [&](const NODES& tail) { return (Varies(node) ? Is_flat : Is_contiguous)(*_body, node, tail); };
    const auto [outer, inner] = Split_tail(axes, suits);
    const int64_t length = suits(inner) ? Volume(*_body, inner).Range().max : 0;
    if (!Varies(node) && length >= MIN_LANES) return Fold_across_lanes(node, outer, inner);
    if (Varies(node) && length >= MIN_TURNS && Is_contiguous(*_body, node, Axes_in(*_body, _body->Axes(), _varying)))
      return Fold_in_turns(node, outer, inner);
  }
  const SCALAR identity = Literal(*_loop, node.Dtype(), Fold_identity(node.Opcode(), node.Dtype()));
  const VARIABLE total(Varies(node) ? Splat(identity, _loop->Lanes()) : identity);
  // Around a small window of vectors, loops would cost as much as the arithmetic.
  constexpr int64_t MAX_UNROLLED = 9;
  const bool is_window = Varies(node) && axes.size() > 1 && Folds_in(node).size() == 1 &&
                         Volume(*_body, axes).Constant().value_or(MAX_UNROLLED + 1) <= MAX_UNROLLED;
  const auto add = [&](LOWERING& inner) {
    const SCALAR term = inner.Term(node);
    total.Set(Apply(Fold_combiner(node.Opcode()), {total.Get(), term}));
  };
  Nest(SUMMATION(*_loop, node.Opcode(), {total}), axes, _loop->Glob().Int(1), add, is_window);
  return total.Get();
}

SCALAR LOWERING::Fold_across_lanes(NODE_PTR node, const NODES& outer, const NODES& inner) {
  const int lanes = _loop->Lanes();
  const EXPR length = Volume(*_body, inner);
  // Vectors that are left over need a loop of their own, which pays only in a long row.
  constexpr int64_t LONG_ROW = 256;
  int ways = WAYS;
  while (ways > 1 && length % (int64_t{ways} * lanes) != 0 && length.Range().max < LONG_ROW) ways /= 2;
  const ACCUMULATOR total(*_loop, node.Opcode(), ways, node.Dtype());
  const NUMBER identity = Fold_identity(node.Opcode(), node.Dtype());
  const EXPR steps = length / (int64_t{ways} * lanes);
  const EXPR terms = length % (int64_t{ways} * lanes) == 0 ? steps : steps + ways;
  Nest(SUMMATION(*_loop, node.Opcode(), total.Variables()), outer, terms, [&](LOWERING& row) {
    const auto add = [&](EXPR index, int way) {
      total.Add(_loop->Masked(index, row.At(inner, index).Term(node), identity), way);
    };
    SUMMATION(*_loop, node.Opcode(), total.Vectors()).Serial(steps, 1, [&](EXPR step) {
      for (int way = 0; way < ways; ++way) add((step * ways + way) * lanes + _loop->Lane(), way);
    });
    _loop->Vectorised(steps * ways * lanes, length, length, [&](EXPR index) { add(index, 0); });
  });
  return total.Total();
}

// Each lane has a reduction of its own.
SCALAR LOWERING::Fold_in_turns(NODE_PTR node, const NODES& outer, const NODES& inner) {
  const EXPR length = Volume(*_body, inner);
  const OPCODE combiner = Fold_combiner(node.Opcode());
  const ACCUMULATOR ways(*_loop, node.Opcode(), WAYS, node.Dtype());
  const SUMMATION summation(*_loop, node.Opcode(), ways.Vectors());
  Nest(summation, outer, length / WAYS + WAYS, [&](LOWERING& row) {
    const auto add = [&](EXPR index, int way) {
      ways.Add(Splat(row.At(inner, index).Term(node), _loop->Lanes()), way);
    };
    summation.Serial(length / WAYS, 1, [&](EXPR step) {
      for (int way = 0; way < WAYS; ++way) add(step * WAYS + way, way);
    });
    _loop->Range(length / WAYS * WAYS, length, length, [&](EXPR index) { add(index, 0); });
  });
  SCALAR total;
  for (const VARIABLE& way : ways.Vectors()) total = total ? Apply(combiner, {total, way.Get()}) : way.Get();
  return total;
}

std::pair<EXPR, EXPR> LOWERING::Key_range(NODE_PTR attend) {
  const EXPR extent = attend.Operand(2).Type().Bound();
  const EXPRS range = attend.As<ATTEND>().range;
  if (range.empty()) return {extent.Lift(0), extent};
  const EXPR to = Max(Min(Index(range[1]), extent), 0);
  const EXPR from = Min(Max(Index(range[0]), 0), to);
  return {_loop->Let(from, extent + 1), _loop->Let(to, extent + 1)};
}

// The definition, in three passes over the keys. It needs no memory, at the price of computing each score thrice.
SCALAR LOWERING::Attend(NODE_PTR node) {
  const FOLD fold = node.As<FOLD>();
  for (const NODE_PTR value : fold.values) Hoist(value);
  const std::pair<EXPR, EXPR> range = Key_range(node);
  const auto pass = [&](OPCODE kind, const std::function<SCALAR(LOWERING&, SCALAR)>& term) {
    const SCALAR identity = Literal(*_loop, node.Dtype(), Fold_identity(kind, node.Dtype()));
    const VARIABLE total(Varies(node) ? Splat(identity, _loop->Lanes()) : identity);
    SUMMATION(*_loop, kind, {total}).Range(range.first, range.second, fold.axes[0].Type().Bound(), 1, [&](EXPR index) {
      LOWERING key = At(fold.axes, index);
      const SCALAR value = term(key, key.Value(fold.values[0]));
      total.Set(Apply(Fold_combiner(kind), {total.Get(), value}));
    });
    return total.Get();
  };
  const SCALAR peak = pass(OPCODE::GREATEST, [](LOWERING&, SCALAR score) { return score; });
  const SCALAR mass = pass(OPCODE::SUM, [&](LOWERING&, SCALAR score) { return Exp(score - peak); });
  return pass(OPCODE::SUM, [&](LOWERING& key, SCALAR score) {
    SCALAR weight = Exp(score - peak) / mass;
    if (node.As<ATTEND>().zeroes_nan) weight = Select(Is_nan(weight), weight.Like(0), weight);
    return weight * key.Value(fold.values[1]);
  });
}

}  // namespace air::codegen
