// Resizing goes an axis at a time, through tables of where each result's samples lie and what they weigh.
#include <algorithm>
#include <cmath>

#include "air/base/diagnostic.h"
#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

constexpr int64_t MAX_ROUNDED_SIZE = 1 << 20;
constexpr int F32_DIGITS = 24;

// The fraction that the model's author wrote, such as 7/10, if it gives the same for all sizes up to `limit`.
std::optional<std::pair<int64_t, int64_t>> Simple_fraction(float scale, int64_t limit) {
  constexpr int64_t MAX_DENOMINATOR = 1000;
  for (int64_t denominator = 1; denominator <= MAX_DENOMINATOR; ++denominator) {
    const int64_t numerator = std::llround(static_cast<double>(scale) * static_cast<double>(denominator));
    const double ratio = static_cast<double>(numerator) / static_cast<double>(denominator);
    if (static_cast<float>(ratio) != scale) continue;
    // Past 2^23 a float has no fraction left to round.
    for (int64_t size = 1; ratio != scale && size <= limit && size * numerator < denominator << 23; ++size) {
      if (static_cast<int64_t>(static_cast<float>(size) * scale) != size * numerator / denominator) return std::nullopt;
    }
    return std::pair(numerator, denominator);
  }
  return std::nullopt;
}

// floor(size * scale) with the product rounded to f32, so that 10 * 0.7F is 7. It is one expression for fixed and
// symbolic sizes, and follows f32's rounding for sizes up to 2^20.
EXPR Scaled_size(EXPR size, double scale) {
  constexpr double MAX_SCALE = 1 << 24;
  if (std::isnan(scale) || scale < 1 / MAX_SCALE || scale >= MAX_SCALE) Fail("the scale {} is out of range", scale);
  const auto rounded = static_cast<float>(scale);
  const int64_t limit = std::min(size.Range().max, MAX_ROUNDED_SIZE);
  if (const auto fraction = Simple_fraction(rounded, limit)) return size * fraction->first / fraction->second;

  // The exact product, plus half of its last place in f32. That half doubles at each power of two.
  int exponent = 0;
  const auto mantissa = static_cast<int64_t>(std::ldexp(std::frexp(rounded, &exponent), F32_DIGITS));
  EXPR half_place = size.Lift(0);
  for (int64_t half = 1; half <= limit; half *= 2) {
    const int64_t first_size = ((half << F32_DIGITS) + mantissa - 1) / mantissa;
    half_place = half_place + Min(Max(size + (1 - first_size), 0), 1) * (half - half / 2);
  }
  return (size * mantissa + half_place) / (int64_t{1} << (F32_DIGITS - exponent));
}

struct RESIZED_AXIS {
  size_t axis;
  EXPR from, to;
  std::optional<double> scale = {};  // If it is not simply to / from.
  size_t roi_start = 0;
  size_t roi_end = 0;
};

