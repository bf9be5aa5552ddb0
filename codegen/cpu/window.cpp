// A fold over a window of an image, a vector of channels at a time: a depthwise convolution, or pooling. Away from the
// edges no load needs its guard, and neighbouring places are folded together, so that they share their loads.
#include <algorithm>

#include "codegen/cpu/families.h"
#include "codegen/loop/access.h"
#include "codegen/loop/lowering.h"

namespace air::codegen::cpu {
namespace {

struct INTERIOR {
  int64_t first;
  int64_t count;
};

// The places along an axis of constant length at which every guard that it moves holds, for the whole window.
INTERIOR Interior_of(const BODY& body, NODE_PTR axis) {
  EXPRS guards;
  for (const NODE_PTR load : body.Loads()) guards = Joined(guards, load.As<LOAD>().guard);
  for (const NODE_PTR test : body.Func().Nodes(OPCODE::WITHIN)) guards = Joined(guards, test.Exprs());
  std::erase_if(guards, [&](EXPR guard) { return !guard.Uses(axis.Id()); });
  const auto is_inside = [&](int64_t place) {
    return std::ranges::all_of(guards, [&](EXPR guard) {
      return guard.Substitute([&](NODE_ID var) { return var == axis.Id() ? guard.Lift(place) : EXPR(); })
          .Is_nonnegative();
    });
  };
  constexpr int64_t MAX_EDGE = 16;
  const int64_t length = axis.Type().Bound().Range().max;
  int64_t first = 0;
  int64_t end = length;
  while (first < std::min(end, MAX_EDGE) && !is_inside(first)) ++first;
  while (end > std::max(first, length - MAX_EDGE) && !is_inside(end - 1)) --end;
  return {first, first < end && is_inside(first) && is_inside(end - 1) ? end - first : 0};
}

// A task is one line of the image.
struct WINDOW_NEST {
  static std::optional<WINDOW_NEST> Of(const BODY& body);

  NODE_PTR fold;
  NODES outer;
  NODE_PTR down, across, channel;
  NODES taps;
};

std::optional<WINDOW_NEST> WINDOW_NEST::Of(const BODY& body) {
  constexpr int64_t MAX_TAPS = 7;
  const NODES folds = body.Folds();
  const NODES axes = Axes_in(body, body.Axes());
  if (folds.size() != 1 || axes.size() < 3 || folds[0].Is(OPCODE::ATTEND) || !Suits_vectors(body) ||
      (body.Value().Is(OPCODE::PLACE) && !body.Func().Nodes(OPCODE::CHECK).empty()) ||
      body.Free(folds[0]) != body.Free(axes))
    return std::nullopt;
  WINDOW_NEST nest{folds[0],    {axes.begin(), axes.end() - 3},         axes.end()[-3], axes.end()[-2],
                   axes.back(), Axes_in(body, folds[0].As<FOLD>().axes)};
  const auto is_short = [](NODE_PTR tap) { return tap.Type().Bound().Constant().value_or(MAX_TAPS + 1) <= MAX_TAPS; };
  if (nest.taps.size() != 2 || !std::ranges::all_of(nest.taps, is_short) || !nest.down.Type().Bound().Constant() ||
      !nest.across.Type().Bound().Constant() || !Is_contiguous(body, nest.fold, {nest.channel}))
    return std::nullopt;
  return nest;
}

// The schedule's tile is {places that are folded together}.
std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  constexpr int64_t FEWEST = 4;
  constexpr int64_t MOST = 7;
  const auto nest = WINDOW_NEST::Of(body);
  if (!nest || target.lanes == 1 || nest->channel.Type().Bound().Range().max < target.lanes) return std::nullopt;
  const int64_t width = Interior_of(body, nest->across).count;
  if (width < FEWEST || Interior_of(body, nest->down).count == 0) return std::nullopt;
  int64_t together = FEWEST;
  for (int64_t places = FEWEST; places <= std::min(MOST, width); ++places) {
    if (width % places < width % together) together = places;
  }
  const EXPR tasks = Volume(body, Joined(nest->outer, {nest->down}));
  return SCHEDULE{.family = {}, .tile = {together}, .scratch = tasks.Lift(0), .tasks = tasks};
}

class WINDOW_BUILDER : WINDOW_NEST {
 public:
  WINDOW_BUILDER(LOOP_BUILDER& loop, const BODY& body, int64_t together)
      : WINDOW_NEST(WINDOW_NEST::Of(body).value()), _loop(loop), _body(body), _together(together) {}

