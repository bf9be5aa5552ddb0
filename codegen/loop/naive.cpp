#include "air/base/diagnostic.h"
#include "codegen/loop/access.h"
#include "codegen/loop/family.h"
#include "codegen/loop/lowering.h"

namespace air::codegen {
namespace {

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& /*target*/) {
  const EXPR tasks = Volume(body, Split_by_folds(body).first);
  return SCHEDULE{.family = {}, .tile = {}, .scratch = tasks.Lift(0), .tasks = tasks};
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& /*schedule*/) {
  loop.Parallel(Volume(body, Split_by_folds(body).first), [&](EXPR task) { Build_naive_task(loop, body, task); });
}

}  // namespace

void Sort_row(LOOP_BUILDER& loop, const BODY& body, const LOWERING& row, NODE_PTR work, EXPR room) {
  const FOLD fold = body.Value().As<FOLD>();
  const NODE_PTR keys = fold.values[0];
  const NODE_PTR ranks = body.Axes().back();
  const auto stride = Flat_stride(body, keys.As<LOAD>().Offset(), fold.axes);
  if (!stride || !stride->Vars().empty()) Fail("the keys of a sort must lie a constant step apart");
  LOWERING first = row.At({ranks}, stride->Lift(0)).At(fold.axes, stride->Lift(0));
  NODES rows = {loop.Advance(loop.Destination(), first.Result_offset()),
                loop.Advance(first.Pointer(keys), first.Offset(keys))};
  EXPRS sizes = Extents({ranks, fold.axes[0]});
  if (work) {
    rows.push_back(work);
    sizes.push_back(room);
  }
  const EXPRS strides = {loop.Destination_type().Strides().back(), *stride};
  loop.Make(work ? OPCODE::SORT_IN_BLOCK : OPCODE::SORT_ROW, loop.Glob().None_type(), rows,
            loop.Fields().Exprs(sizes).Exprs(strides));
}

FAMILY Naive_family() {
  return {.name = "naive", .plan = Plan, .build = Build, .uses_vectors = false, .takes_serial_axes = true};
}

void Build_naive_task(LOOP_BUILDER& loop, const BODY& body, EXPR task) {
  const auto axes = Split_by_folds(body);
  LOWERING row = LOWERING(loop, body).At(axes.first, task);
  if (body.Value().Is(OPCODE::RANKED)) return Sort_row(loop, body, row);
  if (body.Serial_axes() == 0) row.Hoist(body.Value());  // Otherwise what it loads may change.
  loop.Serial(Volume(body, axes.second), [&](EXPR index) { row.At(axes.second, index).Store(); });
}

std::pair<NODES, NODES> Split_by_folds(const BODY& body) {
  const NODES folds = body.Folds();
  const NODES serial(body.Axes().end() - static_cast<ptrdiff_t>(body.Serial_axes()), body.Axes().end());
  const AXIS_SET outer = folds.empty() || !serial.empty() ? ~body.Free(serial) : body.Free(folds);
  return {Axes_in(body, body.Axes(), outer), Axes_in(body, body.Axes(), ~outer)};
}

}  // namespace air::codegen
