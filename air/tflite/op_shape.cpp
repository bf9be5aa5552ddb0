// Operators that move elements without changing them.
#include <numeric>

#include "air/base/text.h"
#include "air/tflite/requantise.h"

namespace air::tflite {
namespace {

NODE_PTR Reshaped(const TFLITE_CALL& call, NODE_PTR x, const INTS& shape) {
  if (Byte_size(x.Dtype(), shape) != Byte_size(x.Dtype(), Sizes_of(x)))
    Fail("cannot reshape {} into [{}]", x.Type().Text(), Join(shape));
  return call.build.Reshape(x, call.build.Glob().Ints(shape));
}

INTS With_axis(INTS shape, size_t axis) {
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), 1);
  return shape;
}

NODE_PTR Sliced(const TFLITE_CALL& call, NODE_PTR x, const INTS& starts, const INTS& steps, const INTS& sizes) {
  return call.build.View(x, call.build.Glob().Ints(sizes), [&](EXPRS at) {
    for (size_t i = 0; i < at.size(); ++i) at[i] = at[i] * steps[i] + starts[i];
    return at;
  });
}

INTS For_each_axis(const TFLITE_CALL& call, size_t position, size_t each = 1) {
  const INTS values = call.Constant_ints(position);
  if (values.size() != each * call.Input(0).Rank())
    Fail("input {} has {} numbers, which do not fit {}", position, values.size(), call.Input(0).Type().Text());
  return values;
}

NODES Import_reshape(const TFLITE_CALL& call) {
  const std::vector<int32_t> option = call.record.options.List<int32_t>(0);
  INTS shape = call.Has_input(1) && call.Input(1).Rank() == 1 ? call.Constant_ints(1)
               : option.empty() || option == std::vector{0}   ? call.Output_record().shape
                                                              : INTS(option.begin(), option.end());
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = call.Input(0).Type().Elements().Evaluate({}) /
            std::max<int64_t>(static_cast<int64_t>(Byte_size(DTYPE::U8, shape)), 1);
  }
  return {Reshaped(call, call.Input(0), shape)};
}

NODES Import_squeeze(const TFLITE_CALL& call) {
  const INTS sizes = Sizes_of(call.Input(0));
  const auto axes =
      Mapped(call.record.options.List<int32_t>(0), [&](int32_t axis) { return Axis_of(axis, sizes.size()); });
  INTS shape;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (axes.empty() ? sizes[axis] != 1 : std::ranges::count(axes, axis) == 0) shape.push_back(sizes[axis]);
  }
  return {Reshaped(call, call.Input(0), shape)};
}

NODES Import_expand_dims(const TFLITE_CALL& call) {
  const NODE_PTR x = call.Input(0);
  return {Reshaped(call, x, With_axis(Sizes_of(x), Axis_of(call.Constant_int(1), x.Rank() + 1)))};
}

NODES Import_transpose(const TFLITE_CALL& call) {
  const NODE_PTR x = call.Input(0);
  const INTS order =
      Mapped(For_each_axis(call, 1), [&](int64_t axis) { return static_cast<int64_t>(Axis_of(axis, x.Rank())); });
  return {call.build.Transpose(x, order)};
}

NODES Import_concatenation(const TFLITE_CALL& call) {
  const NODES inputs = call.Inputs();
  if (call.Activation(1) != ACTIVATION::NONE) Fail("it cannot have a fused activation");
  for (size_t i = 0; inputs[0].Dtype() == DTYPE::I8 && i < inputs.size(); ++i) {
    if (call.Input_levels(i) != call.Output_levels()) Fail("input {} must have the output's scale and zero point", i);
  }
  return {call.build.Concat(inputs, Axis_of(call.Int(0), inputs[0].Rank()))};
}

NODES Import_pack(const TFLITE_CALL& call) {
  const size_t axis = Axis_of(call.Int(1), call.Input(0).Rank() + 1);
  const auto raised = [&](NODE_PTR x) { return Reshaped(call, x, With_axis(Sizes_of(x), std::min(axis, x.Rank()))); };
  return {call.build.Concat(Mapped(call.Inputs(), raised), axis)};
}

