// for each row, and each vector of it:    a thread
//   store the vector's elements           one access of up to 16 bytes for each operand
//
// The last thread of a ragged row stores its elements one by one. The naive family has a thread for each task instead.
#include <algorithm>

#include "codegen/gpu/families.h"
#include "codegen/gpu/run.h"
#include "codegen/loop/access.h"

namespace air::codegen::gpu {
namespace {

constexpr int64_t THREADS = 256;

// A row spans the inner axes: as many as are contiguous in every operand.
struct POINTWISE_PLAN {
  explicit POINTWISE_PLAN(const BODY& body) {
    std::tie(outer, inner) = Split_tail(Axes_in(body, body.Axes()),
                                        [&](const NODES& tail) { return Is_contiguous(body, body.Value(), tail); });
    length = Volume(body, inner);
    int64_t bytes = Size_of(body.Value().Dtype());
    for (const NODE_PTR load : body.Loads()) {
      if (!inner.empty() && Is_along(load, inner.back())) bytes = std::max(bytes, Size_of(load.Dtype()));
    }
    // Rows start aligned only if the width divides them. A single row may have a ragged end.
    width = outer.empty() && length.Range().max >= WARP ? ACCESS_BYTES / bytes
                                                        : Run_width(body, {body.Value()}, inner, 1, bytes);
    rows = Volume(body, outer);
    vectors = Ceil_div(length, width);
  }

  NODES outer, inner;
  EXPR rows, length;
  int64_t width;  // Of a vector.
  EXPR vectors;   // In a row.
};

std::optional<SCHEDULE> Plan(const BODY& body, const TARGET& /*target*/) {
  if (!body.Folds().empty()) return std::nullopt;
  const POINTWISE_PLAN plan(body);
  return Grid(Ceil_div(plan.rows * plan.vectors, THREADS), {THREADS, plan.width});
}

void Build(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  const BLOCK_BUILDER gpu(loop, body, schedule);
  const POINTWISE_PLAN plan(body);
  gpu.For_each_thread(plan.rows * plan.vectors, [&](EXPR task) {
    const EXPRS at = Delinearize(task, EXPRS{plan.rows, plan.vectors});
    const LOWERING row = LOWERING(loop, body).At(plan.outer, loop.Let(at[0], plan.rows));
    const EXPR vector = loop.Let(at[1], plan.vectors);
    const EXPR whole_vectors = plan.length / plan.width;
    gpu.If_below({vector}, {whole_vectors}, [&] { RUN(gpu, row, plan.inner, vector, plan.width).Store(); });
    if (plan.length % plan.width == 0) return;
    loop.If(vector >= whole_vectors, [&] {
      loop.Range(whole_vectors * plan.width, plan.length, plan.length,
                 [&](EXPR index) { row.At(plan.inner, index).Store(); });
    });
  });
}

std::optional<SCHEDULE> Plan_naive(const BODY& body, const TARGET& /*target*/) {
  constexpr int64_t NAIVE_THREADS = 128;
  return Grid(Ceil_div(Volume(body, Split_by_folds(body).first), NAIVE_THREADS), {NAIVE_THREADS});
}

void Build_naive(LOOP_BUILDER& loop, const BODY& body, const SCHEDULE& schedule) {
  BLOCK_BUILDER(loop, body, schedule).For_each_thread(Volume(body, Split_by_folds(body).first), [&](EXPR task) {
    Build_naive_task(loop, body, task);
  });
}

}  // namespace

FAMILY Pointwise_family() { return {"pointwise", Plan, Build, false}; }

FAMILY Naive_family() {
  return {.name = "naive", .plan = Plan_naive, .build = Build_naive, .uses_vectors = false, .takes_serial_axes = true};
}

}  // namespace air::codegen::gpu
