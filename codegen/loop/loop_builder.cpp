#include "codegen/loop/loop_builder.h"

#include "air/ir/expr_tab.h"

namespace air::codegen {
namespace {

// The bound of the lane that an index holds. Unset if it holds none.
EXPR Lane_bound(EXPR index) {
  EXPR_TAB& tab = index.Tab();
  if (!index.Uses(LOOP_BUILDER::LANE)) return {};
  for (const TERM& term : tab.Terms(index)) {
    for (const ATOM_ID factor : tab.Factors(term)) {
      const ATOM& atom = tab.Atom(factor);
      if (atom.kind == ATOM_KIND::VAR && atom.leaf == LOOP_BUILDER::LANE.Value()) return tab.Left(atom);
      if (!atom.right) continue;
      for (const EXPR side : {tab.Left(atom), tab.Right(atom)}) {
        if (const EXPR bound = Lane_bound(side)) return bound;
      }
    }
  }
  return {};
}

}  // namespace

VARIABLE::VARIABLE(SCALAR initial)
    : _build(&initial.Builder()), _node(_build->Make(OPCODE::VAR, initial.Node().Type(), {initial.Node()})) {}

SCALAR VARIABLE::Get() const { return {*_build, _build->Make(OPCODE::GET, _node.Type(), {_node})}; }

void VARIABLE::Set(SCALAR value) const {
  _build->Make(OPCODE::SET, _build->Glob().None_type(), {_node, Splat(value, _node.Type().Lanes()).Node()});
}

LOOP_BUILDER::LOOP_BUILDER(FUNC_SCOPE& func, const LAUNCH& launch, const std::vector<bool>& is_in_place,
                           const TARGET& target, int lanes)
    : BUILDER(func),
      _target(&target),
      _lanes(lanes),
      _is_shared(launch.schedule.tasks != 1),
      _lane(_lanes == 1 ? Glob().Int(0) : Glob().Exprs().Var(LANE, Glob().Int(_lanes))),
      _destination_type(launch.destination.Type()) {
  _pointers = {Make(OPCODE::CAPTURE, Glob().Pointer_type(_destination_type.Dtype()))};
  for (size_t i = 0; i < launch.inputs.size(); ++i) {
    const NODE_PTR pointer = Make(OPCODE::CAPTURE, Glob().Pointer_type(launch.inputs[i].Type().Storage_dtype()));
    _pointers.push_back(is_in_place[i] ? Destination() : pointer);
  }
  _scratch = Make(OPCODE::SCRATCH, Glob().Pointer_type(DTYPE::F32));
  _thread = Make(OPCODE::THREAD, Glob().Index_type()).Var();
  _threads = Make(OPCODE::THREADS, Glob().Index_type()).Var();
}

void LOOP_BUILDER::For(EXPR from, EXPR to, EXPR step, EXPR bound, const BLOCK& block) {
  const TYPE_PTR type = Glob().Index_type(bound.Vars().empty() ? bound : EXPR());
  block(Make(OPCODE::FOR, type, {}, Fields().Expr(from).Expr(to).Expr(step)).Var());
  Make(OPCODE::END, Glob().None_type());
}

void LOOP_BUILDER::Range(EXPR from, EXPR to, EXPR bound, const BLOCK& block) {
  if ((from - to).Is_nonnegative()) return;
  if (to - from == 1) return block(from);
  For(from, to, from.Lift(1), bound, block);
}

void LOOP_BUILDER::Parallel(EXPR count, const BLOCK& block) {
  if (!_is_shared) return Serial(count, block);
  const auto [from, to] = Share(count);
  For(from, to, count.Lift(1), count, block);
}

std::pair<EXPR, EXPR> LOOP_BUILDER::Share(EXPR count) {
  if (!_is_shared) return {count.Lift(0), count};
  const EXPR total = Let(count);
  return {total * _thread / _threads, total * (_thread + 1) / _threads};
}

void LOOP_BUILDER::Interleaved(EXPR count, const BLOCK& block) {
  _is_shared ? For(_thread, count, _threads, count, block) : Serial(count, block);
}

void LOOP_BUILDER::Vectorised(EXPR from, EXPR to, EXPR bound, const BLOCK& block) {
  const int scalarised = _scalarised;
  Range(from / _lanes, to / _lanes, bound / _lanes, [&](EXPR vector) { block(vector * _lanes + _lane); });
  // A loop is shorter than a second copy of code that goes lane by lane.
  if (_scalarised == scalarised) return Tail(to, bound, block);
  if (bound % _lanes != 0) Range(to / _lanes * _lanes, to, bound, block);
}

void LOOP_BUILDER::Tail(EXPR to, EXPR bound, const BLOCK& block) {
  const EXPR rest = bound % _lanes;
  const EXPR start = bound / _lanes * _lanes;
  if (rest == 0) return;
  If(to > start, [&] { block(rest.Range().max == 1 ? start : start + Glob().Exprs().Var(LANE, rest)); });
}

SCALAR LOOP_BUILDER::Masked(EXPR at, SCALAR value, NUMBER otherwise) {
  if (Mask(at).empty()) return at.Uses(LANE) ? Splat(value, _lanes) : value;
  const SCALAR active = Cast(Value_of(*this, Lane_bound(at)), DTYPE::F32);
  return Select(Lane_numbers() < active, value, Literal(*this, value.Dtype(), otherwise));
}

EXPR LOOP_BUILDER::First_lanes(int64_t count) const {
  return count == 1 ? Glob().Int(0) : Glob().Exprs().Var(LANE, Glob().Int(count));
}

SCALAR LOOP_BUILDER::Lane_numbers() {
  return Pack([&](int lane) { return Literal(*this, DTYPE::F32, lane); });
}

SCALAR LOOP_BUILDER::As_mask(SCALAR value) {
  if (value.Dtype() == DTYPE::BOOL && value.Lanes() > 1) return value;
  return Not(Equal(Splat(Cast(value, Word_of(value.Dtype())), _lanes), 0));
}

SCALAR LOOP_BUILDER::Lanes_within(const EXPRS& guard) {
  SCALAR mask;
  for (const EXPR part : guard) {
    // Clamped, the first lane's value keeps every lane's sign, and is exact as a float.
    const int64_t step = part.Stride(LANE).value().Range().min;
    const int64_t reach = std::abs(step) * _lanes + 1;
    const SCALAR first = Cast(Value_of(*this, Max(Min(At_lane(part, 0), reach), -reach)), DTYPE::F32);
    const SCALAR holds = 0 <= first + Lane_numbers() * static_cast<double>(step);
    mask = mask ? And(mask, holds) : holds;
  }
  return mask;
}

void LOOP_BUILDER::If(SCALAR condition, const std::function<void()>& block) {
  if (const auto known = Literal_value(condition.Node())) {
    if (known->integer != 0) block();
    return;
  }
  Make(OPCODE::IF, Glob().None_type(), {condition.Node()});
  block();
  Make(OPCODE::END, Glob().None_type());
}

EXPR LOOP_BUILDER::Let(EXPR value, EXPR bound) { return value.Complexity() <= 1 ? value : Bounded(value, bound); }

EXPR LOOP_BUILDER::Bounded(EXPR value, EXPR bound) {
  return Make(OPCODE::INDEX, Glob().Index_type(bound), {}, Fields().Expr(value)).Var();
}

NODE_PTR LOOP_BUILDER::Advance(NODE_PTR pointer, EXPR by) {
  return by == 0 ? pointer : Make(OPCODE::ADVANCE, pointer.Type(), {pointer}, Fields().Expr(by));
}

NODE_PTR LOOP_BUILDER::Advance_as(DTYPE dtype, NODE_PTR pointer, EXPR by) {
  return Make(OPCODE::ADVANCE, Glob().Pointer_type(dtype), {pointer}, Fields().Expr(by));
}

EXPR LOOP_BUILDER::Checked(SCALAR value, EXPR bound) {
  return Make(OPCODE::CHECK, Glob().Index_type(bound), {Cast(value, DTYPE::I64).Node()}).Var();
}

EXPRS LOOP_BUILDER::Mask(EXPR at) const {
  const EXPR active = Lane_bound(at);
  return active && active != _lanes ? EXPRS{active} : EXPRS();
}

SCALAR LOOP_BUILDER::Read(NODE_PTR pointer, EXPR at, const EXPRS& guard) {
  const FIELDS fields = Fields().Expr(At_lane(at, 0)).Exprs(Simplify_guard(guard)).Exprs(Mask(at));
  return {*this,
          Make(OPCODE::READ, Glob().Vector_type(pointer.Dtype(), at.Uses(LANE) ? _lanes : 1), {pointer}, fields)};
}

void LOOP_BUILDER::Write(NODE_PTR pointer, EXPR at, SCALAR value) {
  if (at.Uses(LANE) && at.Stride(LANE) != at.Lift(1))
    return Scatter(pointer, at, [&](int lane) { return Extract(value, lane); });
  if (at.Uses(LANE)) value = Splat(value, _lanes);
  Make(OPCODE::WRITE, Glob().None_type(), {pointer, value.Node()}, Fields().Expr(At_lane(at, 0)).Exprs(Mask(at)));
}

void LOOP_BUILDER::Scatter(NODE_PTR pointer, EXPR at, const std::function<SCALAR(int)>& value) {
  ++_scalarised;
  const EXPR active = Lane_bound(at);
  for (int lane = 0; lane < active.Range().max; ++lane) {
    const SCALAR own = value(lane);
    If(active > lane, [&] { Write(pointer, At_lane(at, lane), own); });
  }
}

void LOOP_BUILDER::Prefetch(NODE_PTR pointer, EXPR at) {
  Make(OPCODE::PREFETCH, Glob().None_type(), {pointer}, Fields().Expr(at).Int(0).Int(0));
}

void LOOP_BUILDER::Stream(NODE_PTR pointer, EXPR at, int64_t count) {
  const int64_t size = Size_of(pointer.Dtype());
  const int64_t ahead = _target->prefetch_bytes;
  for (int64_t line = 0; ahead > 0 && line < count * size; line += LINE_BYTES) {
    if (_target->prefetch_streams == 1) {
      Prefetch(pointer, at + (ahead + line) / size);
    } else {
      const FIELDS fields = Fields().Expr(at + line / size).Int(_target->prefetch_streams).Int(ahead);
      Make(OPCODE::PREFETCH, Glob().None_type(), {pointer}, fields);
    }
  }
}

SCALAR LOOP_BUILDER::Multiply_add(const MMA& mma, SCALAR sums, NODE_PTR left, EXPR at, SCALAR right) {
  return {*this, Make(OPCODE::MULTIPLY_ADD, sums.Node().Type(), {sums.Node(), left, right.Node()},
                      Fields().Expr(at).Str(mma.name))};
}

void LOOP_BUILDER::Round_block(NODE_PTR rounded, NODE_PTR floats) {
  Make(OPCODE::ROUND_BLOCK, Glob().None_type(), {rounded, floats});
}

void LOOP_BUILDER::Multiply_block(const FORMAT& format, NODE_PTR sums, NODE_PTR block, NODE_PTR rounded, EXPR rows) {
  Make(OPCODE::MULTIPLY_BLOCK, Glob().None_type(), {sums, block, rounded}, Fields().Str(format.name).Expr(rows));
}

void LOOP_BUILDER::Multiply_rows(const MMA& mma, const NODES& sums_rows_column, int64_t depth, int64_t stride,
                                 EXPR adds) {
  Make(OPCODE::MULTIPLY_ROWS, Glob().None_type(), sums_rows_column,
       Fields().Str(mma.name).Int(depth).Int(stride).Expr(adds));
}

SCALAR LOOP_BUILDER::Extract(SCALAR vector, int lane) {
  if (vector.Lanes() == 1) return vector;
  if (vector.Node().Is(OPCODE::PACK)) return {*this, vector.Node().Operand(static_cast<size_t>(lane))};
  return {*this, Make(OPCODE::LANE, Glob().Scalar_type(vector.Dtype()), {vector.Node()}, Fields().Int(lane))};
}

SCALAR LOOP_BUILDER::Pack(const std::function<SCALAR(int)>& value) {
  NODES lanes;
  for (int lane = 0; lane < _lanes; ++lane) lanes.push_back(value(lane).Node());
  if (!Literal_value(lanes[0])) ++_scalarised;
  return {*this, Make(OPCODE::PACK, Glob().Vector_type(lanes[0].Dtype(), _lanes), lanes)};
}

SCALAR LOOP_BUILDER::Zip(SCALAR a, SCALAR b, int64_t half, int64_t unit) {
  std::vector<int64_t> lanes;
  lanes.reserve(static_cast<size_t>(_lanes));
  for (int64_t lane = 0; lane < _lanes; ++lane)
    lanes.push_back(lane / unit % 2 * _lanes + half * _lanes / 2 + lane / (2 * unit) * unit + lane % unit);
  return Permute(a, b, lanes);
}

SCALAR LOOP_BUILDER::Permute(SCALAR a, SCALAR b, const std::vector<int64_t>& lanes) {
  return {*this, Make(OPCODE::PERMUTE, a.Node().Type(), {a.Node(), b.Node()}, Fields().Ints(lanes))};
}

SCALAR LOOP_BUILDER::Pair(SCALAR even, SCALAR odd) {
  const NODES operands = {Splat(even, _lanes).Node(), Splat(odd, _lanes).Node()};
  return {*this, Make(OPCODE::PAIR, Glob().Vector_type(DTYPE::I32, _lanes), operands)};
}

EXPR LOOP_BUILDER::At_lane(EXPR expr, int lane) {
  const EXPR active = Lane_bound(expr);
  if (!active) return expr;
  const EXPR own = lane == 0 ? expr.Lift(0) : Select(active > lane, expr.Lift(lane), expr.Lift(0));
  return expr.Substitute([&](NODE_ID var) { return var == LANE ? own : EXPR(); });
}

ACCUMULATOR::ACCUMULATOR(LOOP_BUILDER& loop, OPCODE fold, int ways, DTYPE dtype)
    : _loop(&loop), _combiner(Fold_combiner(fold)), _scalar(Literal(loop, dtype, Fold_identity(fold, dtype))) {
  for (int way = 0; way < ways && loop.Lanes() > 1; ++way)
    _vectors.emplace_back(Splat(Literal(loop, dtype, Fold_identity(fold, dtype)), loop.Lanes()));
}

void ACCUMULATOR::Add(SCALAR value, int way) const {
  const VARIABLE& total = value.Lanes() == 1 ? _scalar : _vectors[static_cast<size_t>(way)];
  total.Set(Apply(_combiner, {total.Get(), value}));
}

std::vector<VARIABLE> ACCUMULATOR::Variables() const {
  std::vector<VARIABLE> all = _vectors;
  all.push_back(_scalar);
  return all;
}

SCALAR ACCUMULATOR::Total() const {
  if (_vectors.empty()) return _scalar.Get();
  SCALAR vector = _vectors[0].Get();
  for (size_t way = 1; way < _vectors.size(); ++way) vector = Apply(_combiner, {vector, _vectors[way].Get()});
  if (vector.Dtype() != DTYPE::F32) {
    SCALAR total = _scalar.Get();
    for (int lane = 0; lane < vector.Lanes(); ++lane) total = Apply(_combiner, {total, _loop->Extract(vector, lane)});
    return total;
  }
  const OPCODE across = _combiner == OPCODE::ADD   ? OPCODE::LANE_SUM
                        : _combiner == OPCODE::MAX ? OPCODE::LANE_MAX
                                                   : OPCODE::LANE_MIN;
  BUILDER& build = vector.Builder();
  const SCALAR lanes(build, build.Make(across, build.Glob().Scalar_type(DTYPE::F32), {vector.Node()}));
  return Apply(_combiner, {lanes, _scalar.Get()});
}

}  // namespace air::codegen
