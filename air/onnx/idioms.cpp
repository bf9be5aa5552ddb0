#include "air/onnx/idioms.h"

#include <algorithm>

#include "air/base/text.h"

namespace air::onnx {
namespace {

INTS Checked_list(INTS values, std::string_view name, size_t count, int64_t least) {
  if (values.empty()) values.assign(count, least);
  if (values.size() != count ||
      !std::ranges::all_of(values, [&](int64_t value) { return value >= least && value <= DIM_DATA::LIMIT; })) {
    Fail("its {} [{}] must be {} numbers of at least {}", name, Join(values), count, least);
  }
  return values;
}

}  // namespace

NODE_PTR Converted(TENSOR_BUILDER& build, NODE_PTR input, DTYPE dtype) {
  return build.Map({input}, [&](SCALAR x) { return Cast(x, dtype); });
}

NODE_PTR Widened(TENSOR_BUILDER& build, NODE_PTR input) {
  return Is_half(input.Dtype()) ? Converted(build, input, DTYPE::F32) : input;
}

NODE_PTR Plus(TENSOR_BUILDER& build, NODE_PTR input, NODE_PTR addend) {
  return addend ? build.Map({input, addend}, [](SCALAR a, SCALAR b) { return a + b; }) : input;
}

NODE_PTR Rms_normalised(TENSOR_BUILDER& build, NODE_PTR input, const INTS& axes, double epsilon) {
  const NODE_PTR x = Widened(build, input);
  const NODE_PTR means = build.Mean(build.Map({x}, [](SCALAR value) { return value * value; }), axes);
  const NODE_PTR factors = build.Map({means}, [&](SCALAR mean) { return 1 / Sqrt(mean + epsilon); });
  return build.Map({x, factors}, [](SCALAR value, SCALAR factor) { return value * factor; });
}

NODE_PTR Sliced(TENSOR_BUILDER& build, NODE_PTR input, size_t axis, EXPR first, EXPR length) {
  return build.View(input, With(input.Shape(), axis, length),
                    [&](const EXPRS& index) { return With(index, axis, index[axis] + first); });
}

NODE_PTR Picked(TENSOR_BUILDER& build, NODE_PTR input, size_t axis, EXPR position) {
  return build.View(input, Chained({Part(input.Shape(), 0, axis), Part(input.Shape(), axis + 1)}),
                    [&](const EXPRS& index) {
                      return Chained({Part(index, 0, axis), {position}, Part(index, axis)});
                    });
}

NODE_PTR Reversed(TENSOR_BUILDER& build, NODE_PTR input, size_t axis) {
  return build.View(input, input.Shape(),
                    [&](const EXPRS& index) { return With(index, axis, input.Shape()[axis] - 1 - index[axis]); });
}

NODE_PTR Axis_moved(TENSOR_BUILDER& build, NODE_PTR input, size_t from, size_t to) {
  INTS order = Axes_from(0, input.Rank());
  order.erase(order.begin() + static_cast<ptrdiff_t>(from));
  order.insert(order.begin() + static_cast<ptrdiff_t>(to), static_cast<int64_t>(from));
  return build.Transpose(input, order);
}

NODE_PTR Along(TENSOR_BUILDER& build, NODE_PTR vector, NODE_PTR like, size_t axis) {
  if (vector.Type().Elements() == 1) return build.Reshape(vector, {});
  if (axis >= like.Rank()) Fail("{} has no axis {}", like.Type().Text(), axis);
  return build.Reshape(vector, With(EXPRS(like.Rank() - axis, build.Glob().Int(1)), 0, like.Shape()[axis]));
}

void Require_shape(TENSOR_BUILDER& build, NODE_PTR input, const EXPRS& shape, std::string_view role) {
  const auto complaint = [&] {
    return fmt::format("its {} must have the shape {}, not {}", role, Shape_text(shape), Shape_text(input.Shape()));
  };
  if (input.Rank() != shape.size()) Fail("{}", complaint());
  for (size_t axis = 0; axis < shape.size(); ++axis) build.Unify(input.Shape()[axis], shape[axis], complaint);
}

void Require_within(NODE_PTR indices, NODE_PTR data, size_t but) {
  const std::string reason = fmt::format("{} reaches past {}", Shape_text(indices.Shape()), Shape_text(data.Shape()));
  for (size_t axis = 0; axis < data.Rank(); ++axis) {
    if (axis != but) data.Glob().Require(data.Shape()[axis] - indices.Shape()[axis], reason);
  }
}

int64_t Fixed(EXPR size, std::string_view role) {
  const auto value = size.Constant();
  if (!value) Fail("{} is {}, but must be fixed; give it with --dim", role, size.Text());
  return *value;
}

EXPRS Part(const EXPRS& list, size_t from, size_t to) {
  to = std::min(to, list.size());
  return {list.begin() + static_cast<ptrdiff_t>(std::min(from, to)), list.begin() + static_cast<ptrdiff_t>(to)};
}

EXPRS Chained(std::initializer_list<EXPRS> lists) {
  EXPRS all;
  for (const EXPRS& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

EXPRS With(EXPRS list, size_t position, EXPR value) {
  list.at(position) = value;
  return list;
}

EXPR Data_index(BODY_BUILDER& body, NODE_PTR indices, const EXPRS& at, EXPR extent) {
  if (!Is_signed(indices.Dtype())) Fail("its indices are {}, not signed integers", Name_of(indices.Dtype()));
  if (indices.Type().Elements() == 0) return extent.Lift(0);
  const SCALAR index = Cast(body.Load(indices, at), DTYPE::I64);
  return body.Checked(Select(index < 0, index + Value_of(body, extent), index), extent);
}

EXPR Clamped_index(BODY_BUILDER& body, SCALAR position, EXPR extent) {
  const EXPR room = Max(extent, 1);
  return body.Checked(Min(Max(Cast(position, DTYPE::I64), 0), Value_of(body, room - 1)), room);
}

SCALAR Load_picked(BODY_BUILDER& body, NODE_PTR tensor, const EXPRS& index) {
  EXPRS guard;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const auto is_data = [&](NODE_ID var) { return body.Func().Node(var).Is(OPCODE::CHECK); };
    if (std::ranges::any_of(index[axis].Vars(), is_data)) guard.push_back(tensor.Shape()[axis] - 1);
  }
  return body.Load(tensor, index, guard);
}

SCALAR Load_single(BODY_BUILDER& body, NODE_PTR tensor) {
  if (tensor.Type().Elements() != 1) Fail("{} stands where one number should", tensor.Type().Text());
  return body.Load(tensor, EXPRS(tensor.Rank(), body.Glob().Int(0)));
}

SCALAR Number(BODY_BUILDER& body, EXPR value, DTYPE dtype) { return Cast(Value_of(body, value), dtype); }

SCALAR Coordinate(BODY_BUILDER& body, SCALAR position, const EXPRS& shape, EXPR axis) {
  SCALAR coordinate = position.Like(0);
  for (size_t i = 0; i < shape.size(); ++i) {
    const SCALAR step = Value_of(body, body.Glob().Product(Part(shape, i + 1)));
    coordinate = Select(Within_guard(body, {axis - static_cast<int64_t>(i)}),
                        Apply(OPCODE::REM, {position / step, Value_of(body, shape[i])}), coordinate);
  }
  return coordinate;
}

SCALAR Saturated(SCALAR value, DTYPE dtype) {
  const auto end = [&](NUMBER number) { return Convert(dtype, DTYPE::F64, number).real; };
  if (Size_of(dtype) >= Size_of(DTYPE::F32)) value = Cast(value, DTYPE::F64);
  return Cast(Clamp(value, end(Lowest(dtype)), end(Highest(dtype))), dtype);
}

SCALAR Cubic_weight(SCALAR distance, double a) {
  const SCALAR x = Abs(distance);
  return Select(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, Select(x < 2, a * (x - 1) * (x - 2) * (x - 2), x.Like(0)));
}

INTS Window_list(ONNX_CALL& call, std::string_view name, size_t count, int64_t least) {
  return Checked_list(call.Ints(name, {}), name, count, least);
}

INTS Kernel_of(ONNX_CALL& call, NODE_PTR filter) {
  const EXPRS shape = filter.Shape();
  INTS kernel = Mapped(Part(shape, 2), [&](EXPR size) {
    if (!size.Constant()) Fail("the filter {} needs a fixed size; give it with --dim", Shape_text(shape));
    return *size.Constant();
  });
  if (call.Ints("kernel_shape", kernel) != kernel) Fail("kernel_shape does not match the filter {}", Shape_text(shape));
  return kernel;
}

std::vector<WINDOW> Read_windows(ONNX_CALL& call, const EXPRS& shape, const INTS& kernel) {
  const size_t rank = kernel.size();
  if (rank == 0 || shape.size() != rank + 2)
    Fail("a window of [{}] does not fit the input {}", Join(kernel), Shape_text(shape));
  Checked_list(kernel, "kernel", rank, 1);
  const INTS strides = Window_list(call, "strides", rank, 1);
  const INTS dilations = Window_list(call, "dilations", rank, 1);
  const EXPRS pads = call.Glob().Ints(Window_list(call, "pads", 2 * rank, 0));
  const std::string_view mode = call.String("auto_pad", "NOTSET");
  const bool is_same = mode == "SAME_UPPER" || mode == "SAME_LOWER";
  if (!is_same && !mode.empty() && mode != "NOTSET" && mode != "VALID") Fail("auto_pad {} is unknown", Quote(mode));

  std::vector<WINDOW> windows;
  for (size_t i = 0; i < rank; ++i) {
    WINDOW window{kernel[i], strides[i], dilations[i], pads[i], pads[i + rank]};
    if (is_same || mode == "VALID") {
      const EXPR size = shape[i + 2];
      EXPR total = size.Lift(0);
      if (is_same) {
        window.outputs = Ceil_div(size, strides[i]);
        total = Max((window.outputs - 1) * strides[i] + ((kernel[i] - 1) * dilations[i] + 1) - size, 0);
      }
      window.pad_before = mode == "SAME_LOWER" ? total - total / 2 : total / 2;
      window.pad_after = total - window.pad_before;
    }
    windows.push_back(window);
  }
  return windows;
}

}  // namespace air::onnx
