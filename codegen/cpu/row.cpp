// Reductions that a row of the result shares, as in a softmax or a norm. It has no sizes to choose.
//
// parallel for each row:                         the row stays in L1
//   compute the reductions, with vectors along the reduced axes
//   for each vector of the row: store
#include "codegen/cpu/families.h"
#include "codegen/loop/access.h"
#include "codegen/loop/lowering.h"

namespace air::codegen::cpu {
namespace {

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& target) {
  if (body.Folds().empty() || !Suits_vectors(body)) return std::nullopt;
  return Naive_family().plan(body, target);
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& /*schedule*/) {
  const auto axes = Split_by_folds(body);
  const auto along =
      Split_tail(axes.second, [&](const NODES& tail) { return Is_contiguous(body, body.Value(), tail); });
  loop.Parallel(Volume(body, axes.first), [&](EXPR task) {
    LOWERING row = LOWERING(loop, body).At(axes.first, task);
    row.Hoist(body.Value());
    loop.Serial(Volume(body, along.first), [&](EXPR outer) {
      const LOWERING segment = row.At(along.first, outer);
      loop.Vectorised(Volume(body, along.second), [&](EXPR index) { segment.At(along.second, index).Store(); });
    });
  });
}

}  // namespace

FAMILY Row_family() { return {"row", Plan, Build, true}; }

}  // namespace air::codegen::cpu
