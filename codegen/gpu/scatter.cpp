// for each few lines:                       a block; updates of different lines never have the same target
//   for each chunk of their updates:        a thread for each update
//     count the chunk's earlier updates of the same target, through shared memory
//     for each round, up to the greatest count: the updates with that count are applied
//
// So updates that collide keep their order, and the result is that of one thread. If an update only overwrites, one
// round does: it is dropped if a later one has the same target.
#include <algorithm>
#include <bit>

#include "codegen/gpu/families.h"
#include "codegen/gpu/run.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

constexpr int64_t THREADS = 256;

struct SCATTER_PLAN {
  static std::optional<SCATTER_PLAN> Of(const BODY& body);

  NODES lines, ordered;
  bool overwrites = false;
  int64_t chunk = 0;  // Updates of one line.
  int64_t Block_lines() const { return THREADS / chunk; }
};

std::optional<SCATTER_PLAN> SCATTER_PLAN::Of(const BODY& body) {
  if (!body.Value().Is(OPCODE::PLACE) || body.Serial_axes() == 0) return std::nullopt;
  const PLACE place = body.Value().As<PLACE>();
  const NODES serial = Split_by_folds(body).second;
  const auto reads_another_place = [&](NODE_PTR load) {
    return load.Operand(0) == place.target.Operand(0) && load != place.target;
  };
  if (!Data_moves_place(body, body.Free(serial)) || std::ranges::any_of(body.Loads(), reads_another_place))
    return std::nullopt;
  const EXPRS index = place.target.As<LOAD>().index;
  SCATTER_PLAN plan;
  plan.ordered = Filtered(serial, [&](NODE_PTR axis) { return std::ranges::count(index, axis.Var()) == 0; });
  plan.lines = Axes_in(body, body.Axes(), ~body.Free(plan.ordered));
  plan.overwrites = std::ranges::count(Subtree(place.value), place.target) == 0;
  const auto threads_for = [&](const NODES& axes, int64_t most) {
    return static_cast<int64_t>(
        std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(Volume(body, axes).Range().max, 1, most))));
  };
  // A warp goes along the lines if those lie side by side in the result.
  const bool are_neighbours = !plan.lines.empty() && Is_along(place.target, plan.lines.back());
  plan.chunk = threads_for(plan.ordered, THREADS / (are_neighbours ? threads_for(plan.lines, WARP) : 1));
  return plan;
}

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& /*target*/) {
  const auto plan = SCATTER_PLAN::Of(body);
  if (!plan) return std::nullopt;
  return Grid(Ceil_div(Volume(body, plan->lines), plan->Block_lines()), {THREADS, plan->chunk});
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  BLOCK_BUILDER gpu(loop, body, schedule);
  const SCATTER_PLAN plan = SCATTER_PLAN::Of(body).value();
  const TEAM update = gpu.Team(plan.Block_lines());
  const EXPR lines = Volume(body, plan.lines);
  const EXPR length = Volume(body, plan.ordered);
  const EXPR own_line = gpu.block * update.size + update.member;
  const LOWERING line = LOWERING(loop, body).At(plan.lines, loop.Let(Min(own_line, lines - 1), lines));
  const NODE_PTR targets = gpu.Shared(DTYPE::I64, THREADS);
  const SCALAR none = Literal(loop, DTYPE::I32, 0.0);
  loop.Serial(Ceil_div(length, plan.chunk), [&](EXPR chunk) {
    const EXPR own = chunk * plan.chunk + update.number;
    const SCALAR exists = Within_guard(loop, own < length && own_line < lines);
    LOWERING at = line.At(plan.ordered, loop.Let(Min(own, length - 1), length));
    const SCALAR offset = Value_of(loop, at.Result_offset());
    const SCALAR target = Select(exists, offset, offset.Like(-1));
    loop.Write(targets, gpu.thread, target);
    gpu.Barrier();
    const VARIABLE rank(none);
    loop.Serial(gpu.Int(plan.chunk), [&](EXPR other) {
      const SCALAR counts = Within_guard(loop, plan.overwrites ? other > update.number : other < update.number);
      const SCALAR collides = And(exists, Equal(loop.Read(targets, other * update.size + update.member), target));
      rank.Set(rank.Get() + Cast(And(counts, collides), DTYPE::I32));
    });
    const SCALAR last = plan.overwrites ? none : gpu.Combine(gpu.Team(THREADS), OPCODE::MAX, rank.Get());
    const EXPR rounds = plan.overwrites ? gpu.Int(1) : loop.Checked(last, gpu.Int(plan.chunk)) + 1;
    loop.Range(gpu.Int(0), rounds, gpu.Int(plan.chunk), [&](EXPR round) {
      loop.If(And(exists, Equal(rank.Get(), Cast(Value_of(loop, round), DTYPE::I32))), [&] { LOWERING(at).Store(); });
      gpu.Barrier();
    });
  });
}

}  // namespace

FAMILY Scatter_family() {
  return {.name = "scatter", .plan = Plan, .build = Build, .uses_vectors = false, .takes_serial_axes = true};
}

}  // namespace air::codegen::gpu
