// The sum of (a - za)(b - zb) is that of ab, less zb times that of a, less za times that of b - zb. For weights the
// last sum is a constant, and zb is mostly 0.
#include "air/onnx/quantised.h"

#include <algorithm>

#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

// The same values in levels of this type. A zero point that is a constant 0 becomes null.
QUANTISED In_levels(TENSOR_BUILDER& build, QUANTISED tensor, DTYPE dtype) {
  const DTYPE own = tensor.levels.Dtype();
  if (!Is_byte(own)) Fail("it needs a tensor of bytes, not {}", tensor.levels.Type().Text());
  if (tensor.zero && tensor.zero.Dtype() != own)
    Fail("the zero point of {} is {}", tensor.levels.Type().Text(), tensor.zero.Type().Text());
  if (!tensor.zero) tensor.zero = build.Constant(own, 0);
  for (NODE_PTR* levels : {&tensor.levels, &tensor.zero}) {
    if (own != dtype) *levels = build.Map({*levels}, [&](SCALAR x) { return Cast(Cast(x, DTYPE::I32) + 128, dtype); });
  }
  const NODE_PTR zero = tensor.zero;
  if (zero.Is(OPCODE::CONSTANT) &&
      std::ranges::all_of(zero.Constant().Bytes(), [](auto byte) { return byte == decltype(byte){}; }))
    tensor.zero = {};
  return tensor;
}

NODE_PTR Scaled_by_zero(TENSOR_BUILDER& build, NODE_PTR sums, NODE_PTR zero) {
  return build.Map({sums, zero}, [](SCALAR sum, SCALAR level) { return sum * Cast(level, DTYPE::I32); });
}

NODE_PTR Minus(TENSOR_BUILDER& build, NODE_PTR sums, const NODES& excesses) {
  for (const NODE_PTR excess : excesses) sums = build.Map({sums, excess}, [](SCALAR a, SCALAR b) { return a - b; });
  return sums;
}

// Padding stands for 0, so its level is the zero point.
NODE_PTR Padded(TENSOR_BUILDER& build, const QUANTISED& input, std::vector<WINDOW>& windows) {
  EXPRS shape = input.levels.Shape();
  EXPRS before(shape.size(), build.Glob().Int(0));
  for (size_t i = 0; i < windows.size(); ++i) {
    before[i + 2] = std::exchange(windows[i].pad_before, before[0]);
    shape[i + 2] = before[i + 2] + shape[i + 2] + std::exchange(windows[i].pad_after, before[0]);
  }
  return build.Compute(shape, [&](BODY_BUILDER& body, EXPRS index) {
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = index[axis] - before[axis];
    const EXPRS guard = Inside(index, input.levels.Shape());
    const SCALAR level = body.Load(input.levels, index, guard);
    return input.zero ? Select(Within_guard(body, guard), level, Load_single(body, input.zero)) : level;
  });
}

// Floats would not overflow, so neither may the sums that replace them.
bool Can_multiply(const QUANTISED& left, const QUANTISED& right, EXPR depth) {
  constexpr int64_t MAX_DEPTH = INT32_MAX / (255 * 255);
  return left.levels && right.levels && Is_byte(left.levels.Dtype()) && Is_byte(right.levels.Dtype()) &&
         left.Is_uniform() && depth.Range().max <= MAX_DEPTH;
}

}  // namespace

bool QUANTISED::Is_uniform(std::optional<size_t> but) const {
  return std::ranges::all_of(NODES{zero, scale}, [&](NODE_PTR parameter) {
    if (!parameter || parameter.Type().Elements() == 1) return true;
    const size_t from_end = levels.Rank() - but.value_or(0);
    return but && parameter.Rank() >= from_end &&
           parameter.Type().Elements() == parameter.Shape()[parameter.Rank() - from_end];
  });
}

std::optional<std::pair<double, int64_t>> QUANTISED::Known_parameters() const {
  const auto is_known = [](NODE_PTR parameter) {
    return parameter.Is(OPCODE::CONSTANT) && parameter.Type().Elements() == 1;
  };
  if (!levels || !Is_byte(levels.Dtype()) || !is_known(scale) || (zero && !is_known(zero))) return std::nullopt;
  const auto value = [](NODE_PTR parameter) {
    return Read_element(parameter.Dtype(), parameter.Constant().Bytes().data());
  };
  constexpr double LARGE = 1e30;
  const bool is_ordinary = scale.Dtype() == DTYPE::F32 && value(scale).real > 1 / LARGE && value(scale).real < LARGE;
  if (!is_ordinary) return std::nullopt;
  return std::pair(value(scale).real, zero ? value(zero).integer : 0);
}

bool Is_weight(NODE_PTR tensor) {
  return std::ranges::all_of(Subtree(tensor), [](NODE_PTR node) {
    return node.Is(OPCODE::CONSTANT) || (node.Is(OPCODE::MAP) && Is_static(node.Func()));
  });
}

NODE_PTR Times_matrix(TENSOR_BUILDER& build, NODE_PTR x, NODE_PTR matrix) {
  const size_t last = Axis(-1, x.Rank());
  if (!Is_float(x.Dtype())) Fail("it needs a float tensor, not {}", x.Type().Text());
  Require_shape(build, x, With(x.Shape(), last, matrix.Shape()[1]), "input");
  return build.Compute(With(x.Shape(), last, matrix.Shape()[0]), [&](BODY_BUILDER& body, const EXPRS& at) {
    const AXES k = body.New_axes(Part(matrix.Shape(), 1));
    const SCALAR left = Cast(body.Load(x, With(at, last, k.index[0])), DTYPE::F32);
    return Cast(body.Fold(OPCODE::DOT, {left, body.Load(matrix, {at[last], k.index[0]})}, k.nodes), x.Dtype());
  });
}

