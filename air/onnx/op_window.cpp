// Convolution and pooling.
#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

NODE_PTR With_bias(ONNX_CALL& call, NODE_PTR result) {
  return call.Has_input(2) ? Plus(call.Builder(), result, Along(call.Builder(), call.Input(2), result, 1)) : result;
}

NODE_PTR Import_conv(ONNX_CALL& call) {
  const auto windows = Read_windows(call, call.Input(0).Shape(), Kernel_of(call, call.Input(1)));
  const int64_t groups = call.Int("group", 1);
  QUANTISED sums = Scaled_conv(call.Builder(), call.Levels(0), call.Levels(1), windows, groups);
  if (!sums.levels) return With_bias(call, call.Builder().Conv(call.Input(0), call.Input(1), windows, groups));
  if (call.Has_input(2)) sums.bias = Along(call.Builder(), call.Input(2), sums.levels, 1);
  return call.Dequantised(sums);
}

// How far a window reaches over this many steps.
EXPR Reach(const WINDOW& window, EXPR steps) {
  return (steps - 1) * window.stride + ((window.size - 1) * window.dilation + 1);
}

// Along each axis, where the result of a transposed convolution starts within all that its windows reach, and its size.
std::pair<EXPRS, EXPRS> Transposed_extent(ONNX_CALL& call, const std::vector<WINDOW>& windows) {
  const size_t rank = windows.size();
  const INTS extra = Window_list(call, "output_padding", rank, 0);
  const EXPRS asked = call.Glob().Ints(call.Ints("output_shape", {}));
  if (!asked.empty() && asked.size() < rank) Fail("its output_shape {} is too short", Shape_text(asked));
  const std::string_view mode = call.String("auto_pad", "NOTSET");
  std::pair<EXPRS, EXPRS> extent;
  for (size_t i = 0; i < rank; ++i) {
    const EXPR steps = call.Input(0).Shape()[i + 2];
    const EXPR whole = Reach(windows[i], steps) + extra[i];
    const bool is_sized = !asked.empty() || mode.starts_with("SAME");
    const EXPR size = !is_sized       ? whole - windows[i].pad_before - windows[i].pad_after
                      : asked.empty() ? steps * windows[i].stride
                                      : asked[asked.size() - rank + i];
    const EXPR cut = Max(whole - size, 0);
    call.Glob().Require(size, "its pads leave nothing of its result");
    extent.first.push_back(!is_sized ? windows[i].pad_before : mode == "SAME_UPPER" ? cut / 2 : cut - cut / 2);
    extent.second.push_back(size);
  }
  return extent;
}

// The places of the result that lie a stride apart take the same taps of the filter. So each such phase is a plain
// convolution, and all of them are one with that many times the features.
NODE_PTR Import_conv_transpose(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0);
  const NODE_PTR filter = call.Input(1);
  const auto windows = Read_windows(call, x.Shape(), Kernel_of(call, filter));
  const EXPR groups = call.Glob().Int(call.Count("group", 1));
  const EXPR features = filter.Shape()[1];
  const EXPR channels = filter.Shape()[0] / groups;
  Require_shape(build, filter, With(filter.Shape(), 0, x.Shape()[1]), "filter");
  EXPRS phases = {groups};
  EXPRS taps;
  std::vector<WINDOW> plain;
  for (const WINDOW& window : windows) {
    phases.push_back(groups.Lift(window.stride));
    taps.push_back(Ceil_div(Reach(window, groups.Lift(1)), window.stride));
    plain.push_back({taps.back().Range().max, 1, 1, taps.back() - 1, taps.back() - 1});
  }
  phases.push_back(features);
  const TYPE_PTR outputs = call.Glob().Tensor_type(x.Dtype(), phases);
  const NODE_PTR by_phase =
      build.Compute(Chained({{outputs.Elements(), channels}, taps}), [&](BODY_BUILDER& body, const EXPRS& index) {
        const EXPRS phase = Delinearize(index[0], phases);
        EXPRS at = {phase[0] * channels + index[1], phase.back()};
        EXPRS guard;
        for (size_t i = 0; i < windows.size(); ++i) {
          const EXPR offset = phase[i + 1] + (taps[i] - 1 - index[i + 2]) * windows[i].stride;
          at.push_back(offset / windows[i].dilation);
          guard.insert(guard.end(), {-(offset % windows[i].dilation), -at.back() + (windows[i].size - 1)});
        }
        return body.Load(filter, at, guard);
      });
  const NODE_PTR whole = build.Conv(x, by_phase, plain, groups.Range().max);

  const std::pair<EXPRS, EXPRS> extent = Transposed_extent(call, windows);
  const EXPRS shape = Chained({{x.Shape()[0]}, extent.second, {groups * features}});
  const NODE_PTR result = build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    EXPRS phase = {index.back() / features};
    EXPRS steps;
    for (size_t i = 0; i < windows.size(); ++i) {
      phase.push_back((index[i + 1] + extent.first[i]) % windows[i].stride);
      steps.push_back((index[i + 1] + extent.first[i]) / windows[i].stride);
    }
    phase.push_back(index.back() % features);
    return body.Load(whole, Chained({{index[0], outputs.Offset(phase)}, steps}), Inside(steps, Part(whole.Shape(), 2)));
  });
  return With_bias(call, Axis_moved(build, result, result.Rank() - 1, 1));
}

