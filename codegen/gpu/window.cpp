// for each few neighbouring positions, and each vector of channels:    a thread, with its accumulators in registers
//   for each tap of the window:
//     read the tap's weights once
//     for each position: accumulators += image[position + tap, channels] * weights
//   store epilogue(accumulators)
//
// Neighbouring threads read neighbouring channels. Windows that overlap meet in the first cache.
#include <algorithm>

#include "codegen/gpu/families.h"
#include "codegen/gpu/run.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

constexpr int64_t THREADS = 128;

struct WINDOW_PLAN {
  static std::optional<WINDOW_PLAN> Of(const BODY& body, const TARGET& target);

  EXPRS Tasks(const BODY& body) const {
    return {Volume(body, outer), Ceil_div(Volume(body, across), positions), Volume(body, channels) / width};
  }

  NODE_PTR fold;
  NODES outer, across, channels;  // The last is the result's innermost axis, and the second at most one before it.
  int64_t positions = 1, width = 1;
};

std::optional<WINDOW_PLAN> WINDOW_PLAN::Of(const BODY& body, const TARGET& target) {
  constexpr int64_t MAX_POSITIONS = 4;
  const NODES folds = body.Folds();
  auto [axes, rest] = Split_by_folds(body);
  if (folds.size() != 1 || folds[0].Is(OPCODE::ATTEND) || axes.empty() || !rest.empty()) return std::nullopt;
  const FOLD fold = folds[0].As<FOLD>();
  const NODE_PTR channel = axes.back();
  const NODES loads = Filtered(Direct_loads(fold.values), [&](NODE_PTR load) { return body.Depends(load, channel); });
  const auto has_vectors = [&](NODE_PTR load) {
    return Is_along(load, channel) && load.As<LOAD>().index.back() == channel.Var();
  };
  const bool has_channels = std::ranges::any_of(loads, has_vectors);
  if (!has_channels && Axes_in(body, fold.axes).size() < 2) return std::nullopt;

  WINDOW_PLAN plan = {folds[0], {axes.begin(), axes.end() - 1}, {}, {channel}};
  if (has_channels) plan.width = Run_width(body, {folds[0].Operand(0)}, {channel}, 1, Size_of(folds[0].Dtype()));
  // Only weights gain from more positions, and only if that leaves the GPU enough threads.
  const bool has_weights = folds[0].Is(OPCODE::DOT) && axes.size() > 1 && !body.Depends(fold.values[1], axes.end()[-2]);
  const int64_t blocks = Likely(body.Points(), 1) / (plan.width * MAX_POSITIONS * THREADS);
  if (has_weights && blocks >= target.multiprocessors) {
    plan.across = {plan.outer.back()};
    plan.outer.pop_back();
    plan.positions = MAX_POSITIONS;
  }
  return plan;
}

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  const auto plan = WINDOW_PLAN::Of(body, target);
  if (!plan) return std::nullopt;
  return Grid(Ceil_div(body.Func().Glob().Product(plan->Tasks(body)), THREADS),
              {THREADS, plan->positions, plan->width});
}

// `rows` has the lowering for each position.
REGISTERS Reduce_windows(const BLOCK_BUILDER& gpu, const WINDOW_PLAN& plan, const std::vector<LOWERING>& rows,
                         EXPR vector) {
  const OPCODE opcode = plan.fold.Opcode();
  const FOLD fold = plan.fold.As<FOLD>();
  const NODES taps = Outermost_first(plan.fold, Axes_in(gpu.body, fold.axes));
  const DTYPE dtype = plan.fold.Dtype();
  const REGISTERS totals(Literal(gpu.loop, dtype, Fold_identity(opcode, dtype)), plan.positions, plan.width);
  SUMMATION(gpu.loop, opcode, totals.Variables()).Serial(Volume(gpu.body, taps), 1, [&](EXPR tap) {
    const auto values = [&](const LOWERING& row, NODE_PTR node) {
      return RUN(gpu, row.At(taps, tap), plan.channels, vector, plan.width).Values(node);
    };
    const SCALARS weights = opcode == OPCODE::DOT ? values(rows[0], fold.values[1]) : SCALARS();
    auto total = totals.Variables().begin();
    for (const LOWERING& row : rows) {
      const SCALARS terms = values(row, fold.values[0]);
      for (size_t i = 0; i < terms.size(); ++i, ++total)
        total->Set(Apply(Fold_combiner(opcode), {total->Get(), weights.empty() ? terms[i] : terms[i] * weights[i]}));
    }
  });
  return totals;
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  const BLOCK_BUILDER gpu(loop, body, schedule);
  const WINDOW_PLAN plan = WINDOW_PLAN::Of(body, loop.Target()).value();
  const EXPRS tasks = plan.Tasks(body);
  const EXPR length = Volume(body, plan.across);
  gpu.For_each_thread(body.Func().Glob().Product(tasks), [&](EXPR task) {
    const EXPRS at = gpu.Position(task, tasks);
    const LOWERING line = LOWERING(loop, body).At(plan.outer, at[0]);
    const EXPR first = at[1] * plan.positions;
    // A position past the end repeats the last, and is not stored.
    std::vector<LOWERING> rows;
    rows.reserve(static_cast<size_t>(plan.positions));
    for (int64_t i = 0; i < plan.positions; ++i)
      rows.push_back(line.At(plan.across, loop.Let(Min(first + i, length - 1), length)));
    const REGISTERS totals = Reduce_windows(gpu, plan, rows, at[2]);
    for (int64_t i = 0; i < plan.positions; ++i) {
      gpu.If_below({first + i}, {length}, [&] {
        RUN(gpu, rows[static_cast<size_t>(i)], plan.channels, at[2], plan.width)
            .With(plan.fold, totals.Part(i, 0, plan.width))
            .Store();
      });
    }
  });
}

}  // namespace

FAMILY Window_family() { return {"window", Plan, Build, false}; }

}  // namespace air::codegen::gpu
