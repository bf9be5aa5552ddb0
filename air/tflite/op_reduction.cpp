// Pools, reductions, and normalising a row by its length.
#include <bit>
#include <cmath>

#include "air/tflite/fixed_point.h"
#include "air/tflite/requantise.h"

namespace air::tflite {
namespace {

// Padding does not count. Levels are pooled as they are: the converter gives the output the input's scale.
template <bool IS_MEAN>
NODE_PTR Pooled(const TFLITE_CALL& call, NODE_PTR image,
                const std::function<SCALAR(SCALAR)>& finish = std::identity()) {
  const INTS sizes = Sizes_of(image);
  const bool is_quantised = call.Is_quantised();
  const auto along = [&](int axis) {
    const int64_t length = sizes[static_cast<size_t>(axis)];
    AXIS_WINDOW own =
        AXIS_WINDOW::Of(call.Byte(0), length, call.Positive(5 - axis, "size"), call.Positive(3 - axis, "stride"));
    // Taps that only ever meet padding are left out.
    const int64_t unused = std::max<int64_t>(own.before - (own.outputs - 1) * own.stride, 0);
    own.before -= unused;
    own.size = std::min(own.size - unused, length + own.before);
    return own;
  };
  const IMAGE_WINDOW window = {along(1), along(2)};
  const EXPRS shape = call.build.Glob().Ints(INTS{sizes[0], window[0].outputs, window[1].outputs, sizes[3]});
  return call.build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& at) {
    const DTYPE wide = is_quantised ? DTYPE::I32 : DTYPE::F32;
    const EXPRS taps = body.Glob().Ints(INTS{window[0].size, window[1].size});
    SCALAR result = body.Fold(IS_MEAN ? OPCODE::SUM : OPCODE::GREATEST, taps, [&](const EXPRS& tap) {
      EXPRS source = at;
      for (size_t i = 0; i < 2; ++i) source[i + 1] = window[i].Source(at[i + 1], tap[i]) - window[i].before;
      const EXPRS inside = Inside(source, image.Shape());
      const SCALAR element = Cast(body.Load(image, source, inside), wide);
      return IS_MEAN ? element : Select(Within_guard(body, inside), element, Literal(body, wide, Lowest(wide)));
    });
    if (IS_MEAN) {
      SCALAR count = result.Like(1);
      for (size_t i = 0; i < 2; ++i) {
        const EXPR first = at[i + 1] * window[i].stride - window[i].before;
        count = count * Cast(Value_of(body, Min(first + window[i].size, sizes[i + 1]) - Max(first, 0)), wide);
      }
      result = (is_quantised ? result + Select(0 < result, count / 2, -(count / 2)) : result) / count;
    }
    const ACTIVATION activation = call.Activation(5);
    return is_quantised ? OUTPUT_RANGE::Of(call.Output_levels(), activation).Saturated(result)
                        : Activated(finish(result), activation);
  });
}

template <bool IS_MEAN>
NODES Import_pool(const TFLITE_CALL& call) {
  return {Pooled<IS_MEAN>(call, call.Input(0, 4))};
}

NODES Import_l2_pool(const TFLITE_CALL& call) {
  call.Require_floats();
  return {Pooled<true>(call, call.build.Map({call.Input(0, 4)}, [](SCALAR x) { return x * x; }), Sqrt)};
}

// The function reduces the axes to size 1.
auto Reduction(const std::function<NODE_PTR(const TFLITE_CALL&, const INTS& axes)>& function) {
  return [function](const TFLITE_CALL& call) -> NODES {
    const size_t rank = call.Input(0).Rank();
    INTS axes = Mapped(call.Constant_ints(1), [&](int64_t axis) { return static_cast<int64_t>(Axis_of(axis, rank)); });
    Sort_unique(axes);
    const NODE_PTR result = function(call, axes);
    EXPRS shape = result.Shape();
    for (auto axis = axes.rbegin(); call.Byte(0) == 0 && axis != axes.rend(); ++axis)
      shape.erase(shape.begin() + *axis);
    return {call.build.Reshape(result, shape)};
  };
}

template <OPCODE FOLD>
NODE_PTR Extreme(const TFLITE_CALL& call, const INTS& axes) {
  return call.build.Reduce(FOLD, call.Input(0), axes);
}

// Converters multiply the sizes of a shape with it, so it is written out.
NODE_PTR Multiplied(const TFLITE_CALL& call, const INTS& axes) {
  constexpr int64_t MAX_FACTORS = 64;
  NODE_PTR x = call.Input(0);
  if (Size_of(x.Dtype()) < 4) call.Require_floats();
  for (const int64_t axis : axes) {
    EXPRS shape = x.Shape();
    const int64_t length = std::exchange(shape.begin()[axis], call.build.Glob().Int(1)).Evaluate({});
    if (length > MAX_FACTORS)
      Fail("it has {} factors along an axis, which is past the limit of {}", length, MAX_FACTORS);
    x = call.build.Compute(shape, [&](BODY_BUILDER& body, EXPRS at) {
      SCALAR product = Literal(body, x.Dtype(), 1);
      for (int64_t i = 0; i < length; ++i) {
        at.begin()[axis] = body.Glob().Int(i);
        product = product * body.Load(x, at);
      }
      return product;
    });
  }
  return x;
}