class RESIZER {
 public:
  RESIZER(ONNX_CALL& call, bool is_old, std::vector<RESIZED_AXIS> axes)
      : _call(call),
        _build(call.Builder()),
        _axes(std::move(axes)),
        _is_old(is_old),
        _mode(call.Choice("mode", {"nearest", "linear", "bilinear", "cubic"})),
        _rounding(Choice("nearest_mode", "floor", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        _transform(Choice("coordinate_transformation_mode", "asymmetric",
                          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                           "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        _real(_mode != "nearest" && call.Input(0).Dtype() == DTYPE::F64 ? DTYPE::F64 : DTYPE::F32) {}

  NODE_PTR Resize() const {
    const DTYPE dtype = _call.Input(0).Dtype();
    NODE_PTR x = _call.Input(0);
    if (_mode != "nearest") x = Is_float(dtype) ? Widened(_build, x) : Converted(_build, x, DTYPE::F32);
    // Samples along the last axis are fetched one by one, so that is done while the tensor is at its smallest.
    std::vector<RESIZED_AXIS> axes = _axes;
    if (!axes.empty() && !(axes.back().from - axes.back().to).Is_nonnegative()) std::ranges::reverse(axes);
    for (const RESIZED_AXIS& axis : axes) {
      if (!Is_crop() && axis.from == axis.to && axis.scale.value_or(1) == 1) continue;
      _call.Glob().Require(axis.to, "a size is negative");
      _call.Glob().Require(axis.from - Min(axis.to, 1), "an empty axis cannot grow");
      x = _mode == "nearest" ? Nearest(x, axis) : Interpolated(x, axis);
      if (Is_crop()) x = Extrapolated(x, axis);
    }
    if (Is_float(dtype) || _mode == "nearest") return Converted(_build, x, dtype);
    return _build.Map({x}, [&](SCALAR value) { return Saturated(Apply(OPCODE::ROUND, {value}), dtype); });
  }

 private:
  bool Is_crop() const { return _transform == "tf_crop_and_resize"; }

  std::string_view Choice(std::string_view name, std::string_view old,
                          std::initializer_list<std::string_view> choices) const {
    return _is_old && _call.Attribute(name) == nullptr ? old : _call.Choice(name, choices);
  }

  // Where a position of the result lies in the input. Scales that change no length leave the input as it is.
  SCALAR Source(BODY_BUILDER& body, const RESIZED_AXIS& axis, EXPR position) const {
    const SCALAR x = Number(body, position, _real);
    const SCALAR source = Transformed(body, axis, x);
    if (Is_crop() || !axis.scale) return source;
    EXPRS is_unchanged;
    for (const RESIZED_AXIS& each : _axes)
      is_unchanged.insert(is_unchanged.end(), {each.to - each.from, each.from - each.to});
    return Select(Within_guard(body, is_unchanged), x, source);
  }

  // These are ONNX Runtime's operations, in f32. The file holds a rounded scale, and rounding the quotient undoes that:
  // in f64, 1 / 0.33333334 is below 3, and the nearest pixel would be the one before.
  SCALAR Transformed(BODY_BUILDER& body, const RESIZED_AXIS& axis, SCALAR x) const {
    const SCALAR from = Number(body, axis.from, _real);
    const SCALAR to = Number(body, axis.to, _real);
    const SCALAR scale = axis.scale ? x.Like(*axis.scale) : to / from;
    const auto shrunk = [&](SCALAR at) {
      if (axis.scale || _mode != "nearest") return at / scale;
      // From sizes, ONNX Runtime and PyTorch each miss some whole numbers. The median is exact unless both miss.
      const SCALAR runtime = at / scale;
      const SCALAR pytorch = at * (from / to);
      return Max(Min(runtime, pytorch), Min(Max(runtime, pytorch), at * from / to));
    };
    const auto if_single = [&](SCALAR single, SCALAR other) { return Select(Equal(to, 1), single, other); };
    if (_transform == "asymmetric") return shrunk(x);
    if (_transform == "tf_half_pixel_for_nn") return shrunk(x + 0.5);
    if (_transform == "align_corners") return if_single(x.Like(0), x * (from - 1) / (to - 1));
    if (Is_crop()) {
      const auto roi = [&](size_t at) {
        return Cast(body.Load(_call.Input(1), {axis.to.Lift(static_cast<int64_t>(at))}), _real);
      };
      const SCALAR start = roi(axis.roi_start);
      const SCALAR end = roi(axis.roi_end);
      return if_single((start + end) / 2 * (from - 1), start * (from - 1) + x * (end - start) * (from - 1) / (to - 1));
    }
    if (_transform == "half_pixel_symmetric") return from / 2 * (1 - to / (from * scale)) + (x + 0.5) / scale - 0.5;
    const SCALAR centred = shrunk(x + 0.5) - 0.5;
    return _transform == "half_pixel" ? centred : if_single(x.Like(0), centred);
  }

  NODE_PTR Nearest(NODE_PTR x, const RESIZED_AXIS& axis) const {
    const EXPRS shape = With(x.Shape(), axis.axis, axis.to);
    // Repeating each element a whole number of times needs no table.
    const int64_t times = (axis.to / axis.from).Constant().value_or(0);
    const bool is_even = _transform == "asymmetric" ? _rounding == "floor"
                                                    : _transform == "half_pixel" && _rounding.starts_with("round");
    if (is_even && times > 0 && axis.to == axis.from * times &&
        axis.scale.value_or(times) == static_cast<double>(times))
      return _build.View(x, shape,
                         [&](const EXPRS& index) { return With(index, axis.axis, index[axis.axis] / times); });

    const bool rounds_up = _rounding == "ceil" || (_is_old && axis.scale.value_or(1) < 1);
    const NODE_PTR places = _build.Compute({axis.to}, [&](BODY_BUILDER& body, const EXPRS& index) {
      const SCALAR at = Source(body, axis, index[0]);
      if (!_rounding.starts_with("round"))
        return Cast(Apply(rounds_up ? OPCODE::CEIL : OPCODE::FLOOR, {at}), DTYPE::I64);
      // ONNX Runtime's margin, within which the rounded scale may have missed a tie.
      constexpr double TIE = 1e-6;
      const SCALAR past_half = at - Floor(at) - 0.5;
      return Cast(Floor(at), DTYPE::I64) + Cast((_rounding.ends_with("floor") ? TIE : -TIE) < past_half, DTYPE::I64);
    });
    return _build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
      return body.Load(x,
                       With(index, axis.axis, Clamped_index(body, body.Load(places, {index[axis.axis]}), axis.from)));
    });
  }

  // By how much antialiasing narrows the filter's argument.
  double Narrowing(const RESIZED_AXIS& axis) const {
    if (_call.Int("antialias", 0) == 0) return 1;
    const auto size = [](EXPR length) { return static_cast<double>(Fixed(length, "a size that is antialiased")); };
    return std::clamp(axis.scale ? *axis.scale : size(axis.to) / size(axis.from), 1.0 / DIM_DATA::LIMIT, 1.0);
  }

  NODE_PTR Interpolated(NODE_PTR x, const RESIZED_AXIS& axis) const {
    constexpr int64_t MAX_WRITTEN_OUT = 4;
    const double narrowing = Narrowing(axis);
    const double lead = std::floor((_mode == "cubic" ? -2 : -1) / narrowing) + 1;
    const auto count = static_cast<int64_t>(2 - 2 * lead);
    const EXPR taps = axis.to.Lift(count);
    const bool excludes = _call.Int("exclude_outside", 0) != 0;
    const NODE_PTR firsts = _build.Compute({axis.to}, [&](BODY_BUILDER& body, const EXPRS& index) {
      return Cast(Floor(Source(body, axis, index[0])) + lead, DTYPE::I64);
    });
    NODE_PTR weights = _build.Compute({axis.to, taps}, [&](BODY_BUILDER& body, const EXPRS& index) {
      const SCALAR sample = Cast(body.Load(firsts, {index[0]}) + Value_of(body, index[1]), _real);
      const SCALAR distance = (sample - Source(body, axis, index[0])) * narrowing;
      const SCALAR weight =
          _mode == "cubic" ? Cubic_weight(distance, _call.Float("cubic_coeff_a", -0.75)) : Max(1 - Abs(distance), 0);
      return excludes ? Select(And(0 <= sample, sample < Number(body, axis.from, _real)), weight, weight.Like(0))
                      : weight;
    });
    if (excludes || narrowing < 1)
      weights = _build.Map({weights, _build.Reduce(OPCODE::SUM, weights, {1})},
                           [](SCALAR weight, SCALAR sum) { return weight / sum; });
    weights = Converted(_build, weights, x.Dtype());
    return _build.Compute(With(x.Shape(), axis.axis, axis.to), [&](BODY_BUILDER& body, const EXPRS& index) {
      const auto term = [&](const EXPRS& tap) {
        const EXPR sample =
            Clamped_index(body, body.Load(firsts, {index[axis.axis]}) + Value_of(body, tap[0]), axis.from);
        return body.Load(weights, {index[axis.axis], tap[0]}) * body.Load(x, With(index, axis.axis, sample));
      };
      if (count > MAX_WRITTEN_OUT) return body.Fold(OPCODE::SUM, {&taps, 1}, term);
      SCALAR sum = term({taps.Lift(0)});
      for (int64_t tap = 1; tap < count; ++tap) sum = sum + term({taps.Lift(tap)});
      return sum;
    });
  }

  NODE_PTR Extrapolated(NODE_PTR x, const RESIZED_AXIS& axis) const {
    return _build.Compute(x.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
      const SCALAR at = Source(body, axis, index[axis.axis]);
      return Select(And(0 <= at, at <= Number(body, axis.from - 1, _real)), body.Load(x, index),
                    Literal(body, x.Dtype(), _call.Float("extrapolation_value", 0)));
    });
  }

  ONNX_CALL& _call;
  TENSOR_BUILDER& _build;
  std::vector<RESIZED_AXIS> _axes;
  bool _is_old;  // Upsample, or Resize of opset 10.
  std::string_view _mode, _rounding, _transform;
  DTYPE _real;  // Of coordinates.
};

std::vector<RESIZED_AXIS> Resized_axes(ONNX_CALL& call, size_t given) {
  const EXPRS shape = call.Input(0).Shape();
  const INTS listed = call.Ints("axes", Axes_from(0, shape.size()));
  if (Axes(listed, shape.size()).size() != given) Fail("it needs {} scales or sizes, not {}", listed.size(), given);
  std::vector<RESIZED_AXIS> axes;
  for (size_t i = 0; i < given; ++i) {
    const size_t axis = Axis(listed[i], shape.size());
    axes.push_back({.axis = axis, .from = shape[axis], .to = {}, .roi_start = i, .roi_end = given + i});
  }
  if (call.String("coordinate_transformation_mode", "") == "tf_crop_and_resize")
    Require_shape(call.Builder(), call.Input(1), {call.Glob().Int(2 * std::ssize(axes))}, "roi");
  return axes;
}

std::vector<RESIZED_AXIS> By_scales(ONNX_CALL& call, size_t position) {
  std::vector<double> scales = call.Floats("scales");
  if (scales.empty()) {
    const HOST_TENSOR given = call.Constant(position);
    for (size_t i = 0; i < given.Elements(); ++i) scales.push_back(given.Real_at(i));
  }
  std::vector<RESIZED_AXIS> axes = Resized_axes(call, scales.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].scale = scales[i];
    axes[i].to = Scaled_size(axes[i].from, scales[i]);
  }
  return axes;
}

