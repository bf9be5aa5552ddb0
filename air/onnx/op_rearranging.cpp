// Operators that pad, repeat and mask, or move elements between axes.

#include "air/ir/expr_facts.h"
#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

EXPR Padded_index(std::string_view mode, EXPR at, EXPR size) {
  if (mode == "edge") return Min(Max(at, 0), size - 1);
  const EXPR period = Max(size * 2 - 2, 1);
  return Min(at % period, period - at % period);
}

// A negative amount cuts. As in PyTorch, a reflection may reach into what was cut, and only `wrap` cuts first.
// `fill` may be null.
NODE_PTR Padded(TENSOR_BUILDER& build, NODE_PTR input, const EXPRS& before, const EXPRS& after, std::string_view mode,
                NODE_PTR fill) {
  const EXPRS from = input.Shape();
  EXPRS shape;
  EXPRS kept;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    shape.push_back(Shortened(before[axis] + from[axis] + after[axis]));
    kept.push_back(Min(before[axis], 0) + from[axis] + Min(after[axis], 0));
    const std::string reason = fmt::format("too little of {} is left to pad", Shape_text(from));
    build.Glob().Require(shape.back(), reason);
    if (mode != "constant" && shape.back() != kept.back())
      build.Glob().Require((mode == "wrap" ? kept.back() : from[axis]) - 1, reason);
  }
  return build.Compute(shape, [&](BODY_BUILDER& body, EXPRS index) {
    for (size_t axis = 0; axis < from.size(); ++axis) {
      index[axis] = index[axis] - before[axis];
      if (mode == "constant" || shape[axis] == kept[axis]) continue;
      const EXPR cut = Max(-before[axis], 0);
      index[axis] =
          mode == "wrap" ? (index[axis] - cut) % kept[axis] + cut : Padded_index(mode, index[axis], from[axis]);
    }
    if (mode != "constant") return body.Load(input, index);
    const EXPRS inside = Inside(index, from);
    const SCALAR element = body.Load(input, index, inside);
    const SCALAR outside = fill ? Cast(Load_single(body, fill), input.Dtype()) : element.Like(0);
    return outside.Node() == element.Like(0).Node() ? element : Select(Within_guard(body, inside), element, outside);
  });
}

NODE_PTR Import_pad(ONNX_CALL& call) {
  const NODE_PTR x = call.Input(0);
  const INTS axes = call.Constant_ints("axes", 3).value_or(Axes_from(0, x.Rank()));
  const EXPRS pads = call.Sizes(call.Opset() < 2 ? "paddings" : "pads", 1).value_or(EXPRS{});
  if (pads.size() != 2 * Axes(axes, x.Rank()).size()) Fail("it needs {} pads, not {}", 2 * axes.size(), pads.size());
  EXPRS before(x.Rank(), call.Glob().Int(0));
  EXPRS after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    before[Axis(axes[i], x.Rank())] = pads[i];
    after[Axis(axes[i], x.Rank())] = pads[i + axes.size()];
  }
  NODE_PTR fill = call.Has_input(2) && call.Input(2).Type().Elements() != 0 ? call.Input(2) : NODE_PTR();
  if (call.Attribute("value") != nullptr) fill = call.Builder().Constant(x.Dtype(), call.Float("value", 0));
  return Padded(call.Builder(), x, before, after, call.Choice("mode", {"constant", "reflect", "edge", "wrap"}), fill);
}

NODE_PTR Import_center_crop_pad(ONNX_CALL& call) {
  const NODE_PTR x = call.Input(0);
  const INTS axes = call.Ints("axes", Axes_from(0, x.Rank()));
  const EXPRS sizes = call.Sizes(1);
  if (sizes.size() != Axes(axes, x.Rank()).size()) Fail("it needs {} sizes, not {}", axes.size(), sizes.size());
  EXPRS before(x.Rank(), call.Glob().Int(0));
  EXPRS after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = Axis(axes[i], x.Rank());
    const EXPR growth = sizes[i] - x.Shape()[axis];
    before[axis] = Max(growth, 0) / 2 - Max(-growth, 0) / 2;
    after[axis] = growth - before[axis];
  }
  return Padded(call.Builder(), x, before, after, "constant", {});
}

