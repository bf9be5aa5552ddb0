#include "codegen/loop/lowering.h"

#include <algorithm>

#include "codegen/loop/access.h"
#include "codegen/loop/block_reader.h"

namespace air::codegen {
namespace {

bool Has_vector_opcode(OPCODE opcode, DTYPE dtype) {
  using enum OPCODE;
  if (dtype == DTYPE::BOOL) return opcode == AND || opcode == OR || opcode == NOT;
  if (opcode == MIN || opcode == MAX || opcode == ADD || opcode == SUB || opcode == MUL || opcode == AND ||
      opcode == OR || opcode == MUL_HIGH)
    return true;
  constexpr std::array FLOAT_OPCODES = {DIV, NEG, ABS,  SQRT, EXP,  LOG,   LOG1P, POW,
                                        SIN, COS, TANH, ERF,  GELU, FLOOR, CEIL,  ROUND};
  return dtype == DTYPE::F32 && std::ranges::find(FLOAT_OPCODES, opcode) != FLOAT_OPCODES.end();
}

// Vectors shift only by a count that is known to be in range.
bool Is_short_shift(NODE_PTR node) {
  if (!node.Is(OPCODE::SHR) || node.Dtype() != DTYPE::I32) return false;
  const NODE_PTR count = node.Operand(1).Is(OPCODE::AND) ? node.Operand(1).Operand(1) : node.Operand(1);
  return count.Is(OPCODE::INTEGER) && count.Int() >= 0 && count.Int() < 32;
}

bool Is_false(const EXPRS& guard) { return !guard.empty() && guard[0] == -1; }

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

bool Has_vector_arithmetic(NODE_PTR node) {
  return Has_vector_opcode(node.Opcode(), node.Dtype()) || Is_short_shift(node);
}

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
  if (value.Dtype() == DTYPE::BOOL && Has_vector_form(value)) {
    const NODE_PTR bytes = _loop->Advance_as(DTYPE::U8, _loop->Destination(), offset.Lift(0));
    return _loop->Write(bytes, offset, Vector_cast(Value(value), DTYPE::U8));
  }
  _loop->Scatter(_loop->Destination(), offset, [&](int lane) { return Lane_value(value, lane); });
}

bool LOWERING::Has_vector_form(NODE_PTR node) {
  const DTYPE dtype = node.Dtype();
  const auto is_at_hand = [&](NODE_PTR operand) {
    return operand.Dtype() == DTYPE::F32 || !Varies(operand) || Has_vector_form(operand);
  };
  if (!Has_lanes(dtype) && (dtype != DTYPE::BOOL || node.Meta().Has(PROP_FOLD))) return false;
  if (node.Meta().Has(PROP_TEST))
    return Has_lanes(node.Operand(0).Dtype()) && std::ranges::all_of(node.Operands(), is_at_hand);
  if (node.Is(OPCODE::WITHIN)) {
    static constexpr int64_t MAX_STEP = 1 << 16;
    return !Has_data_index(node) && std::ranges::all_of(Indices(node.Exprs(), ALL_LANES), [](EXPR part) {
      return std::abs(part.Stride(LOOP_BUILDER::LANE).value_or(part).Constant().value_or(MAX_STEP)) < MAX_STEP;
    });
  }
  if (node.Is(OPCODE::SELECT)) return dtype != DTYPE::BOOL;
  if (node.Is(OPCODE::CAST)) {
    const NODE_PTR from = node.Operand(0);
    if (Is_half(dtype) || Is_half(from.Dtype())) return true;
    return from.Dtype() == DTYPE::F32 ? dtype == DTYPE::BOOL || Is_clamped_for(from, dtype)
                                      : Has_vector_form(from) || (from.Is(OPCODE::LOAD) && from.Dtype() == DTYPE::I32);
  }
  return node.Meta().Has(PROP_FOLD) || Has_vector_arithmetic(node) || Is_vector_load(node) || Shuffled(node);
}

bool LOWERING::Has_data_index(NODE_PTR node) const {
  return std::ranges::any_of(
      node.Inputs(), [&](NODE_PTR input) { return input.Is(OPCODE::CHECK) && Varies(input) && !Has_value(input); });
}

// Whether it loads elements one to a position, at an index that data does not change from lane to lane.
bool LOWERING::Has_own_index(NODE_PTR load) const {
  return load.Is(OPCODE::LOAD) && !Has_blocks(load.Operand(0).Type().Encoding()) && !Has_data_index(load);
}

bool LOWERING::Is_vector_load(NODE_PTR node) {
  if (!Has_own_index(node)) return false;
  const EXPRS guard = Indices(node.As<LOAD>().guard, ALL_LANES);
  if (Is_false(guard)) return true;
  return std::ranges::none_of(guard, [](EXPR expr) { return expr.Uses(LOOP_BUILDER::LANE); }) &&
         Is_zero_or_one(Offset(node).Stride(LOOP_BUILDER::LANE));
}

// With the guard that its lanes share.
std::optional<std::pair<SHUFFLED_LOAD, EXPRS>> LOWERING::Shuffled(NODE_PTR node) {
  if (!Has_own_index(node) || !Has_lanes(node.Dtype()) || node.Operand(0).Type().Is_encoded() ||
      _loop->Lanes() != _loop->Target().lanes)
    return std::nullopt;
  const EXPR offset = Offset(node);
  if (const auto step = offset.Stride(LOOP_BUILDER::LANE); step && std::abs(step->Constant().value_or(3)) > 2)
    return std::nullopt;
  EXPRS offsets;
  std::optional<EXPRS> shared;
  for (int lane = 0; lane < _loop->Lanes(); ++lane) {
    const EXPRS guard = Indices(node.As<LOAD>().guard, lane);
    offsets.push_back(Is_false(guard) ? EXPR() : LOOP_BUILDER::At_lane(offset, lane));
    if (offsets.back() && std::exchange(shared, guard).value_or(guard) != guard) return std::nullopt;
  }
  const auto load = SHUFFLED_LOAD::Of(offsets);
  return load && shared ? std::optional(std::pair(*load, *shared)) : std::nullopt;
}

SCALAR LOWERING::Value(NODE_PTR node) {
  if (_values[node.Id()]) return _values[node.Id()];
  if (!Varies(node) || Has_vector_form(node)) return With(node, Compute(node, ALL_LANES))._values[node.Id()];
  const bool is_bool = node.Dtype() == DTYPE::BOOL;
  const SCALAR lanes =
      _loop->Pack([&](int lane) { return Cast(Lane_value(node, lane), is_bool ? DTYPE::F32 : node.Dtype()); });
  return With(node, is_bool ? _loop->As_mask(lanes) : lanes)._values[node.Id()];
}

SCALAR LOWERING::Lane_value(NODE_PTR node, int lane) {
  if (node.Is(OPCODE::CHECK) && Has_value(node)) return Value(node);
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
  const EXPRS guard = Indices(load.guard, lane);
  if (Is_false(guard)) return Literal(*_loop, node.Dtype(), 0);
  const bool is_vector = lane == ALL_LANES && Varies(node);
  if (const auto shuffled = is_vector && !Is_vector_load(node) ? Shuffled(node) : std::nullopt)
    return shuffled->first.Read(*_loop, Pointer(node), shuffled->second);
  const EXPR offset = Index(load.Offset(), lane);
  if (is_vector && node.Dtype() == DTYPE::BOOL)
    return _loop->As_mask(_loop->Read(_loop->Advance_as(DTYPE::U8, Pointer(node), offset.Lift(0)), offset, guard));
  if (!load.tensor.Type().Is_encoded()) return _loop->Read(Pointer(node), offset, guard);
  const FORMAT& format = Format_of(load.tensor.Type().Encoding());
  if (!format.Has_blocks()) return Widen(_loop->Read(Pointer(node), offset, guard));
  const EXPR column = Index(load.index[load.index.size() - 2], lane) % FORMAT::PANEL;
  return BLOCK_READER(*_loop, format, Pointer(node), offset, guard)
      .Weight(Index(load.index.back(), lane) % format.block, column);
}

SCALAR LOWERING::Vector_cast(SCALAR value, DTYPE dtype) {
  if (value.Lanes() == 1 || (value.Dtype() != DTYPE::BOOL && dtype != DTYPE::BOOL)) return Cast(value, dtype);
  if (dtype == DTYPE::BOOL) return _loop->As_mask(value);
  const SCALAR one = Literal(*_loop, Word_of(dtype), 1);
  return Cast(Select(value, one, one.Like(0)), dtype);
}

// Of a choice that is known, only one side is computed.
SCALAR LOWERING::Choose(NODE_PTR select, int lane) {
  const SCALAR condition = Operand(select, 0, lane);
  if (const auto known = Literal_value(condition.Node())) return Operand(select, known->integer != 0 ? 1 : 2, lane);
  // A mask has lanes of 32 bits.
  const DTYPE dtype = condition.Lanes() == 1 ? select.Dtype() : Word_of(select.Dtype());
  const SCALAR if_true = Cast(Operand(select, 1, lane), dtype);
  return Cast(Select(condition, if_true, Cast(Operand(select, 2, lane), dtype)), select.Dtype());
}

SCALAR LOWERING::Compute(NODE_PTR node, int lane) {
  const bool is_vector = lane == ALL_LANES && Varies(node);
  if (node.Is(OPCODE::LOAD)) return Load(node, lane);
  if (node.Is(OPCODE::CAST) && is_vector) {
    // A value that was clamped to fit a narrow integer need not go through that to become an i32.
    const NODE_PTR from = node.Operand(0);
    const bool skips = node.Dtype() == DTYPE::I32 && from.Is(OPCODE::CAST) && !Has_value(from) &&
                       Is_byte(from.Dtype()) && from.Operand(0).Dtype() == DTYPE::F32 &&
                       Is_clamped_for(from.Operand(0), from.Dtype());
    return Vector_cast(Value(skips ? from.Operand(0) : from), node.Dtype());
  }
  if (node.Is(OPCODE::INDEX)) return Value_of(*_loop, Index(node.Expr(), lane));
  if (node.Is(OPCODE::WITHIN)) {
    const EXPRS guard = Indices(node.Exprs(), lane);
    const bool holds_lane = std::ranges::any_of(guard, [](EXPR part) { return part.Uses(LOOP_BUILDER::LANE); });
    return holds_lane ? _loop->Lanes_within(guard) : Within_guard(*_loop, guard);
  }
  if (node.Is(OPCODE::SELECT)) return Choose(node, lane);
  if (node.Is(OPCODE::ATTEND)) return Attend(node);
  if (node.Meta().Has(PROP_FOLD)) return Fold(node);

  SCALARS operands;
  while (operands.size() < node.Operand_count()) operands.push_back(Operand(node, operands.size(), lane));
  if (!node.Meta().Is_arithmetic())
    return {*_loop, _loop->Copy(node, operands.empty() ? NODES{} : NODES{operands[0].Node()}, {})};
  if (node.Dtype() == DTYPE::BOOL &&
      std::ranges::any_of(operands, [](SCALAR operand) { return operand.Lanes() > 1; })) {
    for (SCALAR& operand : operands)
      operand = operand.Dtype() == DTYPE::BOOL ? _loop->As_mask(operand) : Cast(operand, Word_of(operand.Dtype()));
  }
  return Apply(node.Opcode(), operands);
}

EXPR LOWERING::Index(EXPR expr, int lane) {
  const EXPR bound = expr.Substitute([&](NODE_ID var) {
    const NODE_PTR node = _body->Func().Node(var);
    if (node.Is(OPCODE::AXIS)) return _bindings[var];
    return (lane == ALL_LANES ? Value(node) : Lane_value(node, lane)).Node().Var();
  });
  return lane == ALL_LANES ? bound : LOOP_BUILDER::At_lane(bound, lane);
}

EXPRS LOWERING::Indices(const EXPRS& exprs, int lane) {
  EXPRS kept;
  for (const EXPR part : exprs) {
    const auto assumed = std::ranges::find(_assumed, part, &std::pair<EXPR, bool>::first);
    Add_guard(kept, assumed == _assumed.end() ? Index(part, lane) : part.Lift(assumed->second ? 0 : -1));
  }
  return Simplify_guard(kept);
}

}  // namespace air::codegen
