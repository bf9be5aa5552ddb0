#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

// Levels of both signs, from an input's few.
NODE_PTR Levels(PROGRAM_BUILDER& b, PROGRAM_BUILDER::SIZES sizes, DTYPE dtype = DTYPE::I8) {
  return b.Map({b.Input(sizes, DTYPE::I32)}, [&](SCALAR x) { return Cast(x * 61, dtype); });
}

NODE_PTR Narrowed(PROGRAM_BUILDER& b, NODE_PTR sums) {
  return b.Map({sums}, [](SCALAR sum) { return Cast(Clamp(sum >> 9, -128, 127), DTYPE::I8); });
}

// The image is [height, width, channels], and the filter [channels, height, width, depth]. Padding has the level 7.
NODE_PTR Convolved(PROGRAM_BUILDER& b, NODE_PTR image, NODE_PTR filter, int stride) {
  const EXPRS taps = filter.Shape();
  const EXPRS shape = {Ceil_div(image.Shape()[0], stride), Ceil_div(image.Shape()[1], stride), taps[0]};
  return b.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& at) {
    const AXES k = body.New_axes(EXPRS(taps.begin() + 1, taps.end()));
    const EXPRS source = {at[0] * stride + k.index[0] - taps[1] / 2, at[1] * stride + k.index[1] - taps[2] / 2,
                          taps[3] == 1 ? at[2] : k.index[2]};
    const EXPRS guard = Inside(source, image.Shape());
    const SCALAR level = body.Load(image, source, guard);
    const SCALAR padded = Select(Within_guard(body, guard), level, level.Like(7));
    const SCALAR weight = body.Load(filter, {at[2], k.index[0], k.index[1], k.index[2]});
    return body.Fold(OPCODE::DOT, {Cast(padded, DTYPE::I32), Cast(weight, DTYPE::I32)}, k.nodes);
  });
}

TEST(ByteProduct, AnyNumberOfRowsAndEitherSignIsRight) {
  Expect_byte_schedule("byte_product", {{1}, {4}, {7}}, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR rows = b.Dim("rows");
    return {b.Matmul(Levels(b, {rows, 37}), b.Byte_weights({37, 70})),
            b.Matmul(Levels(b, {rows, 400}, DTYPE::U8), b.Byte_weights({400, 5})),
            b.Matmul(Levels(b, {1, 300}), b.Byte_weights({300, 9}))};
  });
}

TEST(ByteProduct, ConvolutionsAreRightInPlaceAndWithFiltersOfZeros) {
  Expect_byte_schedule("byte_product", {{}}, [](PROGRAM_BUILDER& b) -> NODES {
    NODE_PTR x = Narrowed(b, Convolved(b, Levels(b, {9, 6, 3}), b.Byte_weights({12, 3, 3, 3}, 2), 2));
    x = Narrowed(b, Convolved(b, x, b.Byte_weights({12, 1, 1, 12}), 1));
    return {Convolved(b, x, b.Byte_weights({5, 5, 5, 12}), 1)};
  });
}

TEST(ByteWindow, DepthwiseConvolutionsAreRightInPlaceAndAlongOneAxis) {
  Expect_byte_schedule("byte_window", {{}}, [](PROGRAM_BUILDER& b) -> NODES {
    NODE_PTR x = Narrowed(b, Convolved(b, Levels(b, {9, 8, 6}), b.Byte_weights({6, 3, 3, 1}), 2));
    x = Narrowed(b, Convolved(b, x, b.Byte_weights({6, 5, 3, 1}), 1));
    x = Narrowed(b, Convolved(b, x, b.Byte_weights({6, 1, 3, 1}), 1));
    return {Convolved(b, x, b.Byte_weights({6, 3, 1, 1}), 1)};
  });
}

}  // namespace
}  // namespace air::test
