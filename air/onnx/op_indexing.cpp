// Operators that pick, cut and join.
#include <algorithm>

#include "air/onnx/idioms.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

NODE_PTR Import_gather(ONNX_CALL& call) {
  const NODE_PTR data = call.Input(0);
  const NODE_PTR indices = call.Input(1);
  const auto axis = static_cast<ptrdiff_t>(Axis(call.Int("axis", 0), data.Rank()));
  const EXPRS picks = indices.Shape();
  EXPRS shape = data.Shape();
  const EXPR extent = shape[static_cast<size_t>(axis)];
  shape.insert(shape.erase(shape.begin() + axis), picks.begin(), picks.end());
  return call.Builder().Compute(shape, [&](BODY_BUILDER& body, EXPRS index) {
    const auto first = index.begin() + axis;
    const EXPR picked = Data_index(body, indices, {first, first + std::ssize(picks)}, extent);
    index.insert(index.erase(first, first + std::ssize(picks)), picked);
    return Load_picked(body, data, index);
  });
}

NODE_PTR Import_gather_elements(ONNX_CALL& call) {
  const NODE_PTR data = call.Input(0);
  const NODE_PTR indices = call.Input(1, data.Rank());
  const size_t axis = Axis(call.Int("axis", 0), data.Rank());
  Require_within(indices, data, axis);
  return call.Builder().Compute(indices.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    return Load_picked(body, data, With(index, axis, Data_index(body, indices, index, data.Shape()[axis])));
  });
}

NODE_PTR Import_gather_nd(ONNX_CALL& call) {
  const NODE_PTR data = call.Input(0);
  const NODE_PTR indices = call.Input(1);
  const EXPRS from = data.Shape();
  EXPRS shape = indices.Shape();
  const auto complaint = [&] {
    return fmt::format("cannot index {} with {}", Shape_text(from), Shape_text(indices.Shape()));
  };
  const int64_t batch = call.Int("batch_dims", 0);
  const int64_t depth = shape.empty() ? 0 : shape.back().Constant().value_or(0);
  if (batch < 0 || batch >= std::ssize(shape) || depth < 1 || depth > std::ssize(from) - batch) Fail("{}", complaint());
  for (size_t i = 0; i < static_cast<size_t>(batch); ++i) call.Builder().Unify(from[i], shape[i], complaint);
  shape.pop_back();
  const auto picks = std::ssize(shape);
  shape.insert(shape.end(), from.begin() + batch + depth, from.end());

  return call.Builder().Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    EXPRS source(index.begin(), index.begin() + batch);
    for (int64_t part = 0; part < depth; ++part) {
      EXPRS at(index.begin(), index.begin() + picks);
      at.push_back(call.Glob().Int(part));
      const EXPR extent = from[source.size()];
      source.push_back(Data_index(body, indices, at, extent));
    }
    source.insert(source.end(), index.begin() + picks, index.end());
    return Load_picked(body, data, source);
  });
}

// Clamps one end of a slice into [low, high], after counting a negative one from the end of the axis.
EXPR Slice_end(EXPR end, EXPR size, EXPR low, EXPR high) {
  // Exporters write INT64_MAX for "to the end", which arithmetic would overflow.
  if (end.Range().min >= TYPE_PTR::MAX_BYTES) return high;
  if (end.Range().max <= -TYPE_PTR::MAX_BYTES) return Min(low, high);
  if (end.Range().max < 0) return Min(Max(end + size, low), high);
  if (end.Is_nonnegative()) return Min(end, high);
  const EXPR is_negative = Min(Max(-end, 0), 1);
  return Min(Max(end + is_negative * size, low), high);
}

// The same for an end that is data. It is measured from `low`.
EXPR Measured_end(ONNX_CALL& call, NODE_PTR ends, size_t position, EXPR size, EXPR low, EXPR high) {
  const NODE_PTR clamped = call.Builder().Compute({}, [&](BODY_BUILDER& body, const EXPRS&) {
    const SCALAR end = Cast(body.Load(ends, {size.Lift(static_cast<int64_t>(position))}), DTYPE::I64);
    const SCALAR inside = Min(Select(end < 0, end + Value_of(body, size), end), Value_of(body, high));
    return Max(inside, Value_of(body, low)) - Value_of(body, low);
  });
  return Min(Measure(call.Builder(), clamped, size, call.Context().Size_name()) + low, high);
}

// How far a forward slice with fixed ends reaches, or less than 0 if it is empty. The difference of the clamped ends
// would repeat `size`, and so grow severalfold with each slice of a slice.
EXPR Fixed_span(int64_t start, int64_t end, EXPR size) {
  const auto place = [&](int64_t at) {
    if (at >= TYPE_PTR::MAX_BYTES) return size;
    if (at <= -TYPE_PTR::MAX_BYTES) return size.Lift(0);
    return at < 0 ? size + at : size.Lift(at);
  };
  const EXPR top = Min(place(end), size);
  return Min(top - place(start), top);
}

