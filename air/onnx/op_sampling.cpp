// Operators that read an image at places which data gives.
#include "air/onnx/idioms.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

struct TAP {
  SCALAR position;  // A whole number.
  SCALAR weight;
};
using TAPS = std::vector<TAP>;

TAPS Linear_taps(SCALAR at) {
  const SCALAR low = Floor(at);
  return {{low, 1 - (at - low)}, {low + 1, at - low}};
}

// Combines the weighted samples at every combination of the axes' taps. The image is 0 outside.
SCALAR Sampled(BODY_BUILDER& body, NODE_PTR image, const EXPRS& index, const std::vector<TAPS>& taps,
               OPCODE combiner = OPCODE::ADD) {
  if (index.size() == image.Rank()) return Widen(Load_picked(body, image, index));
  const EXPR size = image.Shape()[index.size()];
  SCALAR total;
  for (const TAP& tap : taps[index.size() - 2]) {
    const SCALAR inner =
        Sampled(body, image, Chained({index, {Clamped_index(body, tap.position, size)}}), taps, combiner);
    const SCALAR is_inside = And(0 <= tap.position, tap.position < Number(body, size, tap.position.Dtype()));
    const SCALAR term = Select(is_inside, inner * Cast(tap.weight, inner.Dtype()), inner.Like(0));
    total = total ? Apply(combiner, {total, term}) : term;
  }
  return total;
}

SCALAR Reflected(SCALAR at, SCALAR low, SCALAR high) {
  const SCALAR span = high - low;
  const SCALAR within = Apply(OPCODE::REM, {Abs(at - low), 2 * span});
  return Select(span <= 0, low, low + span - Abs(within - span));
}

TAPS Grid_taps(ONNX_CALL& call, SCALAR normal, SCALAR size) {
  const std::string_view mode = call.Choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = call.Choice("padding_mode", {"zeros", "border", "reflection"});
  const double margin = call.Int("align_corners", 0) != 0 ? 0 : 0.5;
  const SCALAR low = size.Like(-margin);
  const SCALAR high = size - 1 + margin;
  const auto padded = [&](SCALAR at) {
    return padding == "zeros" ? at : padding == "border" ? Min(Max(at, 0), size - 1) : Reflected(at, low, high);
  };
  const SCALAR at = margin == 0 ? (normal + 1) / 2 * (size - 1) : ((normal + 1) * size - 1) / 2;
  if (mode == "nearest") return {{padded(Apply(OPCODE::ROUND, {at})), at.Like(1)}};
  TAPS taps;
  if (mode.ends_with("cubic")) {
    // Only the taps are padded: a point just outside the image still has some inside.
    for (const double step : {-1, 0, 1, 2})
      taps.push_back({Floor(at) + step, Cubic_weight(Floor(at) + step - at, -0.75)});
  } else {
    taps = Linear_taps(Select(And(low <= at, at <= high), at, padded(at)));
  }
  for (TAP& tap : taps) tap.position = padded(tap.position);
  return taps;
}

NODE_PTR Import_grid_sample(ONNX_CALL& call) {
  constexpr size_t MAX_AXES = 3;
  const NODE_PTR given = call.Input(0);
  const NODE_PTR x = Is_float(given.Dtype()) ? given : Converted(call.Builder(), given, DTYPE::F64);
  const NODE_PTR grid = call.Input(1, x.Rank());
  const size_t axes = x.Rank() - Axis(2, x.Rank());
  if (axes > MAX_AXES) Fail("it samples along at most {} axes, not {}", MAX_AXES, axes);
  const EXPRS places = Part(grid.Shape(), 1, axes + 1);
  const EXPR count = call.Glob().Int(static_cast<int64_t>(axes));
  Require_shape(call.Builder(), grid, Chained({{x.Shape()[0]}, places, {count}}), "grid");
  return call.Builder().Compute(Chained({Part(x.Shape(), 0, 2), places}), [&](BODY_BUILDER& body, const EXPRS& index) {
    std::vector<TAPS> taps;
    for (size_t i = 0; i < axes; ++i) {
      // A grid lists the last axis first.
      const SCALAR normal =
          Widen(body.Load(grid, Chained({{index[0]}, Part(index, 2), {count - static_cast<int64_t>(i + 1)}})));
      taps.push_back(Grid_taps(call, normal, Number(body, x.Shape()[i + 2], normal.Dtype())));
    }
    return Cast(Sampled(body, x, Part(index, 0, 2), taps), given.Dtype());
  });
}

