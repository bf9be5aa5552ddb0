// for each row:                                  a block
//   for each batch of keys that fits:            in shared memory; in scratch memory if more results are wanted
//     sort it together with the least so far     a bitonic network
#include <algorithm>

#include "codegen/gpu/block_builder.h"
#include "codegen/gpu/families.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

constexpr int64_t THREADS = 256;
constexpr int64_t MAX_SHARED_KEYS = 2048;
// A key and its position.
constexpr int64_t ITEM_WORDS = 2;

EXPR Length(const BODY& body) { return body.Value().As<FOLD>().axes[0].Type().Bound(); }

// The keys that shared memory holds. 0 if they would not be at least twice the results, nor all.
int64_t Shared_keys(const BODY& body) {
  const int64_t length = Length(body).Range().max;
  const bool fits = length <= MAX_SHARED_KEYS || body.Axes().back().Type().Bound().Range().max <= MAX_SHARED_KEYS / 2;
  return fits ? std::min(length, MAX_SHARED_KEYS) : 0;
}

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& /*target*/) {
  if (!body.Value().Is(OPCODE::RANKED) || Length(body).Range().max < WARP) return std::nullopt;
  const int64_t threads = Length(body).Range().max <= THREADS ? 2 * WARP : THREADS;
  SCHEDULE schedule = Grid(Volume(body, Split_by_folds(body).first), {threads, Shared_keys(body)});
  if (Shared_keys(body) == 0)
    schedule.scratch = (schedule.tasks * Length(body)).Upper_bound() * (ITEM_WORDS * Size_of(DTYPE::I64));
  return schedule;
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  BLOCK_BUILDER gpu(loop, body, schedule);
  const LOWERING row = LOWERING(loop, body).At(Split_by_folds(body).first, gpu.block);
  if (const int64_t keys = Shared_keys(body); keys > 0)
    return Sort_row(loop, body, row, gpu.Shared(DTYPE::I64, keys * ITEM_WORDS), gpu.Int(keys));
  const NODE_PTR scratch = loop.Advance_as(DTYPE::I64, loop.Scratch(), gpu.Int(0));
  Sort_row(loop, body, row, loop.Advance(scratch, gpu.block * Length(body) * ITEM_WORDS), Length(body));
}

}  // namespace

FAMILY Sort_family() {
  return {.name = "sort", .plan = Plan, .build = Build, .uses_vectors = false, .takes_serial_axes = true};
}

}  // namespace air::codegen::gpu
