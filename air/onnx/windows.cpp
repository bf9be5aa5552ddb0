#include <algorithm>

#include "air/base/text.h"
#include "air/onnx/idioms.h"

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

INTS Window_list(ONNX_CALL& call, std::string_view name, size_t count, int64_t least) {
  return Checked_list(call.Ints(name, {}), name, count, least);
}

INTS Kernel_of(ONNX_CALL& call, NODE_PTR filter) {
  const EXPRS shape = filter.Shape();
  INTS kernel;
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    const auto size = shape[axis].Constant();
    if (!size) Fail("the filter {} needs a fixed size; give it with --dim", Shape_text(shape));
    kernel.push_back(*size);
  }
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
