// Convolution and pooling.
#include <algorithm>

#include "air/base/text.h"
#include "air/onnx/call.h"

namespace air::onnx {
namespace {

std::vector<WINDOW> Read_windows(ONNX_CALL& call, const INTS& kernel) {
  const EXPRS shape = call.Input(0).Shape();
  const size_t rank = kernel.size();
  if (rank == 0 || shape.size() != rank + 2)
    Fail("a window of [{}] does not fit the input {}", Join(kernel), Shape_text(shape));
  const auto list = [&](std::string_view name, size_t count, int64_t least) {
    INTS values = name == "kernel" ? kernel : call.Ints(name, {});
    if (values.empty()) values.assign(count, least);
    if (values.size() != count ||
        !std::ranges::all_of(values, [&](int64_t value) { return value >= least && value <= DIM_DATA::LIMIT; })) {
      Fail("its {} [{}] must be {} numbers of at least {}", name, Join(values), count, least);
    }
    return values;
  };
  list("kernel", rank, 1);
  const INTS strides = list("strides", rank, 1);
  const INTS dilations = list("dilations", rank, 1);
  const EXPRS pads = call.Glob().Ints(list("pads", 2 * rank, 0));
  const std::string_view mode = call.String("auto_pad", "NOTSET");
  const bool is_same = mode == "SAME_UPPER" || mode == "SAME_LOWER";
  if (!is_same && !mode.empty() && mode != "NOTSET" && mode != "VALID") Fail("auto_pad {} is unknown", Quote(mode));

  std::vector<WINDOW> windows;
  for (size_t i = 0; i < rank; ++i) {
    WINDOW window{kernel[i], strides[i], dilations[i], pads[i], pads[i + rank]};
    if (is_same || mode == "VALID") {
      const EXPR size = shape[i + 2];
      const EXPR reach = (Ceil_div(size, strides[i]) - 1) * strides[i] + ((kernel[i] - 1) * dilations[i] + 1);
      const EXPR total = is_same ? Max(reach - size, 0) : size.Lift(0);
      window.pad_before = mode == "SAME_LOWER" ? total - total / 2 : total / 2;
      window.pad_after = total - window.pad_before;
    }
    windows.push_back(window);
  }
  return windows;
}

NODE_PTR Import_conv(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR filter = call.Input(1);
  const EXPRS filter_shape = filter.Shape();
  INTS kernel;
  for (size_t axis = 2; axis < filter_shape.size(); ++axis) {
    const auto size = filter_shape[axis].Constant();
    if (!size) Fail("the filter {} needs a fixed size; give it with --dim", Shape_text(filter_shape));
    kernel.push_back(*size);
  }
  if (call.Ints("kernel_shape", kernel) != kernel)
    Fail("kernel_shape does not match the filter {}", Shape_text(filter_shape));
  const NODE_PTR result = build.Conv(call.Input(0), filter, Read_windows(call, kernel), call.Int("group", 1));
  if (!call.Has_input(2)) return result;
  EXPRS bias_shape(result.Rank() - 1, call.Glob().Int(1));
  bias_shape[0] = filter_shape[0];
  return build.Map({result, build.Reshape(call.Input(2), bias_shape)}, [](SCALAR x, SCALAR bias) { return x + bias; });
}

// The geometry of a pooling operator.
class POOL {
 public:
  // Gets the index into the input, and the guard that is true off the padding.
  using TERM = std::function<SCALAR(const EXPRS& at, const EXPRS& guard)>;

  explicit POOL(ONNX_CALL& call)
      : _input(call.Input(0).Shape()), _windows(Read_windows(call, call.Ints("kernel_shape", {}))), _output(_input) {
    for (size_t i = 0; i < _windows.size(); ++i) {
      _output[i + 2] = _windows[i].Outputs(_input[i + 2], call.Int("ceil_mode", 0) != 0);
      call.Glob().Require(_output[i + 2],
                          fmt::format("the window is larger than the padded input {}", Shape_text(_input)));
      _sizes.push_back(call.Glob().Int(_windows[i].size));
    }
  }

