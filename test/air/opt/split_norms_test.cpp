#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

// As PyTorch exports it.
NODE_PTR Group_norm(PROGRAM_BUILDER& b, NODE_PTR image, int groups) {
  const EXPR batch = image.Shape()[0];
  const EXPRS shape = image.Shape();
  const NODE_PTR rows =
      b.Reshape(image, b.Shape({batch, groups, b.Glob().Product(std::span(shape).subspan(1)) / groups}));
  return b.Reshape(b.Op(OPCODE::MUL, {b.Layer_norm(rows, {2}, 0.01), b.Weights({groups, 1})}), image.Shape());
}

TEST(SplitNorms, ANormOfAnImageThatLiesChannelByChannelIsLeftAlone) {
  EXPECT_TRUE(Leaves_alone("split-norms", [](PROGRAM_BUILDER& b) -> NODES {
    return {Group_norm(b, b.Input({1, 12, 5, 5}), 3)};
  }));
}

TEST(SplitNorms, ANormAcrossChannelsAloneIsLeftAlone) {
  EXPECT_TRUE(Leaves_alone("split-norms", [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Layer_norm(b.Convolve(b.Input({1, 3, 5, 5}), b.Weights({12, 3, 1, 1})), {1}, 0.01)};
  }));
}

RECIPE Between_convolutions(int groups, int side) {
  return [=](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = side > 0 ? b.Input({1, 3, side, side}) : b.Input({b.Dim("n"), 3, b.Dim("h", 1), b.Dim("w", 1)});
    const NODE_PTR image = b.Convolve(x, b.Weights({48, 3, 1, 1}));
    const NODE_PTR normal = groups == 0 ? b.Layer_norm(image, {2, 3}, 0.01) : Group_norm(b, image, groups);
    return {b.Mean(b.Convolve(normal, b.Weights({16, 48, 1, 1})), {2})};
  };
}

TEST(SplitNorms, GroupsOfAnySizeAreRightOnBothSidesOfABlockAndUseVectors) {
  for (const int groups : {0, 1, 12}) {
    SCOPED_TRACE(groups);
    EXPECT_EQ(Opcodes(After("split-norms", Between_convolutions(groups, 17))).find("layer_norm"), std::string::npos);
    Expect_schedule("", {{0, 2, 2}, {2, 1, 1}, {1, 8, 16}, {2, 13, 23}}, Between_convolutions(groups, 0));
    for (const int side : {0, 300}) EXPECT_EQ(Warnings(Between_convolutions(groups, side)), std::vector<std::string>());
  }
}

}  // namespace
}  // namespace air::test
