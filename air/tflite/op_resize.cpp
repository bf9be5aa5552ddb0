// Resizing images. Where each pixel comes from is worked out at compile time, with TFLite's own roundings.
#include <cmath>

#include "air/base/text.h"
#include "air/tflite/requantise.h"

namespace air::tflite {
namespace {

struct RESIZED_AXIS {
  float Scale() const {
    const int64_t corner = aligns_corners && to > 1 ? 1 : 0;
    return static_cast<float>(from - corner) / static_cast<float>(to - corner);
  }

  int64_t from, to;
  bool aligns_corners, has_half_pixels;
};

// `field` is that of align_corners, which half_pixel_centers follows.
std::array<RESIZED_AXIS, 2> Resized_axes(const TFLITE_CALL& call, int field) {
  constexpr int64_t MAX_LENGTH = 1 << 16;
  const INTS image = Sizes_of(call.Input(0, 4));
  const INTS sizes = call.Constant_ints(1);
  if (sizes.size() != 2 || std::min({sizes[0], sizes[1], image[1], image[2]}) < 1 ||
      std::ranges::max(sizes) > MAX_LENGTH)
    Fail("it cannot resize [{}] to [{}]: a length must be from 1 to {}", Join(image), Join(sizes), MAX_LENGTH);
  const auto along = [&](size_t i) {
    return RESIZED_AXIS{image[i + 1], sizes[i], call.Byte(field) != 0, call.Byte(field + 1) != 0};
  };
  return {along(0), along(1)};
}

EXPRS Resized_shape(const TFLITE_CALL& call, const std::array<RESIZED_AXIS, 2>& axes) {
  const INTS image = Sizes_of(call.Input(0));
  return call.build.Glob().Ints(INTS{image[0], axes[0].to, axes[1].to, image[3]});
}

// A pixel of the input for each of the output. A whole factor needs no table.
class PIXEL_MAP {
 public:
  PIXEL_MAP(TENSOR_BUILDER& build, const RESIZED_AXIS& axis, INTS sources) : _length(axis.from) {
    _factor = std::max<int64_t>(axis.to / axis.from, 1);
    for (size_t i = 0; i < sources.size(); ++i) {
      sources[i] = std::clamp<int64_t>(sources[i], 0, axis.from - 1);
      if (_factor != 0 && sources[i] != static_cast<int64_t>(i) / _factor) _factor = 0;
    }
    if (_factor == 0) _table = Vector_of(build, DTYPE::I32, sources);
  }

  EXPR At(BODY_BUILDER& body, EXPR pixel) const {
    return _table ? body.Checked(body.Load(_table, {pixel}), pixel.Lift(_length)) : pixel / _factor;
  }

 private:
  int64_t _length, _factor;
  NODE_PTR _table;
};

NODES Import_resize_nearest(const TFLITE_CALL& call) {
  const auto axes = Resized_axes(call, 0);
  const auto maps = Mapped(axes, [&](const RESIZED_AXIS& axis) {
    INTS sources;
    while (std::ssize(sources) < axis.to) {
      const float position = (static_cast<float>(sources.size()) + (axis.has_half_pixels ? 0.5F : 0)) * axis.Scale();
      sources.push_back(static_cast<int64_t>(axis.aligns_corners ? std::round(position) : position));
    }
    return PIXEL_MAP(call.build, axis, sources);
  });
  return {call.build.Compute(Resized_shape(call, axes), [&](BODY_BUILDER& body, const EXPRS& at) {
    return body.Load(call.Input(0), {at[0], maps[0].At(body, at[1]), maps[1].At(body, at[2]), at[3]});
  })};
}

constexpr int64_t WHOLE_PIXEL = 1 << 10;  // For bytes, positions are in fixed point.

struct BLEND {
  static BLEND Of(TENSOR_BUILDER& build, const RESIZED_AXIS& axis, bool is_quantised) {
    const int64_t corner = axis.aligns_corners && axis.to > 1 ? 1 : 0;
    const int64_t step = (WHOLE_PIXEL * (axis.from - corner) + (axis.to - corner) / 2) / (axis.to - corner);
    const float half = axis.has_half_pixels ? 0.5F : 0;
    INTS lower;
    INTS upper;
    std::vector<NUMBER> shares;
    for (int64_t i = 0; i < axis.to; ++i) {
      const int64_t fixed = i * step + (axis.has_half_pixels ? step / 2 - WHOLE_PIXEL / 2 : 0);
      const double position = is_quantised ? static_cast<double>(fixed) / WHOLE_PIXEL
                                           : (static_cast<float>(i) + half) * axis.Scale() - half;
      lower.push_back(static_cast<int64_t>(position));
      upper.push_back(static_cast<int64_t>(std::ceil(position)));
      shares.push_back(is_quantised ? NUMBER{.integer = fixed - lower.back() * WHOLE_PIXEL}
                                    : NUMBER{.real = position - static_cast<double>(lower.back())});
    }
    return {{build, axis, lower},
            {build, axis, upper},
            build.Constant(HOST_TENSOR::Of(is_quantised ? DTYPE::I32 : DTYPE::F32, {axis.to}, shares))};
  }

  SCALAR At(BODY_BUILDER& body, EXPR pixel, const std::function<SCALAR(EXPR)>& value) const {
    const SCALAR share = body.Load(shares, {pixel});
    return value(lower.At(body, pixel)) * ((Is_float(share.Dtype()) ? 1 : WHOLE_PIXEL) - share) +
           value(upper.At(body, pixel)) * share;
  }

  PIXEL_MAP lower, upper;
  NODE_PTR shares;  // Of the upper pixel.
};

NODES Import_resize_bilinear(const TFLITE_CALL& call) {
  const auto axes = Resized_axes(call, 2);
  const bool is_quantised = call.Is_quantised();
  const auto blends = Mapped(axes, [&](const RESIZED_AXIS& axis) { return BLEND::Of(call.build, axis, is_quantised); });
  return {call.build.Compute(Resized_shape(call, axes), [&](BODY_BUILDER& body, const EXPRS& at) {
    const SCALAR sum = blends[0].At(body, at[1], [&](EXPR y) {
      return blends[1].At(body, at[2], [&](EXPR x) {
        return Cast(body.Load(call.Input(0), {at[0], y, x, at[3]}), is_quantised ? DTYPE::I32 : DTYPE::F32);
      });
    });
    return is_quantised ? Cast((sum + (sum >> 31) + 0x1p19) >> 20, DTYPE::I8) : sum;
  })};
}

}  // namespace

OPERATORS Resize_operators() {
  return {{"RESIZE_BILINEAR", 15, Import_resize_bilinear}, {"RESIZE_NEAREST_NEIGHBOR", 74, Import_resize_nearest}};
}

}  // namespace air::tflite