  const EXPRS& Output_shape() const { return _output; }

  SCALAR Fold(BODY_BUILDER& body, OPCODE fold, const EXPRS& index, const TERM& term) const {
    return body.Fold(fold, _sizes, [&](const EXPRS& offset) {
      EXPRS at = index;
      for (size_t i = 0; i < _windows.size(); ++i) {
        at[i + 2] = index[i + 2] * _windows[i].stride + offset[i] * _windows[i].dilation - _windows[i].pad_before;
      }
      return term(at, Inside(at, _input));
    });
  }

  // How many points of the window an average divides by. With ceil_mode a window can reach past the padding too.
  SCALAR Count(BODY_BUILDER& body, const EXPRS& index, bool counts_padding) const {
    EXPR count = body.Glob().Int(1);
    for (size_t i = 0; i < _windows.size(); ++i) {
      const WINDOW& window = _windows[i];
      const EXPR start = index[i + 2] * window.stride - window.pad_before;
      const EXPR end = counts_padding ? _input[i + 2] + window.pad_after : _input[i + 2];
      const EXPR last = Min(Ceil_div(end - start, window.dilation), window.size);
      count = count * (counts_padding ? last : last - Max(Ceil_div(-start, window.dilation), 0));
    }
    return Value_of(body, count);
  }

 private:
  EXPRS _input;
  std::vector<WINDOW> _windows;
  EXPRS _output;
  EXPRS _sizes;
};

NODE_PTR Import_max_pool(ONNX_CALL& call) {
  const POOL pool(call);
  const NODE_PTR x = call.Input(0);
  const NODE_PTR peaks = call.Builder().Compute(pool.Output_shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    const SCALAR peak = pool.Fold(body, OPCODE::GREATEST, index, [&](const EXPRS& at, const EXPRS& guard) {
      return Select(Within_guard(body, guard), body.Load(x, at, guard), Literal(body, x.Dtype(), Lowest(x.Dtype())));
    });
    return Cast(peak, x.Dtype());
  });
  if (!call.Wants_output(1)) return peaks;

  call.Set_output(1, call.Builder().Compute(pool.Output_shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    const SCALAR first = pool.Fold(body, OPCODE::LEAST, index, [&](const EXPRS& at, const EXPRS& guard) {
      const SCALAR is_peak =
          Apply(OPCODE::AND, {Within_guard(body, guard), Equal(body.Load(x, at, guard), body.Load(peaks, index))});
      return Select(is_peak, Value_of(body, x.Type().Bare().Offset(at)),
                    Literal(body, DTYPE::I64, Highest(DTYPE::I64)));
    });
    if (call.Int("storage_order", 0) == 0) return first;
    // Column-major order reverses the spatial axes.
    const EXPRS shape = x.Shape();
    SCALAR rest = first;
    SCALAR position = first.Like(0);
    for (size_t axis = shape.size(); axis-- > 2;) {
      const SCALAR size = Value_of(body, shape[axis]);
      position = position * size + Apply(OPCODE::REM, {rest, size});
      rest = rest / size;
    }
    return rest * Value_of(body, call.Glob().Product(std::span(shape).subspan(2))) + position;
  }));
  return peaks;
}

NODE_PTR Import_average_pool(ONNX_CALL& call) {
  const POOL pool(call);
  const NODE_PTR x = call.Input(0);
  return call.Builder().Compute(pool.Output_shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    const SCALAR total = pool.Fold(body, OPCODE::SUM, index,
                                   [&](const EXPRS& at, const EXPRS& guard) { return body.Load(x, at, guard); });
    return Cast(total / Cast(pool.Count(body, index, call.Int("count_include_pad", 0) != 0), total.Dtype()), x.Dtype());
  });
}

}  // namespace

OPERATORS Window_operators() {
  return {{"AveragePool", Import_average_pool}, {"Conv", Import_conv}, {"MaxPool", Import_max_pool}};
}

}  // namespace air::onnx
