#include "codegen/gpu/block_builder.h"

#include <algorithm>

#include "air/base/lists.h"
#include "air/ir/expr_tab.h"
#include "codegen/gpu/run.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {

int64_t Likely(EXPR size, int64_t usual) {
  constexpr int64_t CLOSE_BOUND = 4096;
  const auto likely = [&](const DIM_DATA& dim) { return dim.max <= CLOSE_BOUND ? dim.max : std::max(dim.min, usual); };
  return size.Evaluate(Mapped(size.Tab().Dims(), likely));
}

SCHEDULE Grid(EXPR blocks, std::vector<int64_t> tile) {
  return {.family = {}, .tile = std::move(tile), .scratch = blocks.Lift(0), .tasks = blocks};
}

BLOCK_BUILDER::BLOCK_BUILDER(LOOP_BUILDER& builder, const BODY& kernel, const SCHEDULE& schedule)
    : loop(builder),
      body(kernel),
      threads(Block_threads(schedule)),
      thread(loop.Make(OPCODE::THREAD, loop.Glob().Index_type(loop.Glob().Int(threads))).Var()),
      block(loop.Make(OPCODE::BLOCK, loop.Glob().Index_type(schedule.tasks)).Var()) {}

EXPR BLOCK_BUILDER::Let(EXPR value) const {
  if (!value.Is_nonnegative()) return value;
  const int64_t max = value.Range().max;
  return loop.Let(value, max < RANGE::UNBOUNDED ? Int(max + 1) : EXPR());
}

EXPRS BLOCK_BUILDER::Position(EXPR task, const EXPRS& grid) const {
  EXPRS position = Delinearize(task, grid);
  for (size_t i = 0; i < grid.size(); ++i)
    position[i] =
        grid[i] == 1 ? Int(0) : loop.Let(position[i], grid[i].Vars().empty() ? grid[i] : Int(grid[i].Range().max));
  return position;
}

void BLOCK_BUILDER::If_below(const EXPRS& index, const EXPRS& ends, const std::function<void()>& work) const {
  EXPRS guard;
  for (size_t i = 0; i < index.size(); ++i) guard.push_back(ends[i] - index[i] - 1);
  loop.If(Within_guard(loop, guard), work);
}

void BLOCK_BUILDER::For_each_thread(EXPR count, const LOOP_BUILDER::BLOCK& work) const {
  const EXPR task = block * threads + thread;
  If_below({task}, {count}, [&] { work(loop.Let(task, count)); });
}

void BLOCK_BUILDER::Distribute(const TEAM& team, EXPR count, const LOOP_BUILDER::BLOCK& work) const {
  if (count.Range().max <= team.size) return If_below({team.member}, {count}, [&] { work(team.member); });
  loop.For(team.member, count, Int(team.size), count, work);
}

NODE_PTR BLOCK_BUILDER::Shared(DTYPE dtype, int64_t count) {
  const int64_t bytes = count * Size_of(dtype);
  const int64_t offset = _shared_bytes;
  _shared_bytes += (bytes + ACCESS_BYTES - 1) / ACCESS_BYTES * ACCESS_BYTES;
  return loop.Make(OPCODE::SHARED, loop.Glob().Pointer_type(dtype), {}, loop.Fields().Int(offset).Int(bytes));
}

SCALAR BLOCK_BUILDER::Arrive(EXPR counter, EXPR blocks) const {
  const TYPE_PTR type = loop.Glob().Scalar_type(DTYPE::BOOL);
  return {loop, loop.Make(OPCODE::ARRIVE, type, {}, loop.Fields().Expr(counter).Expr(blocks))};
}

SCALARS BLOCK_BUILDER::Read(NODE_PTR pointer, EXPR at, int64_t width, const EXPRS& guard) const {
  const TYPE_PTR type = loop.Glob().Vector_type(pointer.Dtype(), static_cast<int>(width));
  return Unpack({loop, loop.Make(OPCODE::READ, type, {pointer}, loop.Fields().Expr(at).Exprs(Simplify_guard(guard)))});
}

void BLOCK_BUILDER::Write(NODE_PTR pointer, EXPR at, const SCALARS& values) const {
  loop.Write(pointer, at, Pack(values));
}

SCALAR BLOCK_BUILDER::Pack(const SCALARS& values) const {
  if (values.size() == 1) return values[0];
  const NODES lanes = Mapped(values, &SCALAR::Node);
  const TYPE_PTR type = loop.Glob().Vector_type(values[0].Dtype(), static_cast<int>(lanes.size()));
  bool is_whole = lanes[0].Is(OPCODE::LANE) && lanes[0].Operand(0).Type() == type;
  for (size_t i = 0; is_whole && i < lanes.size(); ++i)
    is_whole =
        lanes[i].Is(OPCODE::LANE) && lanes[i].Operand(0) == lanes[0].Operand(0) && std::cmp_equal(lanes[i].Int(), i);
  return {loop, is_whole ? lanes[0].Operand(0) : loop.Make(OPCODE::PACK, type, lanes)};
}

