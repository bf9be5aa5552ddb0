// for each row:                                   a warp, or a whole block if the row is long
//   for each chunk of as many steps as threads:
//     scan the chunk's terms                      by shuffles, and across warps through shared memory
//     store carry + prefix, and add the chunk's total to the carry
#include <algorithm>

#include "codegen/gpu/families.h"
#include "codegen/gpu/run.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

// A scatter whose steps each combine a term with what the step before has placed.
struct SCAN_PLAN {
  static std::optional<SCAN_PLAN> Of(const BODY& body);

  NODE_PTR step;
  NODE_PTR before, term;
  bool keeps_all;  // Otherwise every step has the same target, as in a product of all elements.
  NODES rows = {};
  int64_t threads_per_row = 0, rows_per_block = 0;
};

std::optional<SCAN_PLAN> Match(const BODY& body) {
  using enum OPCODE;
  if (!body.Value().Is(PLACE) || body.Serial_axes() != 1 || !body.Folds().empty()) return std::nullopt;
  const auto place = body.Value().As<air::PLACE>();
  const NODE_PTR value = place.value;
  const NODE_PTR step = body.Axes().back();
  if ((!value.Is(ADD) && !value.Is(MUL) && !value.Is(MIN) && !value.Is(MAX)) || Data_moves_place(body, body.Free(step)))
    return std::nullopt;
  const EXPR offset = place.target.As<air::LOAD>().Offset();
  const EXPR previous = offset.Substitute([&](NODE_ID var) { return var == step.Id() ? step.Var() - 1 : EXPR(); });
  const auto reads_result = [&](NODE_PTR node) { return node.Is(LOAD) && node.Operand(0) == place.target.Operand(0); };
  const SCAN_PLAN plan = {step, value.Operand(0), value.Operand(1), previous != offset};
  const auto is_placed_earlier = [&](NODE_PTR node) {
    return reads_result(node) && !(plan.keeps_all && node == place.target);
  };
  const bool is_scan = reads_result(plan.before) && plan.before.As<air::LOAD>().guard.empty() &&
                       plan.before.As<air::LOAD>().Offset() == previous && (offset - previous).Vars().empty() &&
                       std::ranges::none_of(Subtree(plan.term), is_placed_earlier);
  return is_scan ? std::optional(plan) : std::nullopt;
}

std::optional<SCAN_PLAN> SCAN_PLAN::Of(const BODY& body) {
  constexpr int64_t LONG_ROW = 1024;
  constexpr int64_t FEW_ROWS = 1024;
  auto plan = Match(body);
  if (!plan) return std::nullopt;
  plan->rows = Split_by_folds(body).first;
  const EXPR rows = Volume(body, plan->rows);
  const int64_t length = Likely(plan->step.Type().Bound(), rows.Range().max < FEW_ROWS ? LONG_ROW : WARP);
  // With many rows that lie side by side, a thread for each reads memory best.
  const auto is_along = [&](NODE_PTR load) { return Is_along(load, plan->step); };
  if (length < WARP / 2 || (Likely(rows) >= FEW_ROWS && std::ranges::none_of(Direct_loads({plan->term}), is_along)))
    return std::nullopt;
  plan->threads_per_row = length >= LONG_ROW ? 512 : WARP;
  plan->rows_per_block = length >= LONG_ROW ? 1 : 4;
  return plan;
}

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& /*target*/) {
  const auto plan = SCAN_PLAN::Of(body);
  if (!plan) return std::nullopt;
  return Grid(Ceil_div(Volume(body, plan->rows), plan->rows_per_block),
              {plan->rows_per_block * plan->threads_per_row, plan->threads_per_row});
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  BLOCK_BUILDER gpu(loop, body, schedule);
  const SCAN_PLAN plan = SCAN_PLAN::Of(body).value();
  const NODE_PTR value = body.Value().As<PLACE>().value;
  const TEAM team = gpu.Team(plan.threads_per_row);
  const EXPR number = gpu.block * plan.rows_per_block + team.number;
  const EXPR rows = Volume(body, plan.rows);
  const EXPR length = plan.step.Type().Bound();
  gpu.If_below({number, gpu.Int(0)}, {rows, length}, [&] {
    const LOWERING row = LOWERING(loop, body).At(plan.rows, loop.Let(number, rows));
    const VARIABLE carry(row.At({plan.step}, gpu.Int(0)).Value(plan.before));
    loop.Serial(Ceil_div(length, team.size), [&](EXPR chunk) {
      // A thread past the end repeats the last step, which only those after it would see.
      const EXPR own = chunk * team.size + team.member;
      LOWERING at = row.At({plan.step}, loop.Let(Min(own, length - 1), length));
      const BLOCK_BUILDER::PREFIX prefix = gpu.Scan(team, value.Opcode(), at.Value(plan.term));
      at.With(value, Apply(value.Opcode(), {carry.Get(), prefix.own}));
      loop.If(plan.keeps_all ? own < length : Equal(own, length - 1), [&] { at.Store(); });
      carry.Set(Apply(value.Opcode(), {carry.Get(), prefix.total}));
    });
  });
}

}  // namespace

FAMILY Scan_family() {
  return {.name = "scan", .plan = Plan, .build = Build, .uses_vectors = false, .takes_serial_axes = true};
}

}  // namespace air::codegen::gpu