// Where data gives even these two sizes, the run checks that they stay. They would need bounds of their own, and the
// layers after this one need to know their channels.
void Keep_batch_and_channels(ONNX_CALL& call, std::vector<RESIZED_AXIS>& axes) {
  constexpr int64_t MAX_COLOURS = 4;
  const EXPRS shape = call.Input(0).Shape();
  if (shape.size() < 3 || axes.size() != shape.size() || call.Attribute("axes") != nullptr) return;
  const bool is_channels_last =
      shape.size() > 3 && shape.back().Constant() &&
      (!shape[1].Constant() || (shape.back().Range().max <= MAX_COLOURS && shape[1].Range().min > MAX_COLOURS));
  for (const size_t axis : {size_t{0}, is_channels_last ? shape.size() - 1 : 1}) {
    const EXPR size = axes[axis].to;
    if (!size.As_dim() || !size.Is_measured()) continue;
    for (const EXPR fact : {size - shape[axis], shape[axis] - size})
      call.Glob().Require(fact, "its sizes change the batch or the channels, which needs --const");
    axes[axis].to = shape[axis];
  }
}

std::vector<RESIZED_AXIS> By_sizes(ONNX_CALL& call) {
  const EXPRS sizes = call.Sizes(3);
  std::vector<RESIZED_AXIS> axes = Resized_axes(call, sizes.size());
  for (size_t i = 0; i < axes.size(); ++i) axes[i].to = sizes[i];
  Keep_batch_and_channels(call, axes);
  const std::string_view policy = call.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || axes.empty()) return axes;
  const auto size = [](EXPR length) { return static_cast<double>(Fixed(length, "a size whose aspect ratio is kept")); };
  const auto scales = Mapped(axes, [&](const RESIZED_AXIS& axis) { return size(axis.to) / size(axis.from); });
  const double scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
  for (RESIZED_AXIS& axis : axes) {
    axis.scale = scale;
    axis.to = axis.to.Lift(Convert(DTYPE::F64, DTYPE::I64, {.real = size(axis.from) * scale + 0.5}).integer);
  }
  return axes;
}

NODE_PTR Import_upsample(ONNX_CALL& call) { return RESIZER(call, true, By_scales(call, 1)).Resize(); }

NODE_PTR Import_resize(ONNX_CALL& call) {
  if (call.Opset() < 11) return Import_upsample(call);
  const bool has_sizes = call.Has_input(3) && call.Input(3).Type().Elements() != 0;
  return RESIZER(call, false, has_sizes ? By_sizes(call) : By_scales(call, 2)).Resize();
}

}  // namespace

OPERATORS Resize_operators() {
  return {
      {"Resize", Import_resize},
      {"Upsample", Import_upsample},
  };
}

}  // namespace air::onnx