NODE_PTR Import_col2im(ONNX_CALL& call) {
  const NODE_PTR columns = call.Input(0, 3);
  const INTS kernel = call.Constant_ints(2);
  const TYPE_PTR block = call.Glob().Tensor_type(columns.Dtype(), call.Glob().Ints(kernel));
  const EXPRS shape = Chained({{columns.Shape()[0], columns.Shape()[1] / block.Elements()}, call.Sizes(1)});
  const auto windows = Read_windows(call, shape, kernel);
  EXPRS counts;
  for (size_t i = 0; i < windows.size(); ++i) counts.push_back(windows[i].Outputs(shape[i + 2]));
  const TYPE_PTR places = call.Glob().Tensor_type(columns.Dtype(), counts);
  Require_shape(call.Builder(), columns, {shape[0], shape[1] * block.Elements(), places.Elements()}, "columns");
  return call.Builder().Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    const SCALAR total = body.Fold(OPCODE::SUM, block.Shape(), [&](const EXPRS& tap) {
      EXPRS place;
      EXPRS on_stride;
      for (size_t i = 0; i < windows.size(); ++i) {
        const EXPR start = index[i + 2] + windows[i].pad_before - tap[i] * windows[i].dilation;
        place.push_back(start / windows[i].stride);
        on_stride.push_back(-(start % windows[i].stride));
      }
      return body.Load(columns, {index[0], index[1] * block.Elements() + block.Offset(tap), places.Offset(place)},
                       Chained({on_stride, Inside(place, counts)}));
    });
    return Cast(total, columns.Dtype());
  });
}

// The geometry of a pooling operator.
class POOL {
 public:
  // Gets the index into the input, and the guard that is true off the padding.
  using TERM = std::function<SCALAR(const EXPRS& at, const EXPRS& guard)>;

