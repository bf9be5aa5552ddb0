#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

NODE_PTR Depthwise(PROGRAM_BUILDER& b, int height, int width, int taps, int stride, int dilation = 1) {
  constexpr int CHANNELS = 19;
  const NODE_PTR image = b.Transpose(b.Input({2, height, width, CHANNELS}), {0, 3, 1, 2});
  return b.Convolve(image, b.Weights({CHANNELS, 1, taps, taps}), int64_t{taps} / 2 * dilation, stride, CHANNELS,
                    dilation);
}

TEST(Window, DepthwiseConvolutionsAreRightAtTheEdgesAndBetweenTiles) {
  Expect_schedule("window", {{}}, [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR biased = b.Op(ADD, {Depthwise(b, 7, 7, 3, 1), b.Weights({19, 1, 1})});
    return {b.Op(MAX, {biased, 0.0}), Depthwise(b, 9, 26, 3, 2), Depthwise(b, 5, 15, 5, 1),
            Depthwise(b, 6, 17, 3, 1, 2)};
  });
}

TEST(Window, ASymbolicImageMayBeNarrowerThanATileOrHaveNoInterior) {
  Expect_schedule("window", {{1, 1}, {2, 5}, {7, 8}, {5, 38}}, [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR image = b.Transpose(b.Input({2, b.Dim("h", 1), b.Dim("w", 1), 16}), {0, 3, 1, 2});
    return {b.Convolve(image, b.Weights({16, 1, 3, 3}), 1, 1, 16),
            b.Convolve(image, b.Weights({16, 1, 3, 3}), 1, 2, 16)};
  });
}

TEST(Window, PoolingLeavesOutThePadding) {
  Expect_schedule("window", {{1}, {3}}, [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Input({b.Dim("n"), 8, 23, 17});
    return {b.Compute(b.Shape({x.Shape()[0], 4, 12, 17}), [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Fold(GREATEST, b.Shape({3, 3}), [&](const EXPRS& k) {
        const EXPRS place = {at[0], at[1] * 2 + k[0] - 1, at[2] * 2 + k[1] - 1, at[3]};
        const EXPRS guard = Inside(place, x.Shape());
        return Select(Within_guard(body, guard), body.Load(x, place, guard), Literal(body, DTYPE::F32, -2));
      });
    })};
  });
}

}  // namespace
}  // namespace air::test