NODE_PTR Centred(TENSOR_BUILDER& build, const QUANTISED& tensor) {
  if (Is_float(tensor.levels.Dtype())) Fail("{} is not quantised", tensor.levels.Type().Text());
  if (!tensor.zero) return Converted(build, tensor.levels, DTYPE::I32);
  return build.Map({tensor.levels, tensor.zero},
                   [](SCALAR level, SCALAR zero) { return Cast(level, DTYPE::I32) - Cast(zero, DTYPE::I32); });
}

NODE_PTR Times(TENSOR_BUILDER& build, NODE_PTR values, NODE_PTR scale) {
  return build.Map({values, scale},
                   [](SCALAR value, SCALAR step) { return Cast(value, DTYPE::F32) * Cast(step, DTYPE::F32); });
}

NODE_PTR Integer_matmul(TENSOR_BUILDER& build, const QUANTISED& left, const QUANTISED& right) {
  if (left.levels.Rank() < 2 || right.levels.Rank() < 2) {
    const NODE_PTR first = Centred(build, left);
    return build.Matmul(first, Centred(build, right));
  }
  const QUANTISED a = In_levels(build, left, DTYPE::U8);
  const QUANTISED b = In_levels(build, right, DTYPE::I8);
  const auto sum = [&](const QUANTISED& matrix, int64_t from_end) {
    return build.Reduce(OPCODE::SUM, Centred(build, matrix), {static_cast<int64_t>(matrix.levels.Rank()) - from_end});
  };
  NODES excesses;
  if (b.zero) excesses.push_back(Scaled_by_zero(build, sum({a.levels, {}}, 1), b.zero));
  if (a.zero) excesses.push_back(Scaled_by_zero(build, sum(b, 2), a.zero));
  return Minus(build, build.Matmul(a.levels, b.levels), excesses);
}

NODE_PTR Integer_conv(TENSOR_BUILDER& build, const QUANTISED& input, const QUANTISED& filter,
                      std::vector<WINDOW> windows, int64_t groups) {
  if (!input.Is_uniform()) Fail("its input must have one zero point");
  const QUANTISED a = In_levels(build, input, DTYPE::U8);
  const QUANTISED b = In_levels(build, filter, DTYPE::I8);
  const NODE_PTR padded = Padded(build, a, windows);
  const EXPRS shape = b.levels.Shape();
  // A depthwise convolution has no instruction on bytes to gain from, so its filter is centred at compile time.
  const bool is_centred = b.zero && shape[0] == groups && shape[1] == 1;
  NODE_PTR window_sums;
  if (b.zero && !is_centred) {
    const NODE_PTR ones = build.Broadcast(build.Constant(DTYPE::I8, 1), With(shape, 0, build.Glob().Int(groups)));
    window_sums = build.Conv(padded, ones, windows, groups);
  }
  const NODE_PTR sums =
      build.Conv(padded, is_centred ? Converted(build, Centred(build, b), DTYPE::I16) : b.levels, windows, groups);
  const auto by_feature = [&](NODE_PTR values) {
    return Along(build, build.Reshape(values, {values.Type().Elements()}), sums, 1);
  };
  NODES excesses;
  if (window_sums) {
    const auto in_group = [&](const EXPRS& index) { return With(index, 1, index[1] / (shape[0] / groups)); };
    excesses.push_back(Scaled_by_zero(build, build.View(window_sums, sums.Shape(), in_group), by_feature(b.zero)));
  }
  if (a.zero) {
    const NODE_PTR filter_sums = build.Reduce(OPCODE::SUM, Centred(build, b), Axes_from(1, shape.size()));
    excesses.push_back(Scaled_by_zero(build, by_feature(filter_sums), build.Reshape(a.zero, {})));
  }
  return Minus(build, sums, excesses);
}

QUANTISED Scaled_matmul(TENSOR_BUILDER& build, const QUANTISED& left, const QUANTISED& right) {
  if (!left.levels || left.levels.Rank() < 2 || !Can_multiply(left, right, left.levels.Shape().back()) ||
      right.levels.Rank() < 2 || !right.Is_uniform(right.levels.Rank() - 1))
    return {};
  const NODE_PTR scale = Times(build, left.scale, right.scale);
  return {Integer_matmul(build, left, right), {}, scale};
}

QUANTISED Scaled_conv(TENSOR_BUILDER& build, const QUANTISED& input, const QUANTISED& filter,
                      const std::vector<WINDOW>& windows, int64_t groups) {
  if (!filter.levels || !Can_multiply(input, filter, build.Glob().Product(Part(filter.levels.Shape(), 1))) ||
      !filter.Is_uniform(0))
    return {};
  const NODE_PTR scale = Times(build, input.scale, build.Reshape(filter.scale, {filter.scale.Type().Elements()}));
  const NODE_PTR sums = Integer_conv(build, input, filter, windows, groups);
  return {sums, {}, Along(build, scale, sums, 1)};
}

QUANTISED Transposed(TENSOR_BUILDER& build, QUANTISED matrix) {
  for (NODE_PTR* part : {&matrix.levels, &matrix.zero, &matrix.scale}) {
    if (!*part || part->Rank() == 0) continue;
    *part = part->Rank() == 2 ? build.Transpose(*part, {1, 0})
                              : build.Reshape(*part, {part->Shape()[0], build.Glob().Int(1)});
  }
  return matrix;
}

}  // namespace air::onnx