  explicit POOL(ONNX_CALL& call)
      : _input(call.Input(0).Shape()),
        _windows(Read_windows(call, _input, call.Ints("kernel_shape", {}))),
        _output(_input) {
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
  // The greatest level stands for the greatest value.
  if (QUANTISED input = call.Levels(0); input.Known_parameters() && !call.Wants_output(1)) {
    input.levels = call.As("MaxPool", {input.levels});
    return call.Dequantised(input);
  }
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
    // PyTorch takes the last NaN, or else the first maximum. A NaN's offset is complemented so that it is the least.
    const SCALAR least = pool.Fold(body, OPCODE::LEAST, index, [&](const EXPRS& at, const EXPRS& guard) {
      const SCALAR element = body.Load(x, at, guard);
      const SCALAR offset = Value_of(body, x.Type().Bare().Offset(at));
      const SCALAR is_peak = And(Within_guard(body, guard), Equal(element, body.Load(peaks, index)));
      const SCALAR key = Select(is_peak, offset, Literal(body, DTYPE::I64, Highest(DTYPE::I64)));
      return Is_float(x.Dtype()) ? Select(Is_nan(element), -offset - 1, key) : key;
    });
    const SCALAR first = Select(least < 0, -least - 1, least);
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

// The p-norm of the terms that `sum` adds up.
SCALAR Norm(ONNX_CALL& call, const std::function<SCALAR(const std::function<SCALAR(SCALAR)>& term)>& sum) {
  const double order = call.Opset() < 2 ? call.Float("p", 2) : static_cast<double>(call.Count("p", 2));
  const auto power = [](SCALAR base, double exponent) { return Apply(OPCODE::POW, {base, base.Like(exponent)}); };
  const SCALAR total = sum([&](SCALAR x) { return order == 2 ? Widen(x) * Widen(x) : power(Abs(Widen(x)), order); });
  return Cast(order == 2 ? Sqrt(total) : power(total, 1 / order), call.Input(0).Dtype());
}

NODE_PTR Import_lp_pool(ONNX_CALL& call) {
  const POOL pool(call);
  return call.Builder().Compute(pool.Output_shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    return Norm(call, [&](const auto& term) {
      return pool.Fold(body, OPCODE::SUM, index,
                       [&](const EXPRS& at, const EXPRS& guard) { return term(body.Load(call.Input(0), at, guard)); });
    });
  });
}

NODE_PTR Import_global_lp_pool(ONNX_CALL& call) {
  const NODE_PTR x = call.Input(0);
  EXPRS shape = Part(x.Shape(), 0, 2);
  shape.resize(x.Rank(), call.Glob().Int(1));
  return call.Builder().Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    return Norm(call, [&](const auto& term) {
      return body.Fold(OPCODE::SUM, Part(x.Shape(), 2), [&](const EXPRS& at) {
        return term(body.Load(x, Chained({Part(index, 0, 2), at})));
      });
    });
  });
}

NODE_PTR Import_global_average_pool(ONNX_CALL& call) {
  return call.Builder().Mean(call.Input(0), Axes_from(2, call.Input(0).Rank()));
}

NODE_PTR Import_global_max_pool(ONNX_CALL& call) {
  return call.Builder().Reduce(OPCODE::GREATEST, call.Input(0), Axes_from(2, call.Input(0).Rank()));
}

// The indices count through output_shape, as those of the MaxPool did through its input.
NODE_PTR Import_max_unpool(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0);
  Require_shape(build, call.Input(1), x.Shape(), "indices");
  EXPRS shape = x.Shape();
  const auto windows = Read_windows(call, shape, call.Ints("kernel_shape", {}));
  for (size_t i = 0; i < windows.size(); ++i)
    shape[i + 2] = Reach(windows[i], shape[i + 2]) - windows[i].pad_before - windows[i].pad_after;
  if (call.Has_input(2)) {
    const EXPRS given = call.Sizes(2);
    if (given.size() != shape.size()) Fail("its output_shape {} does not fit {}", Shape_text(given), Shape_text(shape));
    for (const EXPR size : given) call.Glob().Require(size, "a size is negative");
    shape = given;
  }
  const EXPR total = call.Glob().Product(shape);
  const NODE_PTR flat = Updated(build, Filled(build, {total}, x.Dtype(), 0), x.Shape(), x.Rank(),
                                [&](BODY_BUILDER& body, NODE_PTR, const EXPRS& at) -> PLACEMENT {
                                  return {{Data_index(body, call.Input(1), at, total)}, body.Load(x, at)};
                                });
  return build.Reshape(flat, shape);
}

}  // namespace

OPERATORS Window_operators() {
  return {
      {"AveragePool", Import_average_pool},
      {"Col2Im", Import_col2im},
      {"Conv", Import_conv},
      {"ConvTranspose", Import_conv_transpose},
      {"GlobalAveragePool", Import_global_average_pool},
      {"GlobalLpPool", Import_global_lp_pool},
      {"GlobalMaxPool", Import_global_max_pool},
      {"LpPool", Import_lp_pool},
      {"MaxPool", Import_max_pool},
      {"MaxUnpool", Import_max_unpool},
  };
}

}  // namespace air::onnx