// The starts or the ends of a slice.
struct SLICE_ENDS {
  SLICE_ENDS(ONNX_CALL& call, std::string_view attribute, size_t position) {
    if (call.Has_input(position) && !call.Has_sizes(position)) {
      data = call.Input(position, 1);
      sizes.resize(
          static_cast<size_t>(std::min<int64_t>(Fixed(data.Shape()[0], "the number of ends"), TYPE_PTR::MAX_RANK + 1)));
    } else if (const auto known = call.Sizes(attribute, position)) {
      sizes = *known;
    } else {
      Fail("it has no {}", attribute);
    }
  }

  EXPR Clamped(ONNX_CALL& call, size_t i, EXPR size, EXPR low, EXPR high) const {
    return data ? Measured_end(call, data, i, size, low, high) : Slice_end(sizes[i], size, low, high);
  }

  std::optional<int64_t> Constant(size_t i) const { return data ? std::nullopt : sizes[i].Constant(); }

  NODE_PTR data;
  EXPRS sizes;
};

NODE_PTR Import_slice(ONNX_CALL& call) {
  GLOB_SCOPE& glob = call.Glob();
  const SLICE_ENDS starts(call, "starts", 1);
  const SLICE_ENDS ends(call, "ends", 2);
  const size_t count = starts.sizes.size();
  const INTS axes = call.Constant_ints("axes", 3).value_or(Axes_from(0, count));
  const INTS steps = call.Constant_ints("steps", 4).value_or(INTS(count, 1));
  if (ends.sizes.size() != count || axes.size() != count || steps.size() != count)
    Fail("its starts, ends, axes and steps differ in length");
  EXPRS shape = call.Input(0).Shape();
  Axes(axes, shape.size());
  EXPRS first(shape.size(), glob.Int(0));
  INTS stride(shape.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = Axis(axes[i], shape.size());
    const int64_t step = std::clamp(steps[i], -DIM_DATA::LIMIT, DIM_DATA::LIMIT);
    if (step == 0) Fail("a step is 0");
    const EXPR size = shape[axis];
    const EXPR high = step > 0 ? size : size - 1;
    first[axis] = starts.Clamped(call, i, size, glob.Int(0), high);
    const auto start = starts.Constant(i);
    const auto end = ends.Constant(i);
    const EXPR span = step < 0       ? first[axis] - ends.Clamped(call, i, size, glob.Int(-1), high)
                      : start && end ? Fixed_span(*start, *end, size)
                                     : ends.Clamped(call, i, size, glob.Int(0), high) - first[axis];
    shape[axis] = Max(Ceil_div(span, std::abs(step)), 0);
    stride[axis] = step;
  }
  return call.Builder().View(call.Input(0), shape, [&](EXPRS index) {
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = first[axis] + index[axis] * stride[axis];
    return index;
  });
}

NODE_PTR Import_split(ONNX_CALL& call) {
  const EXPRS shape = call.Input(0).Shape();
  const size_t axis = Axis(call.Int("axis", 0), shape.size());
  const EXPR total = shape[axis];
  const auto count = static_cast<int64_t>(call.Output_count());
  if (call.Int("num_outputs", count) != count)
    Fail("its num_outputs is {}, but it has {} outputs", call.Int("num_outputs"), count);
  EXPRS sizes = call.Sizes("split", 1).value_or(EXPRS{});
  if (sizes.empty()) {
    sizes.assign(call.Output_count(), Ceil_div(total, count));
    sizes.back() = total - sizes[0] * (count - 1);
  }
  const auto complaint = [&] {
    return fmt::format("cannot split {} into {} parts of sizes {}", total.Text(), count, Shape_text(sizes));
  };
  if (sizes.size() != call.Output_count()) Fail("{}", complaint());
  EXPR start = call.Glob().Int(0);
  for (const EXPR size : sizes) {
    if (!size.Is_nonnegative()) call.Glob().Require(size, complaint());
    start = start + size;
  }
  call.Builder().Unify(start, total, complaint);

  start = call.Glob().Int(0);
  for (size_t part = 0; part < sizes.size(); start = start + sizes[part++])
    call.Set_output(part, Sliced(call.Builder(), call.Input(0), axis, start, sizes[part]));
  return call.Output(0);
}

NODE_PTR Import_concat(ONNX_CALL& call) {
  return call.Builder().Concat(call.Inputs(),
                               Axis(call.Opset() < 4 ? call.Int("axis", 1) : call.Int("axis"), call.Input(0).Rank()));
}

}  // namespace

OPERATORS Indexing_operators() {
  return {{"Concat", Import_concat},      {"Gather", Import_gather}, {"GatherElements", Import_gather_elements},
          {"GatherND", Import_gather_nd}, {"Slice", Import_slice},   {"Split", Import_split}};
}

}  // namespace air::onnx
