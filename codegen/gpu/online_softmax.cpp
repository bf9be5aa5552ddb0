#include "codegen/gpu/online_softmax.h"

#include <cmath>

#include "codegen/loop/access.h"

namespace air::codegen::gpu {

ONLINE_SOFTMAX::ONLINE_SOFTMAX(const BLOCK_BUILDER& builder, const ATTENTION& parts, LOWERING row, int64_t thread_count)
    : gpu(builder),
      attention(parts),
      at(std::move(row)),
      threads(thread_count),
      maximum(gpu.Real(-HUGE_VAL)),
      weight_sum(gpu.Real(0)) {
  std::tie(from, to) = at.Key_range(attention.attend);
}

SCALAR ONLINE_SOFTMAX::Score(EXPR position, EXPR key, SCALAR dot) const {
  const SCALAR raw = at.At(attention.keys, key).With(attention.dot, dot).Value(attention.score);
  return Select(Within_guard(gpu.loop, from <= position && position < to), raw, raw.Like(-HUGE_VAL));
}

SCALAR ONLINE_SOFTMAX::Weigh(SCALARS& scores) const {
  SCALAR greatest;
  for (const SCALAR score : scores) greatest = greatest ? Max(greatest, score) : score;
  const SCALAR before = maximum.Get();
  greatest = Max(before, gpu.Combine_in_warp(OPCODE::MAX, greatest, 1, threads));
  maximum.Set(greatest);
  const SCALAR scale = Exp(before - Base_of(greatest));
  SCALAR sum = weight_sum.Get() * scale;
  for (SCALAR& score : scores) {
    score = Exp(score - Base_of(greatest));
    sum = sum + score;
  }
  weight_sum.Set(sum);
  return scale;
}

SCALAR Base_of(SCALAR maximum) { return Select(Equal(maximum, -HUGE_VAL), maximum.Like(0), maximum); }

SCALAR Weighted_mean(const BLOCK_BUILDER& gpu, const ATTENTION& attention, LOWERING& row, SCALAR sum,
                     SCALAR weight_sum) {
  const auto [from, to] = row.Key_range(attention.attend);
  const SCALAR has_weights = attention.Zeroes_nan() ? 0.0 < weight_sum : Within_guard(gpu.loop, from < to);
  return Select(has_weights, sum / weight_sum, sum.Like(0));
}

void For_each_query(BLOCK_BUILDER& gpu, const ATTENTION& attention, int64_t count,
                    const std::function<LOWERING(EXPR)>& row,
                    const std::function<void(EXPR, EXPR, const SCALARS&)>& write) {
  const TEAM warp = gpu.Team(WARP);
  const int64_t width = Run_width(gpu.body, {attention.query}, attention.depth, WARP, Size_of(DTYPE::F32));
  gpu.loop.For(warp.number, gpu.Int(count), gpu.Int(gpu.threads / WARP), gpu.Int(count), [&](EXPR number) {
    LOWERING at = row(number);
    gpu.Reduce_together(warp, at, attention.query);
    gpu.Distribute(warp, Volume(gpu.body, attention.depth) / width, [&](EXPR vector) {
      write(number, vector * width, RUN(gpu, at, attention.depth, vector, width).Values(attention.query));
    });
  });
}

}  // namespace air::codegen::gpu
