#include <gtest/gtest.h>

#include "codegen/lower.h"
#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

constexpr int CHANNELS = 32;

NODE_PTR Layer(PROGRAM_BUILDER& b, NODE_PTR x, int64_t pad = 1, int64_t stride = 1) {
  const NODE_PTR filter = b.Op(MUL, {b.Weights({CHANNELS, x.Shape()[1], 3, 3}), 0.1});
  return b.Op(MAX, {b.Op(ADD, {b.Convolve(x, filter, pad, stride), b.Weights({CHANNELS, 1, 1})}), 0.0});
}

// The side of the transformed squares in each batch of products, or 0 for a direct one.
std::vector<int64_t> Sides(const RECIPE& recipe) {
  const PROGRAM program = After("layout,fuse,winograd", recipe, "avx2");
  std::vector<int64_t> sides;
  for (const NODE_PTR node : program->Entry().Nodes(CONTRACT))
    sides.push_back(node.Rank() == 6 ? node.Shape()[0].Range().max : 0);
  return sides;
}

RECIPE One_layer(int channels, int size, int64_t stride = 1) {
  return [=](PROGRAM_BUILDER& b) -> NODES { return {Layer(b, b.Input({1, channels, size, size}), 1, stride)}; };
}

TEST(Winograd, TheTileGoesByTheSizesAndThinOrStridedLayersStayDirect) {
  EXPECT_EQ(Sides(One_layer(CHANNELS, 12)), std::vector<int64_t>{6});
  EXPECT_EQ(Sides(One_layer(128, 10)), std::vector<int64_t>{4});
  EXPECT_EQ(Sides(One_layer(CHANNELS, 2)), std::vector<int64_t>{0});
  EXPECT_EQ(Sides(One_layer(3, 12)), std::vector<int64_t>{0});
  EXPECT_EQ(Sides(One_layer(CHANNELS, 12, 2)), std::vector<int64_t>{0});
}

TEST(Winograd, HalfFiltersAreTransformedOnlyIfTheyAreASmallPartOfTheWeights) {
  const auto with_head = [](int outputs) -> RECIPE {
    return [=](PROGRAM_BUILDER& b) -> NODES {
      const auto filter = [&](int64_t features, int64_t taps) {
        const std::vector<NUMBER> ones(static_cast<size_t>(features * CHANNELS * taps * taps), {.real = 1});
        return b.Map({b.Constant(HOST_TENSOR::Of(DTYPE::F16, {features, CHANNELS, taps, taps}, ones))}, Widen);
      };
      return {b.Convolve(b.Convolve(b.Input({1, CHANNELS, 12, 12}), filter(CHANNELS, 3), 1), filter(outputs, 1))};
    };
  };
  EXPECT_EQ(Sides(with_head(4096)), (std::vector<int64_t>{0, 0}));
  EXPECT_EQ(Sides(with_head(40000)), (std::vector<int64_t>{6, 0}));
}

TEST(Winograd, TheLayersThatGainTheMostGetTheMemoryThatThereIsToSpare) {
  const PROGRAM program = Make_program([](PROGRAM_BUILDER& b) -> NODES {
    const auto layer = [&](int channels, int size) {
      return b.Convolve(b.Input({1, channels, size, size}), b.Weights({channels, channels, 3, 3}), 1);
    };
    return {layer(620, 32), layer(620, 64)};
  });
  for (const char* pass : {"layout", "fuse", "winograd"}) codegen::Run_pass(*program, pass, {.target = "avx2"});
  const auto is_constant = Constant_nodes(program->Entry());
  std::vector<size_t> ranks;
  for (const NODE_PTR node : program->Entry().Nodes(CONTRACT)) {
    if (!is_constant[node.Id()]) ranks.push_back(node.Rank());
  }
  EXPECT_EQ(ranks, (std::vector<size_t>{4, 6}));
}

TEST(Winograd, AResidualBlockIsRightWhereTilesPassTheEdge) {
  const RECIPE block = [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR first = Layer(b, b.Input({b.Dim("n"), CHANNELS, b.Dim("h", 3), b.Dim("w", 3)}), 0);
    return {b.Op(ADD, {Layer(b, first), first})};
  };
  EXPECT_EQ(Sides(block), (std::vector<int64_t>{6, 6}));
  Expect_schedule("gemm", {{0, 3, 3}, {1, 3, 3}, {1, 6, 7}, {2, 9, 4}}, block);
}

}  // namespace
}  // namespace air::test