NODE_PTR Import_affine_grid(ONNX_CALL& call) {
  const NODE_PTR theta = call.Input(0);
  const EXPRS size = call.Sizes(1);
  const EXPRS places = Part(size, Axis(2, size.size()));
  const EXPR axes = call.Glob().Int(std::ssize(places));
  Require_shape(call.Builder(), theta, {size[0], axes, axes + 1}, "theta");
  return call.Builder().Compute(Chained({{size[0]}, places, {axes}}), [&](BODY_BUILDER& body, const EXPRS& index) {
    const auto factor = [&](EXPR column) {
      return Cast(body.Load(theta, {index[0], index.back(), column}), DTYPE::F64);
    };
    SCALAR sum = factor(axes);
    for (size_t i = 0; i < places.size(); ++i) {
      const SCALAR at = Number(body, index[i + 1], DTYPE::F64);
      const SCALAR length = Number(body, places[i], DTYPE::F64);
      // A single point lies at the centre, as in PyTorch, also with aligned corners.
      const SCALAR span = call.Int("align_corners", 0) != 0 ? Max(length - 1, 1) : length;
      const SCALAR normal = (2 * at + 1 - length) / span;
      sum = sum + factor(axes - static_cast<int64_t>(i + 1)) * normal;
    }
    return Cast(sum, theta.Dtype());
  });
}

// The bins of one region along one axis.
struct BINS {
  BINS(ONNX_CALL& call, BODY_BUILDER& body, EXPR region, size_t axis) {
    const std::string_view mode = "coordinate_transformation_mode";
    const bool is_shifted = (call.Opset() >= 16 || call.Attribute(mode) != nullptr) &&
                            call.Choice(mode, {"half_pixel", "output_half_pixel"}) == "half_pixel";
    const auto edge = [&](int64_t part) {
      return Widen(body.Load(call.Input(1), {region, region.Lift(part - static_cast<int64_t>(axis))})) *
                 call.Float("spatial_scale", 1) -
             (is_shifted ? 0.5 : 0);
    };
    start = edge(1);
    const SCALAR length = is_shifted ? edge(3) - start : Max(edge(3) - start, 1);
    width = length / static_cast<double>(Count(call, axis));
    const int64_t ratio = call.Int("sampling_ratio", 0);
    samples = ratio > 0 ? start.Like(static_cast<double>(ratio)) : Max(Apply(OPCODE::CEIL, {width}), 0);
  }

  static int64_t Count(ONNX_CALL& call, size_t axis) {
    return call.Count(axis == 0 ? "output_height" : "output_width", 1);
  }

  SCALAR start, width, samples;
};

NODE_PTR Import_roi_align(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0, 4);
  const EXPR regions = call.Input(2, 1).Shape()[0];
  Require_shape(build, call.Input(1), {regions, regions.Lift(4)}, "rois");
  const bool takes_max = call.Choice("mode", {"avg", "max"}) == "max";
  EXPRS shape = {regions, x.Shape()[1]};
  EXPRS most_samples;
  for (const size_t axis : {0U, 1U}) {
    shape.push_back(regions.Lift(BINS::Count(call, axis)));
    const NODE_PTR most = build.Compute({}, [&](BODY_BUILDER& body, const EXPRS&) {
      return Max(body.Fold(OPCODE::GREATEST, {&regions, 1},
                           [&](const EXPRS& at) { return Cast(BINS(call, body, at[0], axis).samples, DTYPE::I64); }),
                 0);
    });
    // A region may reach past the image, but not by this much.
    const EXPR bound = (x.Shape()[axis + 2] + 1) * 16;
    most_samples.push_back(call.Int("sampling_ratio", 0) > 0
                               ? regions.Lift(call.Count("sampling_ratio"))
                               : Measure(build, most, bound, call.Context().Size_name() + ".samples"));
  }
  return build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    const std::array bins = {BINS(call, body, index[0], 0), BINS(call, body, index[0], 1)};
    const EXPR image = Data_index(body, call.Input(2), {index[0]}, x.Shape()[0]);
    const SCALAR count = bins[0].samples * bins[1].samples;
    const DTYPE dtype = count.Dtype();
    const SCALAR total = body.Fold(takes_max ? OPCODE::GREATEST : OPCODE::SUM, most_samples, [&](const EXPRS& sample) {
      std::vector<TAPS> taps;
      SCALAR exists = Literal(body, DTYPE::BOOL, 1);
      SCALAR is_near = exists;
      for (const size_t axis : {0U, 1U}) {
        const BINS& own = bins[axis];
        const SCALAR step = Number(body, sample[axis], dtype);
        const SCALAR at =
            own.start + Number(body, index[axis + 2], dtype) * own.width + (step + 0.5) * own.width / own.samples;
        const SCALAR size = Number(body, x.Shape()[axis + 2], dtype);
        exists = And(exists, step < own.samples);
        is_near = And(is_near, And(-1 <= at, at <= size));
        taps.push_back(Linear_taps(Min(Max(at, 0), size - 1)));
      }
      const SCALAR value = Sampled(body, x, {image, index[1]}, taps, takes_max ? OPCODE::MAX : OPCODE::ADD);
      const SCALAR nothing = Literal(body, value.Dtype(), takes_max ? Lowest(value.Dtype()) : NUMBER{});
      return Select(exists, Select(is_near, value, value.Like(0)), nothing);
    });
    return Cast(takes_max ? Select(0 < count, total, total.Like(0)) : total / Max(count, 1), x.Dtype());
  });
}

