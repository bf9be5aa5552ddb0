// Convolutions and products. Images are [batch, height, width, channels].
#include "air/base/text.h"
#include "air/ir/launch_kind.h"
#include "air/tflite/layer.h"

namespace air::tflite {
namespace {

struct LAYER_INPUTS {
  size_t data = 0, filter = 1, bias = 2;
};

// `filter` is the input's, or a rearrangement whose channels repeat those of that.
LAYER Layer_of(const TFLITE_CALL& call, NODE_PTR filter, size_t channel_axis, ACTIVATION activation,
               LAYER_INPUTS at = {}) {
  if (filter.Type().Elements() == 0) Fail("its filter {} is empty", filter.Type().Text());
  const LAYER::WEIGHTS weights{filter, channel_axis, call.Has_input(at.bias) ? call.Input(at.bias) : NODE_PTR()};
  if (weights.bias) Require_shape(weights.bias, {Sizes_of(call.Input(at.filter))[channel_axis]}, "bias");
  if (!call.Is_quantised(at.data)) {
    if (filter.Dtype() != DTYPE::F32)
      Fail("its input is float32 and its filter {}; quantise the activations too, or nothing", Name_of(filter.Dtype()));
    return {weights, activation};
  }
  const LEVELS input = call.Input_levels(at.data);
  const LEVELS output = call.Output_levels();
  const auto multipliers = Multipliers(input, call.Input_record(at.filter), channel_axis, output.scale);
  return {call.build, weights, input, multipliers, OUTPUT_RANGE::Of(output, activation)};
}

// Padding stands for 0, so its level is the zero point.
NODE_PTR Padded_image(const TFLITE_CALL& call, size_t position, const IMAGE_WINDOW& window) {
  const NODE_PTR image = call.Input(position);
  EXPRS shape = image.Shape();
  for (size_t i = 0; i < 2; ++i) {
    const EXPR last = window[i].Source(shape[0].Lift(window[i].outputs - 1), shape[0].Lift(window[i].size - 1));
    shape[i + 1] = Max(shape[i + 1] + window[i].before, last + 1);
  }
  if (shape == image.Shape()) return image;
  const int64_t zero = call.Is_quantised(position) ? call.Input_levels(position).zero : 0;
  return call.build.Compute(shape, [&](BODY_BUILDER& body, EXPRS at) {
    for (size_t i = 0; i < 2; ++i) at[i + 1] = at[i + 1] - window[i].before;
    const EXPRS inside = Inside(at, image.Shape());
    const SCALAR element = body.Load(image, at, inside);
    return zero == 0 ? element : Select(Within_guard(body, inside), element, element.Like(static_cast<double>(zero)));
  });
}

// The result has an axis for the groups only if there are several, of several channels.
NODE_PTR Convolved(TENSOR_BUILDER& build, NODE_PTR padded, const LAYER& layer, const IMAGE_WINDOW& window,
                   int64_t channels, int64_t depth, bool is_depthwise) {
  const INTS image = Sizes_of(padded);
  const int64_t groups = image[3] / depth;
  INTS shape = {image[0], window[0].outputs, window[1].outputs, channels};
  const EXPRS merged = build.Glob().Ints(shape);
  if (groups != 1 && groups != channels) shape = {shape[0], shape[1], shape[2], groups, channels / groups};
  const NODE_PTR result = build.Compute(build.Glob().Ints(shape), [&](BODY_BUILDER& body, const EXPRS& at) {
    const AXES taps = body.New_axes(build.Glob().Ints(INTS{window[0].size, window[1].size, depth}));
    const EXPRS& k = taps.index;
    const EXPR channel = at.size() == 4 ? at[3] : at[3] * shape[4] + at[4];
    const EXPRS source = {at[0], window[0].Source(at[1], k[0]), window[1].Source(at[2], k[1]),
                          groups == 1 ? k[2] : at[3] * depth + k[2]};
    return layer.Element(body, body.Load(padded, source),
                         is_depthwise ? EXPRS{k[2], k[0], k[1], channel} : EXPRS{channel, k[0], k[1], k[2]},
                         taps.nodes);
  });
  if (result.Is(OPCODE::CONTRACT)) result.Set_attr(KIND_KEY, Name_of(LAUNCH_KIND::CONV));
  return build.Reshape(result, merged);
}

// A depthwise filter is [1, height, width, channels], and any other [channels, height, width, depth].
template <bool IS_DEPTHWISE>
NODES Import_convolution(const TFLITE_CALL& call) {
  constexpr int ACTIVATION_FIELD = IS_DEPTHWISE ? 4 : 3;
  const INTS image = Sizes_of(call.Input(0, 4));
  const INTS filter = Sizes_of(call.Input(1, 4));
  const LAYER layer = Layer_of(call, call.Input(1), IS_DEPTHWISE ? 3 : 0, call.Activation(ACTIVATION_FIELD));
  const int64_t channels = filter[IS_DEPTHWISE ? 3 : 0];
  const int64_t depth = filter[IS_DEPTHWISE ? 0 : 3];
  if (image[3] < depth || image[3] % depth != 0 || channels % (image[3] / depth) != 0 || (IS_DEPTHWISE && depth != 1))
    Fail("its filter [{}] does not fit its input [{}]", Join(filter), Join(image));
  const auto along = [&](size_t axis) {
    const int field = 3 - static_cast<int>(axis);  // The width's options come first.
    return AXIS_WINDOW::Of(call.Byte(0), image[axis], filter[axis], call.Positive(field, "stride"),
                           call.Positive(ACTIVATION_FIELD + field, "dilation", 1));
  };
  const IMAGE_WINDOW window = {along(1), along(2)};
  return {Convolved(call.build, Padded_image(call, 0, window), layer, window, channels, depth, IS_DEPTHWISE)};
}

// An ordinary convolution gives each position within a stride as channels of its own, so it multiplies no gaps.
NODES Import_transposed_convolution(const TFLITE_CALL& call) {
  TENSOR_BUILDER& build = call.build;
  const INTS image = Sizes_of(call.Input(2, 4));
  const INTS filter = Sizes_of(call.Input(1, 4));
  const INTS shape = call.Constant_ints(0);
  if (shape.size() != 4 || std::ranges::min(shape) < 1 || shape[3] != filter[0] || filter[3] != image[3])
    Fail("its filter [{}] cannot make [{}] of [{}]", Join(filter), Join(shape), Join(image));
  IMAGE_WINDOW forward;
  IMAGE_WINDOW window;
  for (size_t i = 0; i < 2; ++i) {
    const int64_t stride = call.Positive(2 - static_cast<int>(i), "stride");
    forward[i] = AXIS_WINDOW::Of(call.Byte(0), shape[i + 1], filter[i + 1], stride);
    if (forward[i].outputs != image[i + 1] || stride > shape[i + 1] + filter[i + 1])
      Fail("its strides cannot make [{}] of [{}]", Join(shape), Join(image));
    const int64_t taps = (filter[i + 1] + stride - 1) / stride;
    window[i] = {taps, 1, 1, taps - 1, (shape[i + 1] - 1 + forward[i].before) / stride + 1};
  }
  const EXPRS phases = build.Glob().Ints(INTS{forward[0].stride, forward[1].stride, filter[0]});
  const int64_t channels = build.Glob().Tensor_type(DTYPE::F32, phases).Elements().Evaluate({});
  constexpr int64_t MAX_PHASES = 1024;
  if (channels / filter[0] > MAX_PHASES) Fail("the product of its strides is past the limit of {}", MAX_PHASES);
  const EXPRS split_shape = build.Glob().Ints(INTS{channels, window[0].size, window[1].size, filter[3]});
  const NODE_PTR split = build.Compute(split_shape, [&](BODY_BUILDER& body, EXPRS at) {
    const EXPRS phase = Delinearize(std::exchange(at[0], at[0] % filter[0]), phases);
    for (size_t i = 0; i < 2; ++i) at[i + 1] = phase[i] + (-at[i + 1] + window[i].before) * forward[i].stride;
    return body.Load(call.Input(1), at, Inside(at, call.Input(1).Shape()));
  });
  const LAYER layer = Layer_of(call, split, 0, call.Activation(3), {2, 1, 3});
  const NODE_PTR dense = Convolved(build, Padded_image(call, 2, window), layer, window, channels, filter[3], false);
  return {build.View(dense, build.Glob().Ints(INTS{image[0], shape[1], shape[2], shape[3]}), [&](const EXPRS& at) {
    const EXPR y = at[1] + forward[0].before;
    const EXPR x = at[2] + forward[1].before;
    return EXPRS{at[0], y / phases[0], x / phases[1], (y % phases[0] * phases[1] + x % phases[1]) * phases[2] + at[3]};
  })};
}

NODES Import_fully_connected(const TFLITE_CALL& call) {
  const NODE_PTR filter = call.Input(1, 2);
  const LAYER layer = Layer_of(call, filter, 0, call.Activation(0));
  if (call.Byte(1) != 0) Fail("its weights are shuffled, which is not supported");
  const EXPR depth = filter.Shape()[1];
  const bool keeps_rank = call.Byte(2) != 0;
  const TYPE_PTR given = call.Input(0).Type();
  if (given.Elements() % depth != 0 || (keeps_rank && (given.Shape().empty() || given.Shape().back() != depth)))
    Fail("its weights {} do not fit its input {}", filter.Type().Text(), given.Text());
  const NODE_PTR x = keeps_rank ? call.Input(0) : call.build.Reshape(call.Input(0), {given.Elements() / depth, depth});
  EXPRS shape = x.Shape();
  shape.back() = filter.Shape()[0];
  return {call.build.Compute(shape, [&](BODY_BUILDER& body, EXPRS at) {
    const AXES k = body.New_axes(EXPRS{depth});
    const EXPR channel = std::exchange(at.back(), k.index[0]);
    return layer.Element(body, body.Load(x, at), {channel, k.index[0]}, k.nodes);
  })};
}

NODES Import_batch_matmul(const TFLITE_CALL& call) {
  TENSOR_BUILDER& build = call.build;
  const bool is_quantised = call.Is_quantised();
  const auto side = [&](size_t position) {
    const NODE_PTR x = call.Input(position);
    if (x.Rank() < 2) Fail("input {} must be a matrix, but is {}", position, x.Type().Text());
    if (call.Is_quantised(position) != is_quantised) Fail("its inputs must both be float32, or both int8");
    if (call.Byte(static_cast<int>(position)) == 0) return x;
    INTS order;
    while (order.size() < x.Rank()) order.push_back(std::ssize(order));
    std::swap(order.end()[-1], order.end()[-2]);
    return build.Transpose(x, order);
  };
  const NODE_PTR left = side(0);
  const NODE_PTR right = side(1);
  const NODE_PTR product = build.Matmul(left, right);
  if (!is_quantised) return {product};
  const LEVELS a = call.Input_levels(0);
  const LEVELS b = call.Input_levels(1);
  // The zero points come off afterwards, so that the product is one of bytes.
  const auto excess = [&](NODE_PTR x, const LEVELS& levels, size_t from_end, int64_t zero) {
    if (zero == 0) return build.Constant(DTYPE::I32, 0);
    const auto term = [&](SCALAR level) { return Centred(level, levels) * static_cast<double>(zero); };
    return build.Reduce(OPCODE::SUM, build.Map({x}, term), {static_cast<int64_t>(x.Rank() - from_end)});
  };
  const NODE_PTR by_row = excess(left, {a.scale, 0, a.dtype}, 1, b.zero);
  const NODE_PTR by_column = excess(right, b, 2, a.zero);
  const auto multiplier = MULTIPLIER::Of(static_cast<double>(a.scale) * b.scale / call.Output_levels().scale);
  const int64_t bound = Sizes_of(left).back() * Centred_bound(a) * Centred_bound(b);
  return {build.Map({product, by_row, by_column}, [&](SCALAR sum, SCALAR first, SCALAR second) {
    return Requantised(sum - first - second, bound, multiplier, OUTPUT_RANGE::Of(call.Output_levels()));
  })};
}

}  // namespace

OPERATORS Linear_operators() {
  return {
      {"BATCH_MATMUL", 101, Import_batch_matmul},
      {"CONV_2D", 1, Import_convolution<false>},
      {"DEPTHWISE_CONV_2D", 2, Import_convolution<true>},
      {"FULLY_CONNECTED", 8, Import_fully_connected},
      {"TRANSPOSE_CONV", 49, Import_transposed_convolution},
  };
}

}  // namespace air::tflite