// One of the lengths may be -1, for the rest.
NODES Pieces(const TFLITE_CALL& call, NODE_PTR x, size_t axis, INTS lengths) {
  INTS sizes = Sizes_of(x);
  const int64_t missing = sizes[axis] - std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
  const auto open = std::ranges::find(lengths, -1);
  if (open != lengths.end()) *open += missing;
  if (lengths.empty() || (open == lengths.end() && missing != 0) || std::ranges::min(lengths) < 0 ||
      lengths.size() != call.record.outputs.size())
    Fail("cannot split a length of {} into [{}] for {} outputs", sizes[axis], Join(lengths),
         call.record.outputs.size());
  INTS starts(sizes.size());
  return Mapped(lengths, [&](int64_t length) {
    sizes[axis] = length;
    const NODE_PTR piece = Sliced(call, x, starts, INTS(sizes.size(), 1), sizes);
    starts[axis] += length;
    return piece;
  });
}

NODES Import_split(const TFLITE_CALL& call) {
  const size_t axis = Axis_of(call.Constant_int(0), call.Input(1).Rank());
  const int64_t length = Sizes_of(call.Input(1))[axis] / call.Positive(0, "num_splits");
  return Pieces(call, call.Input(1), axis, INTS(call.record.outputs.size(), length));
}

NODES Import_split_v(const TFLITE_CALL& call) {
  return Pieces(call, call.Input(0), Axis_of(call.Constant_int(2), call.Input(0).Rank()), call.Constant_ints(1));
}

NODES Import_unpack(const TFLITE_CALL& call) {
  const size_t axis = Axis_of(call.Int(1), call.Input(0).Rank());
  INTS shape = Sizes_of(call.Input(0));
  shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  return Mapped(Pieces(call, call.Input(0), axis, INTS(call.record.outputs.size(), 1)),
                [&](NODE_PTR x) { return Reshaped(call, x, shape); });
}

NODES Import_slice(const TFLITE_CALL& call) {
  const INTS whole = Sizes_of(call.Input(0));
  const INTS starts = For_each_axis(call, 1);
  INTS sizes = For_each_axis(call, 2);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == -1) sizes[i] = whole[i] - starts[i];
    if (starts[i] < 0 || sizes[i] < 0 || starts[i] + sizes[i] > whole[i])
      Fail("[{}] from [{}] on is not within [{}]", Join(sizes), Join(starts), Join(whole));
  }
  return {Sliced(call, call.Input(0), starts, INTS(sizes.size(), 1), sizes)};
}

NODES Import_strided_slice(const TFLITE_CALL& call) {
  enum MASK : uint8_t { BEGIN, END, ELLIPSIS, NEW_AXIS, SHRINK, OFFSET };
  const INTS whole = Sizes_of(call.Input(0));
  const INTS begins = call.Constant_ints(1);
  const INTS ends = call.Constant_ints(2);
  const INTS strides = call.Constant_ints(3);
  if (begins.size() != ends.size() || begins.size() != strides.size() || begins.size() > 32 ||
      std::ranges::count(strides, 0) > 0)
    Fail("its begin, end and strides must have one length, and no stride may be 0");
  const auto has = [&](MASK mask, size_t i) { return (call.Int(mask) >> i & 1) != 0; };
  INTS starts;
  INTS steps;
  INTS sizes;
  INTS shape;
  const auto take_whole = [&](size_t but) {
    while (sizes.size() + but < whole.size()) {
      starts.push_back(0);
      steps.push_back(1);
      shape.push_back(sizes.emplace_back(whole[sizes.size()]));
    }
  };
  for (size_t i = 0; i < begins.size(); ++i) {
    if (has(ELLIPSIS, i)) {
      size_t later = 0;
      for (size_t j = i + 1; j < begins.size(); ++j) later += has(NEW_AXIS, j) ? 0 : 1;
      take_whole(later);
    } else if (has(NEW_AXIS, i)) {
      shape.push_back(1);
    } else {
      const int64_t length = whole[Axis_of(std::ssize(sizes), whole.size())];
      const int64_t step = has(SHRINK, i) ? 1 : strides[i];
      const int64_t low = step > 0 ? 0 : -1;
      const auto position = [&](int64_t given) {
        return std::clamp(given < 0 ? given + length : given, low, length + low);
      };
      const int64_t start = position(has(BEGIN, i) ? (step > 0 ? 0 : INT32_MAX) : begins[i]);
      const int64_t end = has(SHRINK, i) ? start + 1
                          : has(END, i)  ? position(step > 0 ? INT32_MAX : INT64_MIN / 2)
                                         : position(ends[i] + (call.Byte(OFFSET) != 0 ? start : 0));
      if (end > length) Fail("index {} is out of range for a length of {}", begins[i], length);
      starts.push_back(start);
      steps.push_back(step);
      sizes.push_back(std::max<int64_t>((end - start + step - (step > 0 ? 1 : -1)) / step, 0));
      if (!has(SHRINK, i)) shape.push_back(sizes.back());
    }
  }
  take_whole(0);
  return {Reshaped(call, Sliced(call, call.Input(0), starts, steps, sizes), shape)};
}