NODE_PTR Import_tile(ONNX_CALL& call) {
  const EXPRS from = call.Input(0).Shape();
  EXPRS shape = call.Sizes(1);
  if (shape.size() != from.size()) Fail("it needs {} repeats, not {}", from.size(), shape.size());
  for (size_t axis = 0; axis < from.size(); ++axis) {
    call.Glob().Require(shape[axis], "a number of repeats is negative");
    shape[axis] = shape[axis] * from[axis];
  }
  return call.Builder().View(call.Input(0), shape, [&](EXPRS index) {
    for (size_t axis = 0; axis < from.size(); ++axis) index[axis] = index[axis] % from[axis];
    return index;
  });
}

NODE_PTR Import_trilu(ONNX_CALL& call) {
  const NODE_PTR x = call.Input(0);
  const size_t row = Axis(-2, x.Rank());
  return call.Builder().Compute(x.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    const SCALAR diagonal = Value_of(body, index[row + 1] - index[row]);
    const SCALAR edge = call.Has_input(1) ? Cast(Load_single(body, call.Input(1)), DTYPE::I64) : diagonal.Like(0);
    const SCALAR element = body.Load(x, index);
    return Select(call.Int("upper", 1) != 0 ? edge <= diagonal : diagonal <= edge, element, element.Like(0));
  });
}

NODE_PTR Import_reverse_sequence(ONNX_CALL& call) {
  const NODE_PTR x = call.Input(0);
  const size_t batch = Axis(call.Int("batch_axis", 1), x.Rank());
  const size_t time = Axis(call.Int("time_axis", 0), x.Rank());
  Require_shape(call.Builder(), call.Input(1), {x.Shape()[batch]}, "lengths");
  return call.Builder().Compute(x.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    const SCALAR length = Cast(body.Load(call.Input(1), {index[batch]}), DTYPE::I64);
    const SCALAR step = Value_of(body, index[time]);
    return body.Load(x,
                     With(index, time, body.Checked(Select(step < length, length - 1 - step, step), x.Shape()[time])));
  });
}

NODE_PTR Import_depth_to_space(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const EXPRS from = call.Input(0, 4).Shape();
  const EXPR block = call.Glob().Int(call.Count("blocksize"));
  const EXPR channels = from[1] / (block * block);
  const bool is_depth_first = call.Choice("mode", {"DCR", "CRD"}) == "DCR";
  const EXPRS depth = is_depth_first ? EXPRS{block, block, channels} : EXPRS{channels, block, block};
  const NODE_PTR split = build.Reshape(call.Input(0), Chained({{from[0]}, depth, Part(from, 2)}));
  return build.Reshape(build.Transpose(split, is_depth_first ? INTS{0, 3, 4, 1, 5, 2} : INTS{0, 1, 4, 2, 5, 3}),
                       {from[0], channels, from[2] * block, from[3] * block});
}

NODE_PTR Import_space_to_depth(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const EXPRS from = call.Input(0, 4).Shape();
  const EXPR block = call.Glob().Int(call.Count("blocksize"));
  const NODE_PTR split =
      build.Reshape(call.Input(0), {from[0], from[1], from[2] / block, block, from[3] / block, block});
  return build.Reshape(build.Transpose(split, {0, 3, 5, 1, 2, 4}),
                       {from[0], from[1] * block * block, from[2] / block, from[3] / block});
}

}  // namespace

OPERATORS Rearranging_operators() {
  return {
      {"CenterCropPad", Import_center_crop_pad},
      {"DepthToSpace", Import_depth_to_space},
      {"Pad", Import_pad},
      {"ReverseSequence", Import_reverse_sequence},
      {"SpaceToDepth", Import_space_to_depth},
      {"Tile", Import_tile},
      {"Trilu", Import_trilu},
  };
}

}  // namespace air::onnx
