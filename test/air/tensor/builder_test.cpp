#include "air/tensor/builder.h"

#include "air/tensor/size_values.h"
#include "test/support/failure.h"

namespace air {
namespace {

struct GRAPH {
  EXPRS Shape(std::vector<int64_t> sizes) { return glob.Ints(sizes); }
  NODE_PTR Input(const EXPRS& shape, DTYPE dtype = DTYPE::F32) {
    return build.Param("x", glob.Tensor_type(dtype, shape));
  }
  NODE_PTR Fixed(std::vector<int64_t> sizes) { return Input(glob.Ints(sizes)); }
  NODE_PTR Add(NODE_PTR a, NODE_PTR b) {
    return build.Map({a, b}, [](SCALAR x, SCALAR y) { return x + y; });
  }

  GLOB_SCOPE glob;
  FUNC_SCOPE func{glob};
  TENSOR_BUILDER build{func};
  EXPR n = glob.New_dim({"n"});
  EXPR four = glob.Int(4);
};

std::string Described(NODE_PTR node) { return fmt::format("{} {}", node.Meta().name, node.Type().Text()); }

TEST(TensorBuilder, InfersOpcodesAndTypes) {
  GRAPH g;
  const NODE_PTR x = g.Input({g.n, g.four});
  EXPECT_EQ(Described(g.Add(x, g.Fixed({2, 1, 1}))), "map f32[2, n, 4]");
  EXPECT_EQ(Described(g.build.Map({x}, [](SCALAR a) { return a < 0; })), "map bool[n, 4]");
  EXPECT_EQ(Described(g.build.Transpose(g.Fixed({2, 3, 5}), {2, 0, 1})), "map f32[5, 2, 3]");
  EXPECT_EQ(Described(g.build.Concat({x, g.Fixed({3, 4}), x}, 0)), "map f32[n * 2 + 3, 4]");
  EXPECT_EQ(Described(g.build.Reshape(x, {g.n * 2, g.glob.Int(2)})), "map f32[n * 2, 2]");
  EXPECT_EQ(Described(g.build.Mean(x, {0})), "reduce f32[1, 4]");
  EXPECT_EQ(Described(g.build.Matmul(x, g.Fixed({7, 4, 5}))), "contract f32[7, n, 5]");
  EXPECT_EQ(Described(g.build.Matmul(x, g.Fixed({4}))), "contract f32[n]");
  const WINDOW window{3, 2, 2, g.glob.Int(1), g.glob.Int(0)};
  EXPECT_EQ(Described(g.build.Conv(g.Fixed({1, 2, 10}), g.Fixed({6, 2, 3}), {&window, 1}, 1)), "contract f32[1, 6, 4]");
  EXPECT_TRUE(g.glob.Requirements().empty());
}

TEST(TensorBuilder, ErrorsNameTheTypes) {
  GRAPH g;
  const NODE_PTR x = g.Fixed({2, 3});
  const NODE_PTR ints = g.Input(x.Shape(), DTYPE::I32);
  EXPECT_FAILS_WITH(g.Add(x, g.Fixed({4})), "cannot broadcast [2, 3] with [4]");
  EXPECT_FAILS_WITH(g.Add(x, ints), "f32 and i32");
  EXPECT_FAILS_WITH(g.build.Reshape(x, g.Shape({7})), "cannot reshape [2, 3] into [7]");
  EXPECT_FAILS_WITH(g.build.Reshape(x, g.Shape({-2, -3})), "[-2, -3] is not a valid shape");
  EXPECT_FAILS_WITH(g.build.Transpose(x, {0, 0}), "[0, 0] is not an order of the axes");
  EXPECT_FAILS_WITH(g.build.Concat({x, ints}, 0), "cannot join f32[2, 3] and i32[2, 3]");
  EXPECT_FAILS_WITH(g.build.Matmul(x, x), "cannot multiply f32[2, 3] by f32[2, 3]");
  EXPECT_FAILS_WITH(g.build.Softmax(ints, {0}), "needs a float tensor");
  EXPECT_FAILS_WITH(g.Fixed({1 << 20, 1 << 20}), "past the limit of 1 TiB");
}

TEST(TensorBuilder, SizesThatMayDifferBecomeRequirements) {
  GRAPH g;
  EXPECT_EQ(Described(g.Add(g.Input({g.n}), g.Fixed({4}))), "map f32[4]");
  for (const int64_t n : {3, 4, 5}) {
    const auto holds = [&](const REQUIREMENT& fact) { return fact.nonnegative.Evaluate({&n, 1}) >= 0; };
    EXPECT_EQ(std::ranges::all_of(g.glob.Requirements(), holds), n == 4);
  }
  EXPECT_EQ(g.glob.Requirements().at(0).reason, "cannot broadcast [n] with [4]");
}

TEST(TensorBuilder, SmallConstantResultsAreFoldedAndIdentitiesVanish) {
  GRAPH g;
  const NODE_PTR sum = g.Add(g.build.Constant(DTYPE::U8, 60), g.build.Constant(DTYPE::U8, 5));
  ASSERT_EQ(Described(sum), "constant u8[]");
  EXPECT_EQ(sum.Constant().Text(), "A");
  EXPECT_EQ(Described(g.build.Broadcast(sum, g.Shape({4096}))), "constant u8[4096]");
  EXPECT_EQ(Described(g.build.Broadcast(sum, g.Shape({4097}))), "map u8[4097]");
  EXPECT_EQ(Described(g.build.Broadcast(sum, {g.n})), "map u8[n]");
  const NODE_PTR square = g.Fixed({3, 3});
  EXPECT_TRUE(g.build.Transpose(square, {0, 1}) == square);
  EXPECT_FALSE(g.build.Transpose(square, {1, 0}) == square);
}

TEST(SizeValues, FollowShapesThroughArithmeticAndConcat) {
  GRAPH g;
  SIZE_VALUES values(g.func);
  const NODE_PTR shape = g.build.Sizes(DTYPE::I64, g.Shape({2}), {g.n, g.four});
  EXPECT_EQ(Shape_text(values.Of(shape).value()), "[n, 4]");
  const NODE_PTR scaled = g.build.Map({shape}, [](SCALAR x) { return x * 6 / 2; });
  EXPECT_EQ(Shape_text(values.Of(g.build.Concat({scaled, shape}, 0)).value()), "[n * 3, 12, n, 4]");
}

TEST(SizeValues, KnowNothingOfData) {
  GRAPH g;
  const NODE_PTR n = g.build.Sizes(DTYPE::I64, {}, {g.n});
  EXPECT_FALSE(SIZE_VALUES(g.func).Of(g.Add(n, g.Input({}, DTYPE::I64))));
}

TEST(SizeValues, CompareAndTruncateAsIntegersDo) {
  GRAPH g;
  SIZE_VALUES values(g.func);
  const NODE_PTR n = g.build.Sizes(DTYPE::I64, {}, {g.n});
  const EXPR is_small = values.Of(g.build.Map({n}, [](SCALAR x) { return x < 3; })).value().at(0);
  const EXPR half = values.Of(g.build.Map({n}, [](SCALAR x) { return (x - 3) / 2; })).value().at(0);
  for (int64_t size = g.n.Range().min; size < 9; ++size) {
    const std::vector<int64_t> sizes(g.glob.Dims().size(), size);
    EXPECT_EQ(is_small.Evaluate(sizes), size < 3 ? 1 : 0);
    EXPECT_EQ(half.Evaluate(sizes), (size - 3) / 2);
  }
}

}  // namespace
}  // namespace air