// The amounts are pairs, one for each axis. The element function gets the input's index, which may be outside it.
NODE_PTR Enlarged(const TFLITE_CALL& call, const INTS& amounts, const TENSOR_BUILDER::ELEMENT& element) {
  EXPRS shape = call.Input(0).Shape();
  if (std::ranges::any_of(amounts, [](int64_t amount) { return amount < 0; }))
    Fail("its paddings [{}] must not be negative", Join(amounts));
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] + amounts[2 * i] + amounts[2 * i + 1];
  return call.build.Compute(shape, [&](BODY_BUILDER& body, EXPRS at) {
    for (size_t i = 0; i < at.size(); ++i) at[i] = at[i] - amounts[2 * i];
    return element(body, at);
  });
}

// Without a fill, the padding stands for 0.
NODE_PTR Padded_with(const TFLITE_CALL& call, const INTS& amounts, NODE_PTR fill = {}) {
  const NODE_PTR x = call.Input(0);
  const bool has_zero = !Is_float(x.Dtype()) && !call.Output_record().scales.empty();
  fill = fill ? Reshaped(call, fill, {})
              : call.build.Constant(x.Dtype(), has_zero ? static_cast<double>(call.Output_levels().zero) : 0);
  return Enlarged(call, amounts, [&](BODY_BUILDER& body, const EXPRS& at) {
    const EXPRS inside = Inside(at, x.Shape());
    const SCALAR element = body.Load(x, at, inside);
    const SCALAR outside = body.Load(fill, {});
    return outside.Node() == element.Like(0).Node() ? element : Select(Within_guard(body, inside), element, outside);
  });
}

NODES Import_pad(const TFLITE_CALL& call) {
  return {Padded_with(call, For_each_axis(call, 1, 2), call.Has_input(2) ? call.Input(2) : NODE_PTR())};
}

NODES Import_mirror_pad(const TFLITE_CALL& call) {
  const INTS amounts = For_each_axis(call, 1, 2);
  const INTS sizes = Sizes_of(call.Input(0));
  const int64_t edge = call.Byte(0) != 0 ? 1 : 0;  // Whether it is repeated.
  for (size_t i = 0; i < amounts.size(); ++i) {
    if (amounts[i] >= sizes[i / 2] + edge && amounts[i] > 0)
      Fail("it cannot mirror {} of {} elements", amounts[i], sizes[i / 2]);
  }
  return {Enlarged(call, amounts, [&](BODY_BUILDER& body, EXPRS at) {
    for (size_t i = 0; i < at.size(); ++i) at[i] = Min(Max(at[i], -at[i] - edge), -at[i] + 2 * sizes[i] - 2 + edge);
    return body.Load(call.Input(0), at);
  })};
}

NODES Import_gather(const TFLITE_CALL& call) {
  const NODE_PTR x = call.Input(0);
  const NODE_PTR picks = call.Input(1);
  const auto axis = static_cast<ptrdiff_t>(Axis_of(call.Int(0), x.Rank()));
  const auto batch = static_cast<ptrdiff_t>(call.Int(1) == 0  ? 0
                                            : call.Int(1) < 0 ? Axis_of(call.Int(1), picks.Rank())
                                                              : Axis_of(call.Int(1), picks.Rank() + 1));
  const EXPRS own = picks.Shape();
  EXPRS shape = x.Shape();
  if (Is_float(picks.Dtype()) || batch > axis || !std::equal(own.begin(), own.begin() + batch, shape.begin()))
    Fail("its indices {} do not fit {}", picks.Type().Text(), x.Type().Text());
  const EXPR length = shape.begin()[axis];
  if (length == 0) Fail("it has nothing to gather from");
  shape.insert(shape.erase(shape.begin() + axis), own.begin() + batch, own.end());
  return {call.build.Compute(shape, [&](BODY_BUILDER& body, EXPRS at) {
    const auto end = at.begin() + axis + std::ssize(own) - batch;
    EXPRS where(at.begin(), at.begin() + batch);
    where.insert(where.end(), at.begin() + axis, end);
    at.insert(at.erase(at.begin() + axis, end), body.Checked(body.Load(picks, where), length));
    return body.Load(x, at);
  })};
}