// For a mean of bytes, the count goes into the multiplier.
template <bool IS_MEAN>
NODE_PTR Summed(const TFLITE_CALL& call, const INTS& axes) {
  TENSOR_BUILDER& build = call.build;
  const NODE_PTR x = call.Input(0);
  if (!call.Is_quantised()) return IS_MEAN ? build.Mean(x, axes) : build.Reduce(OPCODE::SUM, x, axes);
  const LEVELS input = call.Input_levels(0);
  int64_t count = 1;
  for (const int64_t axis : axes) count *= Sizes_of(x)[static_cast<size_t>(axis)];
  MULTIPLIER multiplier = MULTIPLIER::Of(static_cast<double>(input.scale) / call.Output_levels().scale);
  if (IS_MEAN && count > 0) {
    const int bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(count))) - 1;
    const int shift = std::min({bits, 32, 31 + multiplier.exponent});
    multiplier = {(multiplier.fraction << shift) / count, multiplier.exponent - shift};
  }
  const NODE_PTR sums =
      build.Reduce(OPCODE::SUM, build.Map({x}, [](SCALAR level) { return Cast(level, DTYPE::I32); }), axes);
  return build.Map({sums}, [&](SCALAR sum) {
    return Requantised(sum - static_cast<double>(input.zero * count), 255 * count, multiplier,
                       OUTPUT_RANGE::Of(call.Output_levels()));
  });
}

template <OPCODE FOLD>
NODES Import_arg_extreme(const TFLITE_CALL& call) {
  const NODE_PTR x = call.Input(0);
  const size_t axis = Axis_of(call.Constant_int(1), x.Rank());
  const NODE_PTR best = call.build.Reduce(FOLD, x, {static_cast<int64_t>(axis)});
  EXPRS shape = x.Shape();
  shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  return {call.build.Compute(shape, [&](BODY_BUILDER& body, EXPRS at) {
    at.insert(at.begin() + static_cast<ptrdiff_t>(axis), body.Glob().Int(0));
    const SCALAR wanted = body.Load(best, at);
    const EXPR length = x.Shape()[axis];
    const SCALAR first = body.Fold(OPCODE::LEAST, EXPRS{length}, [&](const EXPRS& own) {
      at[axis] = own[0];
      return Cast(Select(Equal(body.Load(x, at), wanted), Value_of(body, own[0]), Value_of(body, length - 1)),
                  DTYPE::I32);
    });
    return Cast(first, call.Output_record().Dtype());
  })};
}

NODES Import_l2_normalization(const TFLITE_CALL& call) {
  TENSOR_BUILDER& build = call.build;
  const NODE_PTR x = call.Input(0);
  if (call.Activation(0) != ACTIVATION::NONE) Fail("it cannot have a fused activation");
  const bool is_quantised = call.Is_quantised();
  const auto value = [&](SCALAR own) { return is_quantised ? Centred(own, call.Input_levels(0)) : own; };
  const NODE_PTR sums =
      build.Reduce(OPCODE::SUM, build.Map({x}, [&](SCALAR own) { return value(own) * value(own); }), Last_axis(x));
  if (!is_quantised) return {build.Map({x, sums}, [](SCALAR own, SCALAR sum) { return own / Max(Sqrt(sum), 1e-6); })};
  const auto part = [&](SCALAR FIXED_FACTOR::*member) {
    return build.Map({sums}, [&](SCALAR sum) { return Fixed_reciprocal_root(Cast(sum, DTYPE::I64)).*member; });
  };
  return {build.Map({x, part(&FIXED_FACTOR::fraction), part(&FIXED_FACTOR::exponent)},
                    [&](SCALAR own, SCALAR fraction, SCALAR exponent) {
                      return OUTPUT_RANGE::Of(call.Output_levels())
                          .Saturated(Fixed_scale(Cast(value(own), DTYPE::I64), fraction, exponent + 7));
                    })};
}

}  // namespace

OPERATORS Reduction_operators() {
  return {
      {"ARG_MAX", 0, Import_arg_extreme<OPCODE::GREATEST>},
      {"ARG_MIN", 0, Import_arg_extreme<OPCODE::LEAST>},
      {"AVERAGE_POOL_2D", 5, Import_pool<true>},
      {"L2_NORMALIZATION", 12, Import_l2_normalization},
      {"L2_POOL_2D", 5, Import_l2_pool},
      {"MAX_POOL_2D", 5, Import_pool<false>},
      {"MEAN", 27, Reduction(Summed<true>)},
      {"REDUCE_ALL", 27, Reduction(Extreme<OPCODE::LEAST>)},
      {"REDUCE_ANY", 27, Reduction(Extreme<OPCODE::GREATEST>)},
      {"REDUCE_MAX", 27, Reduction(Extreme<OPCODE::GREATEST>)},
      {"REDUCE_MIN", 27, Reduction(Extreme<OPCODE::LEAST>)},
      {"REDUCE_PROD", 27, Reduction(Multiplied)},
      {"SUM", 27, Reduction(Summed<false>)},
  };
}

}  // namespace air::tflite