// Gathers each tap's samples as channels, so that the rest is a convolution of one tap.
NODE_PTR Import_deform_conv(ONNX_CALL& call) {
  constexpr size_t MAX_AXES = 3;
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0);
  const NODE_PTR filter = call.Input(1);
  const auto windows = Read_windows(call, x.Shape(), Kernel_of(call, filter));
  if (windows.size() > MAX_AXES) Fail("it samples along at most {} axes, not {}", MAX_AXES, windows.size());
  const EXPRS kernel = Part(filter.Shape(), 2);
  const EXPR taps = call.Glob().Product(kernel);
  const EXPR groups = taps.Lift(call.Count("offset_group", 1));
  EXPRS places;
  for (size_t i = 0; i < windows.size(); ++i) places.push_back(windows[i].Outputs(x.Shape()[i + 2]));
  const auto with_channels = [&](EXPR channels) { return Chained({{x.Shape()[0], channels}, places}); };
  call.Glob().Require(-(x.Shape()[1] % groups), "its channels do not divide into offset groups");
  Require_shape(build, call.Input(2), with_channels(groups * taps * std::ssize(windows)), "offsets");
  if (call.Has_input(4)) Require_shape(build, call.Input(4), with_channels(groups * taps), "mask");

  const NODE_PTR samples = build.Compute(with_channels(x.Shape()[1] * taps), [&](BODY_BUILDER& body,
                                                                                 const EXPRS& index) {
    const EXPR channel = index[1] / taps;
    const EXPRS tap = Delinearize(index[1] % taps, kernel);
    const EXPR own = channel / (x.Shape()[1] / groups) * taps + index[1] % taps;
    std::vector<TAPS> around;
    for (size_t i = 0; i < windows.size(); ++i) {
      const SCALAR offset =
          Widen(body.Load(call.Input(2), With(index, 1, own * std::ssize(windows) + static_cast<int64_t>(i))));
      const EXPR plain = index[i + 2] * windows[i].stride + tap[i] * windows[i].dilation - windows[i].pad_before;
      around.push_back(Linear_taps(Number(body, plain, offset.Dtype()) + offset));
    }
    const SCALAR value = Sampled(body, x, {index[0], channel}, around);
    return Cast(call.Has_input(4) ? value * Widen(body.Load(call.Input(4), With(index, 1, own))) : value, x.Dtype());
  });
  const NODE_PTR flat = build.Reshape(
      filter, Chained({{filter.Shape()[0], filter.Shape()[1] * taps}, EXPRS(windows.size(), taps.Lift(1))}));
  const NODE_PTR y = build.Conv(samples, flat, std::vector(windows.size(), WINDOW{1, 1, 1, taps.Lift(0), taps.Lift(0)}),
                                call.Int("group", 1));
  return call.Has_input(3) ? Plus(build, y, Along(build, call.Input(3), y, 1)) : y;
}

}  // namespace

OPERATORS Sampling_operators() {
  return {
      {"AffineGrid", Import_affine_grid},
      {"DeformConv", Import_deform_conv},
      {"GridSample", Import_grid_sample},
      {"RoiAlign", Import_roi_align},
  };
}

}  // namespace air::onnx