NODES Import_gather_nd(const TFLITE_CALL& call) {
  const NODE_PTR x = call.Input(0);
  const NODE_PTR picks = call.Input(1);
  const INTS sizes = Sizes_of(x);
  const int64_t count = picks.Rank() == 0 ? -1 : Sizes_of(picks).back();
  if (Is_float(picks.Dtype()) || count < 0 || count > std::ssize(sizes) || x.Type().Elements() == 0)
    Fail("its indices {} do not fit {}", picks.Type().Text(), x.Type().Text());
  INTS shape = Sizes_of(picks);
  shape.insert(shape.erase(shape.end() - 1), sizes.begin() + count, sizes.end());
  return {call.build.Compute(call.build.Glob().Ints(shape), [&](BODY_BUILDER& body, const EXPRS& at) {
    const auto rest = at.begin() + static_cast<ptrdiff_t>(picks.Rank() - 1);
    EXPRS source;
    while (std::ssize(source) < count) {
      EXPRS where(at.begin(), rest);
      where.push_back(body.Glob().Int(std::ssize(source)));
      source.push_back(body.Checked(body.Load(picks, where), x.Shape()[source.size()]));
    }
    source.insert(source.end(), rest, at.end());
    return body.Load(x, source);
  })};
}

// Splits the axes, reorders them and merges them again.
NODE_PTR Shuffled(const TFLITE_CALL& call, NODE_PTR x, const INTS& split, const INTS& order, const INTS& merged) {
  return Reshaped(call, call.build.Transpose(Reshaped(call, x, split), order), merged);
}

int64_t Block_size(int64_t size) {
  constexpr int64_t MAX_BLOCK = 1 << 10;
  if (size < 1 || size > MAX_BLOCK) Fail("its block size must be from 1 to {}, but is {}", MAX_BLOCK, size);
  return size;
}

NODES Import_space_to_depth(const TFLITE_CALL& call) {
  const INTS s = Sizes_of(call.Input(0, 4));
  const int64_t b = Block_size(call.Int(0));
  return {Shuffled(call, call.Input(0), {s[0], s[1] / b, b, s[2] / b, b, s[3]}, {0, 1, 3, 2, 4, 5},
                   {s[0], s[1] / b, s[2] / b, s[3] * b * b})};
}

NODES Import_depth_to_space(const TFLITE_CALL& call) {
  const INTS s = Sizes_of(call.Input(0, 4));
  const int64_t b = Block_size(call.Int(0));
  return {Shuffled(call, call.Input(0), {s[0], s[1], s[2], b, b, s[3] / b / b}, {0, 1, 3, 2, 4, 5},
                   {s[0], s[1] * b, s[2] * b, s[3] / b / b})};
}

// The blocks of the one or two axes between the first and the last, and a pair of amounts for every axis.
std::pair<INTS, INTS> Blocks_and_margins(const TFLITE_CALL& call) {
  INTS blocks = Mapped(call.Constant_ints(1), Block_size);
  INTS margins = call.Constant_ints(2);
  if (blocks.empty() || blocks.size() > 2 || blocks.size() + 2 != call.Input(0).Rank() ||
      margins.size() != 2 * blocks.size())
    Fail("its blocks [{}] and margins [{}] do not fit {}", Join(blocks), Join(margins), call.Input(0).Type().Text());
  margins.insert(margins.begin(), 2, 0);
  margins.insert(margins.end(), 2, 0);
  blocks.resize(2, 1);
  return {blocks, margins};
}

NODES Import_space_to_batch(const TFLITE_CALL& call) {
  const auto [b, margins] = Blocks_and_margins(call);
  const NODE_PTR padded = Padded_with(call, margins);
  INTS merged = Sizes_of(padded);
  const INTS s = merged.size() == 3 ? With_axis(merged, 2) : merged;
  merged[0] *= b[0] * b[1];
  for (size_t i = 1; i + 1 < merged.size(); ++i) merged[i] /= b[i - 1];
  return {Shuffled(call, padded, {s[0], s[1] / b[0], b[0], s[2] / b[1], b[1], s[3]}, {2, 4, 0, 1, 3, 5}, merged)};
}

