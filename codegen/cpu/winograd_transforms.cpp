#include "codegen/cpu/winograd_transforms.h"

#include <algorithm>

#include "codegen/cpu/register_tile.h"

namespace air::codegen::cpu::winograd {
namespace {

// The value that an index picks. A schedule that unrolls the index's axis leaves nothing of the choice.
SCALAR Pick(BUILDER& build, const SCALARS& values, EXPR index) {
  SCALAR value = values[0];
  for (size_t i = 1; i < values.size(); ++i)
    value = Select(Within_guard(build, index >= static_cast<int64_t>(i)), values[i], value);
  return value;
}

}  // namespace

double Cycles_per_float(double live_bytes, const TARGET& target) {
  return live_bytes <= static_cast<double>(target.cache_bytes) / 4 ? 0.125 : 1;
}

// A value takes about ten operations.
double Transform_cycles(double values, const TARGET& target) {
  return values * (10.0 / (2 * target.lanes) + Cycles_per_float(values * 4, target));
}

bool Slides(const EXPRS& index, NODE_PTR position, NODE_PTR tap) {
  const auto uses_either = [&](EXPR at) { return at.Uses(tap.Id()) || at.Uses(position.Id()); };
  return tap.Type().Bound() == TAPS && std::ranges::count(index, position.Var() + tap.Var()) == 1 &&
         std::ranges::count_if(index, uses_either) == 1;
}

SCALARS Transform_input(const SCALARS& d, int64_t side) {
  if (side == 2) return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
  const SCALARS even = {d[4] - 4 * d[2], d[4] - d[2]};
  const SCALARS odd = {d[3] - 4 * d[1], d[3] - d[1]};
  const SCALAR outer = d[5] - d[3];
  return {4 * (d[0] - d[2]) + even[1], even[0] + odd[0],     even[0] - odd[0],
          even[1] + 2 * odd[1],        even[1] - 2 * odd[1], outer - 4 * odd[1]};
}

SCALARS Transform_filter(const SCALARS& g, int64_t side) {
  const SCALAR ends = g[0] + g[2];
  if (side == 2) return {g[0], (ends + g[1]) * 0.5, (ends - g[1]) * 0.5, g[2]};
  const SCALAR even = g[0] * (1.0 / 24) + g[2] * (1.0 / 6);
  const SCALAR odd = g[1] * (1.0 / 12);
  return {g[0] * 0.25, (ends + g[1]) * (-1.0 / 6), (ends - g[1]) * (-1.0 / 6), even + odd, even - odd, g[2]};
}

SCALARS Transform_result(const SCALARS& p, int64_t side) {
  if (side == 2) return {p[0] + p[1] + p[2], p[1] - p[2] + p[3]};
  const SCALARS even = {p[1] + p[2], p[3] + p[4]};
  const SCALARS odd = {p[1] - p[2], p[3] - p[4]};
  return {p[0] + even[0] + even[1], odd[0] + 2 * odd[1], even[0] + 4 * even[1], odd[0] + 8 * odd[1] + p[5]};
}

SCALARS Transposed_filter(const SCALARS& p, int64_t side) {
  const SCALAR inner = p[1] + p[2];
  if (side == 2) return {p[0] + inner * 0.5, (p[1] - p[2]) * 0.5, inner * 0.5 + p[3]};
  const SCALAR outer = p[3] + p[4];
  return {p[0] * 0.25 - inner * (1.0 / 6) + outer * (1.0 / 24), (p[2] - p[1]) * (1.0 / 6) + (p[3] - p[4]) * (1.0 / 12),
          (outer - inner) * (1.0 / 6) + p[5]};
}

SCALARS Transposed_result(const SCALARS& y, int64_t side) {
  if (side == 2) return {y[0], y[0] + y[1], y[0] - y[1], y[1]};
  const SCALARS even = {y[0] + y[2], y[0] + 4 * y[2]};
  const SCALARS odd = {y[1] + y[3], 2 * y[1] + 8 * y[3]};
  return {y[0], even[0] + odd[0], even[0] - odd[0], even[1] + odd[1], even[1] - odd[1], y[3]};
}

SCALAR Transformed(BUILDER& build, TRANSFORM transform, int64_t side, int64_t size, EXPR row, EXPR column,
                   const std::function<SCALAR(int64_t, int64_t)>& element) {
  SCALARS line;
  for (int64_t j = 0; j < size; ++j) {
    SCALARS down;
    for (int64_t i = 0; i < size; ++i) down.push_back(element(i, j));
    line.push_back(Pick(build, transform(down, side), row));
  }
  return Pick(build, transform(line, side), column);
}

PANELS::PANELS(TENSOR_BUILDER& build, const TARGET& target, EXPR rows, const EXPRS& shape,
               const TENSOR_BUILDER::ELEMENT& element)
    : _width(Choose_tile(target, rows, shape.back()).columns) {
  if (shape.back() % _width != 0) _width = shape.back().Range().max;
  EXPRS panels = shape;
  panels.back() = rows.Lift(_width);
  panels.insert(panels.begin() + 2, shape.back() / _width);
  _tensor = build.Compute(panels, [&](BODY_BUILDER& into, EXPRS at) {
    at.back() = at.back() + at[2] * _width;
    at.erase(at.begin() + 2);
    return element(into, at);
  });
}

SCALAR PANELS::Load(BODY_BUILDER& into, EXPRS index) const {
  const EXPR column = index.back();
  index.back() = column % _width;
  index.insert(index.begin() + 2, column / _width);
  return into.Load(_tensor, index);
}

}  // namespace air::codegen::cpu::winograd
