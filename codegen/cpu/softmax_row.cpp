#include "codegen/cpu/softmax_row.h"

namespace air::codegen::cpu {

SCALAR Softmax_row(LOOP_BUILDER& loop, const ATTENTION& parts, LOWERING row, NODE_PTR scores, KEY_SPAN span) {
  const EXPR keys = parts.keys[0].Type().Bound();
  const KEY_SPAN own = row.Key_range(parts.attend);
  const auto clear = [&](EXPR from, EXPR to) {
    loop.Range(from, to, span.second, [&](EXPR key) { loop.Write(scores, key, Literal(loop, DTYPE::F32, 0)); });
  };
  const ACCUMULATOR maxima(loop, OPCODE::GREATEST);
  loop.Vectorised(own.second - own.first, [&](EXPR i) {
    const EXPR key = own.first + i;
    const SCALAR dot = loop.Read(scores, key);
    const SCALAR score = row.At(parts.keys, key).With(parts.dot, dot).Value(parts.score);
    loop.Write(scores, key, score);
    maxima.Add(score);
  });
  const SCALAR maximum = maxima.Total();
  const ACCUMULATOR weight_sums(loop, OPCODE::SUM);
  // The last vector is filled up with scores that weigh nothing: one scalar exponential costs as much as a vector.
  loop.Write(scores, own.second + loop.Lane(), Literal(loop, DTYPE::F32, Fold_identity(OPCODE::GREATEST, DTYPE::F32)));
  const EXPR vectors = Ceil_div(own.second - own.first, loop.Lanes());
  const SUMMATION summation(loop, OPCODE::SUM, weight_sums.Variables());
  summation.Range(keys.Lift(0), vectors, Ceil_div(keys, loop.Lanes()), 1, [&](EXPR vector) {
    const EXPR key = own.first + vector * loop.Lanes() + loop.Lane();
    const SCALAR weight = Exp(loop.Read(scores, key) - maximum);
    loop.Write(scores, key, weight);
    weight_sums.Add(weight);
  });
  clear(span.first, own.first);
  clear(own.second, span.second);
  const SCALAR weight_sum = weight_sums.Total();
  if (parts.Zeroes_nan()) loop.If(Is_nan(weight_sum), [&] { clear(own.first, own.second); });
  // The sum is at least 1, unless it is NaN or there are no keys.
  return Select(0 < weight_sum, 1 / weight_sum, parts.Zeroes_nan() ? weight_sum.Like(0) : weight_sum);
}

}  // namespace air::codegen::cpu
