// for each 32 x 32 tile:                           a block
//   for each line of the tile: load it             a warp, along the operand's memory, into shared memory
//   barrier
//   for each column of the tile: store epilogue    a warp, along the result's memory
#include <algorithm>

#include "codegen/gpu/families.h"
#include "codegen/gpu/run.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

constexpr int64_t THREADS = 256;
constexpr int64_t SIDE = WARP;
// A column of the tile then falls into different banks.
constexpr int64_t PITCH = SIDE + 1;

struct TRANSPOSE_PLAN {
  static std::optional<TRANSPOSE_PLAN> Of(const BODY& body);

  EXPRS Blocks(const BODY& body) const {
    return {Volume(body, outer), Ceil_div(Volume(body, read), SIDE), Ceil_div(Volume(body, written), SIDE)};
  }

  NODE_PTR load;
  NODES outer;
  NODES read;     // The axes along the operand's memory.
  NODES written;  // The result's innermost.
};

std::optional<TRANSPOSE_PLAN> TRANSPOSE_PLAN::Of(const BODY& body) {
  constexpr int64_t MIN_SIDE = 8;
  const NODES axes = Axes_in(body, body.Axes());
  if (axes.size() < 2 || !body.Folds().empty() || body.Value().Is(OPCODE::PLACE)) return std::nullopt;
  for (const NODE_PTR load : body.Loads()) {
    const auto steps_by_one = [&](const NODES& tail) {
      return Flat_stride(body, load.As<LOAD>().Offset(), tail) == body.Points().Lift(1);
    };
    const auto last = std::ranges::find_if(axes, [&](NODE_PTR axis) { return steps_by_one({axis}); });
    if (last >= axes.end() - 1 || !body.Depends(load, axes.back())) continue;
    TRANSPOSE_PLAN found{load, {}, Split_tail({axes.begin(), last + 1}, steps_by_one).second, {last + 1, axes.end()}};
    found.outer = Axes_in(body, axes, ~body.Free(Joined(found.read, found.written)));
    if (std::min(Likely(Volume(body, found.read)), Likely(Volume(body, found.written))) >= MIN_SIDE) return found;
  }
  return std::nullopt;
}

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& /*target*/) {
  const auto found = TRANSPOSE_PLAN::Of(body);
  if (!found) return std::nullopt;
  return Grid(body.Func().Glob().Product(found->Blocks(body)), {THREADS, SIDE});
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  BLOCK_BUILDER gpu(loop, body, schedule);
  const TRANSPOSE_PLAN plan = TRANSPOSE_PLAN::Of(body).value();
  const EXPRS block = gpu.Block_position(plan.Blocks(body));
  const EXPRS ends = {Volume(body, plan.read), Volume(body, plan.written)};
  const TEAM warp = gpu.Team(WARP);
  const NODE_PTR tile = gpu.Shared(plan.load.Dtype(), SIDE * PITCH);
  const LOWERING outer = LOWERING(loop, body).At(plan.outer, block[0]);
  const auto sweep = [&](bool is_reading, const std::function<void(LOWERING, EXPR)>& work) {
    loop.Serial(gpu.Int(SIDE * WARP / THREADS), [&](EXPR step) {
      const EXPR line = step * (THREADS / WARP) + warp.number;
      const EXPRS own = is_reading ? EXPRS{warp.member, line} : EXPRS{line, warp.member};
      const EXPRS at = {block[1] * SIDE + own[0], block[2] * SIDE + own[1]};
      gpu.If_below(at, ends, [&] {
        work(outer.At(plan.read, loop.Let(at[0], ends[0])).At(plan.written, loop.Let(at[1], ends[1])),
             own[0] * PITCH + own[1]);
      });
    });
  };
  sweep(true, [&](LOWERING element, EXPR cell) { loop.Write(tile, cell, element.Value(plan.load)); });
  gpu.Barrier();
  sweep(false, [&](LOWERING element, EXPR cell) { element.With(plan.load, loop.Read(tile, cell)).Store(); });
}

}  // namespace

FAMILY Transpose_family() { return {"transpose", Plan, Build, false}; }

}  // namespace air::codegen::gpu
