// A reduction over a window of an image, a vector of channels at a time: a depthwise convolution, or pooling.
//
// parallel for each line of the result:
//   for each tile of neighbouring positions:     they share their loads
//     for each vector of channels:               the tile's accumulators stay in registers
//       for each line of the window:
//         unrolled, for each tap and position: acc[position] += term
//       store epilogue(acc)
//   for each position that is left: the same, alone
//
// Every load keeps its guard here. The `split-loops` pass removes those of the interior.
#include <algorithm>

#include "codegen/cpu/families.h"
#include "codegen/loop/access.h"
#include "codegen/loop/lowering.h"

namespace air::codegen::cpu {
namespace {

struct WINDOW_NEST {
  static std::optional<WINDOW_NEST> Of(const BODY& body);

  NODE_PTR reduction;
  NODES outer;
  NODE_PTR down, across, channel;
  NODES taps;
};

std::optional<WINDOW_NEST> WINDOW_NEST::Of(const BODY& body) {
  constexpr int64_t MAX_TAPS = 7;
  const NODES reductions = body.Folds();
  const NODES axes = Axes_in(body, body.Axes());
  if (reductions.size() != 1 || axes.size() < 3 || reductions[0].Is(OPCODE::ATTEND) || !Suits_vectors(body) ||
      Data_moves_place(body, body.Free(axes)) || body.Free(reductions[0]) != body.Free(axes))
    return std::nullopt;
  WINDOW_NEST nest{.reduction = reductions[0],
                   .outer = {axes.begin(), axes.end() - 3},
                   .down = axes.end()[-3],
                   .across = axes.end()[-2],
                   .channel = axes.back(),
                   .taps = Axes_in(body, reductions[0].As<FOLD>().axes)};
  const auto is_short = [](NODE_PTR tap) { return tap.Type().Bound().Constant().value_or(MAX_TAPS + 1) <= MAX_TAPS; };
  if (nest.taps.size() != 2 || !std::ranges::all_of(nest.taps, is_short) ||
      !Is_contiguous(body, nest.reduction, {nest.channel}))
    return std::nullopt;
  return nest;
}

struct WINDOW_PLAN {
  static constexpr int64_t MIN_POSITIONS = 4;
  static constexpr int64_t MAX_POSITIONS = 7;

  static WINDOW_PLAN Of(const SCHEDULE& schedule) { return {schedule.tile.at(0)}; }
  static bool Is_valid(const SCHEDULE& schedule, const SCHEDULE& planned) {
    return schedule.scratch == planned.scratch && schedule.tile.size() == 1 &&
           Of(schedule).positions_per_tile >= MIN_POSITIONS && Of(schedule).positions_per_tile <= MAX_POSITIONS;
  }

  int64_t positions_per_tile;
};

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto nest = WINDOW_NEST::Of(body);
  if (!nest || target.lanes == 1 || nest->channel.Type().Bound().Range().max < target.lanes) return std::nullopt;
  const EXPR width = nest->across.Type().Bound();
  if (width.Range().max < WINDOW_PLAN::MIN_POSITIONS) return std::nullopt;
  // The tile that leaves the fewest positions over.
  WINDOW_PLAN plan{WINDOW_PLAN::MIN_POSITIONS};
  const int64_t known = width.Constant().value_or(0);
  for (int64_t positions = plan.positions_per_tile; positions <= std::min(WINDOW_PLAN::MAX_POSITIONS, known);
       ++positions) {
    if (known % positions < known % plan.positions_per_tile) plan.positions_per_tile = positions;
  }
  const EXPR tasks = Volume(body, Joined(nest->outer, {nest->down}));
  return SCHEDULE{.family = {}, .tile = {plan.positions_per_tile}, .scratch = tasks.Lift(0), .tasks = tasks};
}

void Reduce_tile(LOOP_BUILDER& loop, const WINDOW_NEST& nest, const LOWERING& line, EXPR first, int64_t positions) {
  const NODE_PTR reduction = nest.reduction;
  loop.Vectorised(nest.channel.Type().Bound(), [&](EXPR channel) {
    const SCALAR identity = Literal(loop, reduction.Dtype(), Fold_identity(reduction.Opcode(), reduction.Dtype()));
    std::vector<std::pair<LOWERING, VARIABLE>> points;
    points.reserve(static_cast<size_t>(positions));
    for (int64_t i = 0; i < positions; ++i) {
      points.emplace_back(line.At({nest.across}, first + i).At({nest.channel}, channel),
                          VARIABLE(channel.Uses(LOOP_BUILDER::LANE) ? Splat(identity, loop.Lanes()) : identity));
    }
    // As a loop, this keeps the C compiler from holding more loads than it has registers.
    loop.Serial(nest.taps[0].Type().Bound(), [&](EXPR tap_down) {
      for (int64_t tap = 0; tap < nest.taps[1].Type().Bound().Range().max; ++tap) {
        for (const auto& [point, total] : points) {
          const SCALAR term = point.At({nest.taps[0]}, tap_down).At({nest.taps[1]}, first.Lift(tap)).Term(reduction);
          total.Set(Apply(Fold_combiner(reduction.Opcode()), {total.Get(), term}));
        }
      }
    });
    for (auto& [point, total] : points) point.With(reduction, total.Get()).Store();
  });
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  const WINDOW_NEST nest = WINDOW_NEST::Of(body).value();
  const int64_t positions = WINDOW_PLAN::Of(schedule).positions_per_tile;
  const EXPRS grid = {Volume(body, nest.outer), nest.down.Type().Bound()};
  const EXPR width = nest.across.Type().Bound();
  loop.Parallel(grid[0] * grid[1], [&](EXPR task) {
    const EXPRS at = Delinearize(task, grid);
    const LOWERING image = LOWERING(loop, body).At(nest.outer, loop.Let(at[0], grid[0]));
    const LOWERING line = image.At({nest.down}, loop.Let(at[1], grid[1]));
    loop.Serial(width / positions, [&](EXPR tile) { Reduce_tile(loop, nest, line, tile * positions, positions); });
    loop.Serial(width % positions,
                [&](EXPR rest) { Reduce_tile(loop, nest, line, width / positions * positions + rest, 1); });
  });
}

}  // namespace

FAMILY Window_family() {
  return {.name = "window", .plan = Plan, .build = Build, .uses_vectors = true, .can_build = WINDOW_PLAN::Is_valid};
}

}  // namespace air::codegen::cpu