SCALARS BLOCK_BUILDER::Unpack(SCALAR packed) const {
  SCALARS values;
  for (int lane = 0; lane < packed.Lanes(); ++lane) values.push_back(loop.Extract(packed, lane));
  return values;
}

SCALAR BLOCK_BUILDER::Shuffle(SCALAR value, int64_t mask) const {
  return {loop, loop.Make(OPCODE::SHUFFLE, value.Node().Type(), {value.Node()}, loop.Fields().Int(mask))};
}

SCALAR BLOCK_BUILDER::Combine_in_warp(OPCODE combiner, SCALAR value, int64_t step, int64_t span) const {
  for (int64_t mask = span / 2; mask >= step; mask /= 2) value = Apply(combiner, {value, Shuffle(value, mask)});
  return value;
}

SCALARS BLOCK_BUILDER::Of_each_warp(const TEAM& team, SCALAR value) {
  const int64_t warps = team.size / WARP;
  if (warps == 1) return {value};
  const NODE_PTR partials = Shared(value.Dtype(), threads / WARP);
  If_below({thread % WARP}, {Int(1)}, [&] { loop.Write(partials, thread / WARP, value); });
  Barrier();
  SCALARS values;
  for (int64_t warp = 0; warp < warps; ++warp) values.push_back(loop.Read(partials, team.number * warps + warp));
  return values;
}

SCALAR BLOCK_BUILDER::Combine(const TEAM& team, OPCODE combiner, SCALAR value) {
  SCALAR total;
  for (const SCALAR part : Of_each_warp(team, Combine_in_warp(combiner, value)))
    total = total ? Apply(combiner, {total, part}) : part;
  return total;
}

BLOCK_BUILDER::PREFIX BLOCK_BUILDER::Scan(const TEAM& team, OPCODE combiner, SCALAR value) {
  SCALAR own = value;
  const auto add_if = [&](const CONDITION& is_earlier, SCALAR earlier) {
    own = Select(Within_guard(loop, is_earlier), Apply(combiner, {earlier, own}), own);
  };
  for (int64_t mask = 1; mask < WARP; mask *= 2) {
    const SCALAR other = Shuffle(value, mask);
    add_if(team.member % (2 * mask) >= mask, other);
    value = Apply(combiner, {value, other});
  }
  if (team.size > WARP) Barrier();  // The scan before may still be reading.
  SCALAR total;
  int64_t members = 0;
  for (const SCALAR part : Of_each_warp(team, value)) {
    total = total ? Apply(combiner, {total, part}) : part;
    members += WARP;
    if (members < team.size) add_if(team.member >= members && team.member < members + WARP, total);
  }
  return {own, total};
}

void BLOCK_BUILDER::Reduce_together(const TEAM& team, LOWERING& at, NODE_PTR root) {
  for (const NODE_PTR node : Folds_in(root)) {
    if (node.Is(OPCODE::ATTEND) || !at.Can_compute(node) || at.Has_value(node)) continue;
    const FOLD fold = node.As<FOLD>();
    const OPCODE combiner = Fold_combiner(node.Opcode());
    const NODES axes = Axes_in(body, fold.axes);
    const int64_t width = Run_width(body, fold.values, axes, team.size);
    for (const NODE_PTR value : fold.values) at.Hoist(value);
    const VARIABLE total(Literal(loop, node.Dtype(), Fold_identity(node.Opcode(), node.Dtype())));
    const auto add = [&](EXPR index) {
      RUN vector(*this, at, axes, index, width);
      const SCALARS terms = vector.Values(fold.values[0]);
      const SCALARS factors = node.Is(OPCODE::DOT) ? vector.Values(fold.values[1]) : SCALARS();
      SCALAR sum = total.Get();
      for (size_t i = 0; i < terms.size(); ++i)
        sum = Apply(combiner, {sum, factors.empty() ? terms[i] : terms[i] * factors[i]});
      total.Set(sum);
    };
    const EXPR vectors = Volume(body, axes) / width;
    if (vectors.Range().max <= team.size) {
      Distribute(team, vectors, add);
    } else {
      SUMMATION(loop, node.Opcode(), {total}).Strided(team.member, vectors, team.size, width, add);
    }
    at.With(node, Combine(team, combiner, total.Get()));
  }
}

REGISTERS::REGISTERS(SCALAR initial, int64_t rows, int64_t columns) : _columns(columns) {
  for (int64_t i = 0; i < rows * columns; ++i) _sums.emplace_back(initial);
}

SCALARS REGISTERS::Part(int64_t row, int64_t first, int64_t count) const {
  SCALARS values;
  for (int64_t column = first; column < first + count; ++column) values.push_back(At(row, column).Get());
  return values;
}

void REGISTERS::Add(int64_t row, const SCALARS& terms) const {
  auto sum = _sums.begin() + row * _columns;
  for (const SCALAR term : terms) {
    sum->Set(sum->Get() + term);
    ++sum;
  }
}

void REGISTERS::Add_outer_product(const SCALARS& left, const SCALARS& right) const {
  auto sum = _sums.begin();
  for (const SCALAR row : left) {
    for (const SCALAR column : right) {
      sum->Set(sum->Get() + row * column);
      ++sum;
    }
  }
}

}  // namespace air::codegen::gpu
