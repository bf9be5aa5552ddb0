#include "air/tensor/sequence.h"

#include <algorithm>

#include "air/tensor/control.h"

namespace air {
namespace {

// An i64 that orders as the value does.
SCALAR Sort_key(SCALAR x) {
  const auto integer = [&](int64_t value) { return Literal(x.Builder(), DTYPE::I64, NUMBER{.integer = value}); };
  if (x.Dtype() == DTYPE::U64) return Cast(x, DTYPE::I64) + integer(INT64_MIN);
  if (!Is_float(x.Dtype())) return Cast(x, DTYPE::I64);
  const SCALAR bits = Bitcast(Cast(x, DTYPE::F64), DTYPE::I64);
  return Select(Is_nan(x), integer(INT64_MAX), Select(bits < 0, integer(INT64_MIN) - bits, bits));
}

}  // namespace

NODE_PTR Filled(TENSOR_BUILDER& build, const EXPRS& shape, DTYPE dtype, double value) {
  return build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS&) { return Literal(body, dtype, value); });
}

NODE_PTR Updated(TENSOR_BUILDER& build, NODE_PTR base, const EXPRS& points, size_t serial, const PLACER& update) {
  if (base.Type().Elements() == 0 || build.Glob().Product(points) == 0) return base;
  const NODE_PTR current = Mutable(build, base);
  FUNC_SCOPE func(build.Glob());
  BODY_BUILDER body(func);
  const AXES axes = body.New_axes(points);
  const PLACEMENT placement = update(body, current, axes.index);
  const auto closure = body.Finish(body.Place(current, placement.index, placement.value, serial), axes);

  // Shapes are sometimes computed this way, so small constants are folded. The copy is then never used.
  auto folded = closure;
  std::ranges::replace(folded.operands, current, base);
  return build.Compute(TENSOR_BUILDER::Is_folded(folded) ? folded : closure);
}

NODE_PTR Accumulated(TENSOR_BUILDER& build, OPCODE opcode, NODE_PTR input, size_t axis) {
  EXPRS points = input.Shape();
  const auto along = static_cast<ptrdiff_t>(axis);
  std::rotate(points.begin() + along, points.begin() + along + 1, points.end());
  points.back() = Max(points.back() - 1, 0);
  return Updated(build, input, points, 1, [&](BODY_BUILDER& body, NODE_PTR current, EXPRS index) -> PLACEMENT {
    std::rotate(index.begin() + along, index.end() - 1, index.end());
    const SCALAR before = body.Load(current, index);
    index[axis] = index[axis] + 1;
    return {index, Apply(opcode, {before, body.Load(current, index)})};
  });
}

NODE_PTR Sorted_positions(TENSOR_BUILDER& build, NODE_PTR input, EXPR count, bool is_descending) {
  EXPRS shape = input.Shape();
  const EXPR length = shape.back();
  shape.back() = Min(count, length);
  if (length == 1 || input.Type().Elements() == 0 || shape.back() == 0) return Filled(build, shape, DTYPE::I64, 0);
  const NODE_PTR keys = build.Map({input}, [&](SCALAR x) { return is_descending ? -1 - Sort_key(x) : Sort_key(x); });
  return build.Compute(shape, [&](BODY_BUILDER& body, EXPRS index) {
    const AXES key = body.New_axes({&length, 1});
    const EXPR rank = std::exchange(index.back(), key.index[0]);
    const NODE_PTR value = body.Load(keys, index).Node();
    return SCALAR(body, body.Make(OPCODE::RANKED, value.Type(), {value, key.nodes[0]}, body.Fields().Expr(rank)));
  });
}

NODE_PTR True_positions(TENSOR_BUILDER& build, NODE_PTR flags, EXPR bound, const std::string& name) {
  const EXPR length = flags.Shape()[0];
  const NODE_PTR ones = build.Map({flags}, [](SCALAR flag) { return Cast(flag, DTYPE::I64); });
  const NODE_PTR counts = Accumulated(build, OPCODE::ADD, ones, 0);
  // A false one goes to the place of the next true one, which overwrites it.
  const NODE_PTR positions = Updated(build, Filled(build, {length + 1}, DTYPE::I64, 0), {length}, 1,
                                     [&](BODY_BUILDER& body, NODE_PTR, const EXPRS& at) -> PLACEMENT {
                                       const SCALAR before = body.Load(counts, at) - body.Load(ones, at);
                                       return {{body.Checked(before, length + 1)}, Value_of(body, at[0])};
                                     });
  const EXPR count = Measure(build, build.Reduce(OPCODE::SUM, ones, {0}), Min(bound, length), name);
  return build.View(positions, {count}, [](EXPRS index) { return index; });
}

}  // namespace air