  void Build() {
    const INTERIOR lines = Interior_of(_body, down);
    const INTERIOR places = Interior_of(_body, across);
    const EXPRS grid = {Volume(_body, outer), down.Type().Bound()};
    const EXPR width = across.Type().Bound();
    const EXPR groups = width.Lift(places.count / _together);
    _loop.Parallel(grid[0] * grid[1], [&](EXPR task) {
      const EXPRS at = Delinearize(task, grid);
      const LOWERING image = LOWERING(_loop, _body).At(outer, _loop.Let(at[0], grid[0]));
      const EXPR line = _loop.Let(at[1], grid[1]);
      // The places of this line that are folded together.
      const EXPR margin = Min(line + (1 - lines.first), -line + (lines.first + lines.count));
      const EXPR done = _loop.Let(Min(Max(margin, 0), 1) * groups * _together);
      _loop.If(Within_guard(_loop, {done - 1}), [&] {
        // The bound is what lets the guards go.
        const EXPR inner = _loop.Bounded(line - lines.first, line.Lift(lines.count));
        const LOWERING row = image.At({down}, inner + lines.first);
        _loop.Serial(groups, [&](EXPR group) { Fold_together(row, group * _together + places.first); });
      });
      _loop.Range(width.Lift(0), width - done, width, [&](EXPR rest) {
        const EXPR place = _loop.Let(rest + Min(Max(rest + (1 - places.first), 0), 1) * done, width);
        const LOWERING point = image.At({down}, line).At({across}, place);
        _loop.Vectorised(channel.Type().Bound(), [&](EXPR index) { point.At({channel}, index).Store(); });
      });
    });
  }

 private:
  void Fold_together(const LOWERING& row, EXPR first) const {
    _loop.Vectorised(channel.Type().Bound(), [&](EXPR index) {
      const SCALAR identity = Literal(_loop, fold.Dtype(), Fold_identity(fold.Opcode(), fold.Dtype()));
      std::vector<std::pair<LOWERING, VARIABLE>> points;
      points.reserve(static_cast<size_t>(_together));
      for (int64_t i = 0; i < _together; ++i) {
        points.emplace_back(row.At({across}, first + i).At({channel}, index),
                            VARIABLE(index.Uses(LOOP_BUILDER::LANE) ? Splat(identity, _loop.Lanes()) : identity));
      }
      // As a loop, this keeps the C compiler from holding more loads than it has registers.
      _loop.Serial(taps[0].Type().Bound(), [&](EXPR tap_down) {
        for (int64_t tap = 0; tap < taps[1].Type().Bound().Range().max; ++tap) {
          for (const auto& [point, total] : points) {
            const SCALAR term = point.At({taps[0]}, tap_down).At({taps[1]}, first.Lift(tap)).Term(fold);
            total.Set(Apply(Fold_combiner(fold.Opcode()), {total.Get(), term}));
          }
        }
      });
      for (auto& [point, total] : points) point.With(fold, total.Get()).Store();
    });
  }

  LOOP_BUILDER& _loop;
  const BODY& _body;
  int64_t _together;
};

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  WINDOW_BUILDER(loop, body, schedule.tile[0]).Build();
}

}  // namespace

FAMILY Window_family() { return {"window", Plan, Build, true}; }

}  // namespace air::codegen::cpu
