// for each row:                                   a warp, or a whole block if the row is long
//   for each reduction that the row shares:
//     each thread reduces a strided share of it, and the threads combine their accumulators
//   for each vector of the row: store epilogue    the threads take them in turn
#include <algorithm>

#include "codegen/gpu/families.h"
#include "codegen/gpu/run.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

struct ROW_PLAN {
  static std::optional<ROW_PLAN> Of(const BODY& body);

  NODES outer;  // The axes that pick a row.
  NODES inner;
  EXPR rows;
  int64_t threads_per_row;
  int64_t rows_per_block;
};

std::optional<ROW_PLAN> ROW_PLAN::Of(const BODY& body) {
  constexpr int64_t MIN_LENGTH = 8;
  constexpr int64_t LONG_ROW = 1024;
  // With fewer threads than this a GPU is mostly idle, which is worse than reading across memory.
  constexpr int64_t FEW_ROWS = 1024;
  const NODES folds = body.Folds();
  if (folds.empty() || !body.Func().Nodes(OPCODE::ATTEND).empty()) return std::nullopt;
  const auto [row_axes, rest] = Split_by_folds(body);
  const EXPR rows = Volume(body, row_axes);
  bool suits = false;
  int64_t length = Likely(Volume(body, rest));
  for (const NODE_PTR node : folds) {
    const FOLD fold = node.As<FOLD>();
    const NODES axes = Axes_in(body, fold.axes);
    if (axes.empty() || (body.Free(node) & ~body.Free(row_axes)) != 0) continue;
    // If the rows are known to be few, then whatever is large about the tensor is its length.
    const int64_t steps =
        rows.Range().max < FEW_ROWS ? Likely(Volume(body, axes), LONG_ROW) : Likely(Volume(body, axes));
    length = std::max(length, steps);
    const auto is_along = [&](NODE_PTR load) { return Is_along(load, axes.back()); };
    const bool is_row =
        std::ranges::any_of(Direct_loads(fold.values), is_along) && Likely(axes.back().Type().Bound()) >= MIN_LENGTH;
    suits = suits || is_row || (Likely(rows) < FEW_ROWS && steps >= LONG_ROW);
  }
  if (!suits) return std::nullopt;
  const bool is_long = length >= LONG_ROW;
  return ROW_PLAN{.outer = row_axes,
                  .inner = rest,
                  .rows = rows,
                  .threads_per_row = is_long ? 256 : WARP,
                  .rows_per_block = is_long ? 1 : 4};
}

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& /*target*/) {
  const auto plan = ROW_PLAN::Of(body);
  if (!plan) return std::nullopt;
  return Grid(Ceil_div(plan->rows, plan->rows_per_block),
              {plan->rows_per_block * plan->threads_per_row, plan->threads_per_row});
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  BLOCK_BUILDER gpu(loop, body, schedule);
  const ROW_PLAN plan = ROW_PLAN::Of(body).value();
  const TEAM team = gpu.Team(plan.threads_per_row);
  const EXPR number = gpu.block * plan.rows_per_block + team.number;
  gpu.If_below({number}, {plan.rows}, [&] {
    LOWERING row = LOWERING(loop, body).At(plan.outer, loop.Let(number, plan.rows));
    gpu.Reduce_together(team, row, body.Value());
    row.Hoist(body.Value());
    const int64_t width = Run_width(body, {body.Value()}, plan.inner, team.size, Size_of(body.Value().Dtype()));
    gpu.Distribute(team, Volume(body, plan.inner) / width,
                   [&](EXPR index) { RUN(gpu, row, plan.inner, index, width).Store(); });
  });
}

}  // namespace

FAMILY Row_family() { return {"row", Plan, Build, false}; }

}  // namespace air::codegen::gpu