NODES Import_batch_to_space(const TFLITE_CALL& call) {
  const auto [b, margins] = Blocks_and_margins(call);
  INTS sizes = Sizes_of(call.Input(0));
  const INTS s = sizes.size() == 3 ? With_axis(sizes, 2) : sizes;
  sizes[0] /= b[0] * b[1];
  for (size_t i = 1; i + 1 < sizes.size(); ++i) sizes[i] *= b[i - 1];
  const NODE_PTR whole =
      Shuffled(call, call.Input(0), {b[0], b[1], sizes[0], s[1], s[2], s[3]}, {2, 3, 0, 4, 1, 5}, sizes);
  INTS starts;
  for (size_t i = 0; i < sizes.size(); ++i) {
    sizes[i] -= starts.emplace_back(margins[2 * i]) + margins[2 * i + 1];
    if (std::min({sizes[i], starts[i], margins[2 * i + 1]}) < 0) Fail("its crops do not fit {}", whole.Type().Text());
  }
  return {Sliced(call, whole, starts, INTS(sizes.size(), 1), sizes)};
}

NODES Import_reverse(const TFLITE_CALL& call) {
  const INTS sizes = Sizes_of(call.Input(0));
  INTS starts(sizes.size());
  INTS steps(sizes.size(), 1);
  for (const int64_t given : call.Constant_ints(1)) {
    const size_t axis = Axis_of(given, sizes.size());
    starts[axis] = sizes[axis] - 1;
    steps[axis] = -1;
  }
  return {Sliced(call, call.Input(0), starts, steps, sizes)};
}

NODES Import_tile(const TFLITE_CALL& call) {
  const INTS counts = For_each_axis(call, 1);
  const EXPRS own = call.Input(0).Shape();
  EXPRS shape = own;
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] * counts[i];
  return {call.build.View(call.Input(0), shape, [&](EXPRS at) {
    for (size_t i = 0; i < at.size(); ++i) at[i] = at[i] % own[i];
    return at;
  })};
}

// A tensor, broadcast to the shape that another input holds.
template <size_t TENSOR>
NODES Import_broadcast(const TFLITE_CALL& call) {
  const EXPRS shape = call.build.Glob().Ints(call.Constant_ints(1 - TENSOR));
  if (call.build.Broadcast_shapes(call.Input(TENSOR).Shape(), shape) != shape)
    Fail("cannot broadcast {} to {}", call.Input(TENSOR).Type().Text(), Shape_text(shape));
  return {call.build.Broadcast(call.Input(TENSOR), shape)};
}

NODES Import_zeros_like(const TFLITE_CALL& call) {
  return {call.build.Broadcast(call.build.Constant(call.Input(0).Dtype(), 0), call.Input(0).Shape())};
}

NODES Import_shape(const TFLITE_CALL& call) {
  return {Vector_of(call.build, call.Output_record().Dtype(), Sizes_of(call.Input(0)))};
}

}  // namespace

OPERATORS Shape_operators() {
  return {
      {"BATCH_TO_SPACE_ND", 0, Import_batch_to_space},
      {"BROADCAST_TO", 0, Import_broadcast<0>},
      {"CONCATENATION", 10, Import_concatenation},
      {"DEPTH_TO_SPACE", 94, Import_depth_to_space},
      {"EXPAND_DIMS", 0, Import_expand_dims},
      {"FILL", 0, Import_broadcast<1>},
      {"GATHER", 23, Import_gather},
      {"GATHER_ND", 0, Import_gather_nd},
      {"MIRROR_PAD", 77, Import_mirror_pad},
      {"PACK", 59, Import_pack},
      {"PAD", 0, Import_pad},
      {"PADV2", 0, Import_pad},
      {"RESHAPE", 17, Import_reshape},
      {"REVERSE_V2", 0, Import_reverse},
      {"SHAPE", 0, Import_shape},
      {"SLICE", 0, Import_slice},
      {"SPACE_TO_BATCH_ND", 0, Import_space_to_batch},
      {"SPACE_TO_DEPTH", 19, Import_space_to_depth},
      {"SPLIT", 35, Import_split},
      {"SPLIT_V", 79, Import_split_v},
      {"SQUEEZE", 30, Import_squeeze},
      {"STRIDED_SLICE", 32, Import_strided_slice},
      {"TILE", 0, Import_tile},
      {"TRANSPOSE", 0, Import_transpose},
      {"UNPACK", 64, Import_unpack},
      {"ZEROS_LIKE", 0, Import_zeros_like},
  };
}

}  // namespace air::tflite
