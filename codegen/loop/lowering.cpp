#include "codegen/loop/lowering.h"

#include <algorithm>

#include "air/ir/field_views.h"
#include "codegen/loop/access.h"
#include "codegen/loop/block_reader.h"

namespace air::codegen {
namespace {

bool Has_vector_opcode(OPCODE opcode, DTYPE dtype) {
  using enum OPCODE;
  if (opcode == MIN || opcode == MAX || opcode == ADD || opcode == SUB || opcode == MUL || opcode == AND ||
      opcode == OR)
    return true;
  constexpr std::array FLOAT_OPCODES = {DIV, NEG, ABS, SQRT, EXP, TANH, ERF, GELU, ROUND};
  return dtype == DTYPE::F32 && std::ranges::find(FLOAT_OPCODES, opcode) != FLOAT_OPCODES.end();
}

// Whether a float is NaN, or else within the range of an integer type. Processors disagree on converting any other.
bool Is_clamped_for(NODE_PTR value, DTYPE dtype) {
  if (!value.Is(OPCODE::MIN) || !value.Operand(0).Is(OPCODE::MAX)) return false;
  const auto fits = [&](NODE_PTR end) {
    return end.Is(OPCODE::REAL) && end.Real() >= static_cast<double>(Lowest(dtype).integer) &&
           end.Real() <= static_cast<double>(Highest(dtype).integer);
  };
  return fits(value.Operand(1)) && fits(value.Operand(0).Operand(1));
}

}  // namespace

int Lanes_for(const BODY& body, const TARGET& target) {
  const DTYPE dtype = body.Value().Dtype();
  const auto stays_narrow = [&](NODE_PTR node) {
    if (!node.Type().Is(TYPE_KIND::SCALAR) || node.Is(OPCODE::WITHIN)) return true;
    return node.Dtype() == dtype && (!node.Meta().Is_arithmetic() || Has_vector_opcode(node.Opcode(), dtype));
  };
  const bool is_narrow = target.lanes > 1 && Has_lanes(dtype) &&
                         std::ranges::all_of(Subtree(body.Value()), stays_narrow) &&
                         Is_contiguous(body, body.Value(), body.Innermost_axis());
  return target.lanes * static_cast<int>(is_narrow ? Size_of(DTYPE::F32) / Size_of(dtype) : 1);
}

LOWERING::LOWERING(LOOP_BUILDER& loop, const BODY& body) : _loop(&loop), _body(&body) {}

LOWERING LOWERING::At(const NODES& axes, EXPR flat) const {
  LOWERING inner = *this;
  const EXPRS index = Delinearize(flat, Extents(axes));
  for (size_t i = 0; i < axes.size(); ++i) {
    inner._bindings[axes[i].Id()] = index[i];
    inner._bound |= _body->Free(axes[i]);
    if (index[i].Uses(LOOP_BUILDER::LANE)) inner._varying |= _body->Free(axes[i]);
  }
  return inner;
}

LOWERING& LOWERING::With(NODE_PTR node, SCALAR value) {
  _values[node.Id()] = value;
  return *this;
}

LOWERING& LOWERING::Hoist(NODE_PTR root) {
  ID_MAP<NODE_ID, bool> is_seen;
  for (NODES pending = {root}; !pending.empty();) {
    const NODE_PTR node = pending.back();
    pending.pop_back();
    if (std::exchange(is_seen[node.Id()], true) || node.Is(OPCODE::AXIS) || node.Is(OPCODE::CAPTURE) ||
        _values[node.Id()])
      continue;
    if (Can_compute(node) && !node.Is(OPCODE::PLACE) && (!Varies(node) || Prefers_vector(node))) {
      Value(node);
    } else {
      for (const NODE_PTR input : node.Inputs()) pending.push_back(input);
    }
  }
  return *this;
}

NODE_PTR LOWERING::Pointer(NODE_PTR load) const { return _loop->Input(_body->Position(load.Operand(0))); }

EXPR LOWERING::Result_offset() {
  return _body->Value().Is(OPCODE::PLACE) ? Offset(_body->Value().As<PLACE>().target)
                                          : Index(_loop->Destination_type().Offset(Vars(_body->Axes())));
}

void LOWERING::Store() {
  const EXPR offset = Result_offset();
  const NODE_PTR value = Result();
  if (Has_lanes(value.Dtype()) || !offset.Uses(LOOP_BUILDER::LANE))
    return _loop->Write(_loop->Destination(), offset, Value(value));
  _loop->Scatter(_loop->Destination(), offset, [&](int lane) { return Lane_value(value, lane); });
}

bool LOWERING::Has_vector_form(NODE_PTR node) {
  if (node.Meta().Has(PROP_TEST)) return node.Operand(0).Dtype() == DTYPE::F32;
  const DTYPE dtype = node.Dtype();
  if (!Has_lanes(dtype)) return false;
  if (node.Is(OPCODE::SELECT)) return !Varies(node.Operand(0)) || (Is_float(dtype) && Has_vector_form(node.Operand(0)));
  if (node.Is(OPCODE::CAST)) {
    const NODE_PTR from = node.Operand(0);
    if (Is_half(dtype) || Is_half(from.Dtype())) return true;
    return from.Dtype() == DTYPE::F32 ? Is_clamped_for(from, dtype) : Has_lanes(from.Dtype()) && Has_vector_form(from);
  }
  return node.Meta().Has(PROP_FOLD) || Has_vector_opcode(node.Opcode(), dtype) || Is_vector_load(node);
}

bool LOWERING::Is_vector_load(NODE_PTR node) {
  if (!node.Is(OPCODE::LOAD) || Has_blocks(node.Operand(0).Type().Encoding())) return false;
  const LOAD load = node.As<LOAD>();
  const auto is_data_index = [&](NODE_PTR input) { return input.Is(OPCODE::CHECK) && Varies(input); };
  if (std::ranges::any_of(node.Inputs(), is_data_index)) return false;
  const auto holds_lane = [](EXPR expr) { return expr.Uses(LOOP_BUILDER::LANE); };
  if (std::ranges::any_of(Simplify_guard(Indices(load.guard, ALL_LANES)), holds_lane)) return false;
  return Is_zero_or_one(Offset(node).Stride(LOOP_BUILDER::LANE));
}

SCALAR LOWERING::Value(NODE_PTR node) {
  if (_values[node.Id()]) return _values[node.Id()];
  if (!Varies(node) || Has_vector_form(node)) return With(node, Compute(node, ALL_LANES))._values[node.Id()];
  return With(node, _loop->Pack([&](int lane) { return Lane_value(node, lane); }))._values[node.Id()];
}

SCALAR LOWERING::Lane_value(NODE_PTR node, int lane) {
  if (!Varies(node) || (Prefers_vector(node) && (_values[node.Id()] || Has_vector_form(node)))) {
    return _loop->Extract(Value(node), lane);
  }
  const auto slot = static_cast<size_t>(lane);
  _lane_values[node.Id()].resize(static_cast<size_t>(_loop->Lanes()));
  if (!_lane_values[node.Id()][slot]) {
    const SCALAR value = Compute(node, lane);
    _lane_values[node.Id()][slot] = value;
  }
  return _lane_values[node.Id()][slot];
}

// Half floats come widened if they are encoded.
SCALAR LOWERING::Load(NODE_PTR node, int lane) {
  const LOAD load = node.As<LOAD>();
  const EXPR offset = Index(load.Offset(), lane);
  const EXPRS guard = Indices(load.guard, lane);
  if (!load.tensor.Type().Is_encoded()) return _loop->Read(Pointer(node), offset, guard);
  const FORMAT& format = Format_of(load.tensor.Type().Encoding());
  if (!format.Has_blocks()) return Widen(_loop->Read(Pointer(node), offset, guard));
  const EXPR column = Index(load.index[load.index.size() - 2], lane) % FORMAT::PANEL;
  return BLOCK_READER(*_loop, format, Pointer(node), offset, guard)
      .Weight(Index(load.index.back(), lane) % format.block, column);
}

SCALAR LOWERING::Compute(NODE_PTR node, int lane) {
  if (node.Is(OPCODE::LOAD)) return Load(node, lane);
  if (node.Is(OPCODE::CAST) && lane == ALL_LANES && Varies(node)) return Cast(Value(node.Operand(0)), node.Dtype());
  if (node.Is(OPCODE::INDEX)) return Value_of(*_loop, Index(node.Expr(), lane));
  if (node.Is(OPCODE::WITHIN)) return Within_guard(*_loop, Indices(node.Exprs(), lane));
  if (node.Is(OPCODE::ATTEND)) return Attend(node);
  if (node.Meta().Has(PROP_FOLD)) return Fold(node);

  SCALARS operands;
  for (const NODE_PTR operand : node.Operands())
    operands.push_back(lane == ALL_LANES ? Value(operand) : Lane_value(operand, lane));
  if (node.Meta().Is_arithmetic()) return Apply(node.Opcode(), operands);
  if (node.Is(OPCODE::SELECT) && operands[0].Lanes() == 1) return Select(operands[0], operands[1], operands[2]);
  // A mask has lanes of 32 bits.
  if (node.Is(OPCODE::SELECT)) return Cast(Select(operands[0], Widen(operands[1]), Widen(operands[2])), node.Dtype());
  return {*_loop, _loop->Copy(node, operands.empty() ? NODES{} : NODES{operands[0].Node()}, {})};
}

EXPR LOWERING::Index(EXPR expr, int lane) {
  const EXPR bound = expr.Substitute([&](NODE_ID var) {
    const NODE_PTR node = _body->Func().Node(var);
    if (node.Is(OPCODE::AXIS)) return _bindings[var];
    return (lane == ALL_LANES ? Value(node) : Lane_value(node, lane)).Node().Var();
  });
  return lane == ALL_LANES ? bound : LOOP_BUILDER::At_lane(bound, lane);
}

EXPRS LOWERING::Indices(EXPRS exprs, int lane) {
  EXPRS kept;
  for (EXPR& part : exprs) Add_guard(kept, part = Index(part, lane));
  return kept;
}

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
  const NODES axes = Axes_in(*_body, fold.axes);
  if (_loop->Lanes() > 1 && !Varies(node) && node.Dtype() == DTYPE::F32 && !axes.empty()) {
    constexpr int64_t MIN_LANES = 4;
    const auto is_contiguous = [&](const NODES& tail) { return Is_contiguous(*_body, node, tail); };
    const auto [outer, inner] = Split_tail(axes, is_contiguous);
    if (is_contiguous(inner) && Volume(*_body, inner).Range().max >= MIN_LANES)
      return Fold_across_lanes(node, outer, inner);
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
  int ways = 4;
  while (ways > 1 && length % (int64_t{ways} * lanes) != 0) ways /= 2;
  const ACCUMULATOR total(*_loop, node.Opcode(), ways);
  const NUMBER identity = Fold_identity(node.Opcode(), DTYPE::F32);
  const EXPR steps = length / (int64_t{ways} * lanes);
  const EXPR terms = length % lanes == 0 ? steps : steps + 1;
  Nest(SUMMATION(*_loop, node.Opcode(), total.Variables()), outer, terms, [&](LOWERING& row) {
    const auto add = [&](EXPR index, int way) {
      total.Add(_loop->Masked(index, row.At(inner, index).Term(node), identity), way);
    };
    SUMMATION(*_loop, node.Opcode(), total.Vectors()).Serial(steps, 1, [&](EXPR step) {
      for (int way = 0; way < ways; ++way) add((step * ways + way) * lanes + _loop->Lane(), way);
    });
    _loop->Tail(length, length, [&](EXPR index) { add(index, 0); });
  });
  return total.Total();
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
