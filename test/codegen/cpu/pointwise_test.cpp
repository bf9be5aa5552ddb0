#include <gtest/gtest.h>

#include "air/ir/loop_views.h"
#include "codegen/lower.h"
#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

NODE_PTR Gather_rows(PROGRAM_BUILDER& b, NODE_PTR table, NODE_PTR ids) {
  return b.Compute({ids.Shape()[0], table.Shape()[1]}, [&](BODY_BUILDER& body, const EXPRS& at) {
    return body.Load(table, {body.Checked(body.Load(ids, {at[0]}), table.Shape()[0]), at[1]});
  });
}

// Windows of 3 by 3, two apart, over [height, width, channels].
NODE_PTR Pool(PROGRAM_BUILDER& b, OPCODE fold, NODE_PTR x) {
  const EXPRS shape = x.Shape();
  return b.Compute({(shape[0] - 1) / 2, (shape[1] - 1) / 2, shape[2]}, [&](BODY_BUILDER& body, const EXPRS& at) {
    return body.Fold(fold, b.Shape({3, 3}), [&](const EXPRS& k) {
      return body.Load(x, {at[0] * 2 + k[0], at[1] * 2 + k[1], at[2]});
    });
  });
}

NODES Maps_and_moves(PROGRAM_BUILDER& b, EXPR m, EXPR n) {
  const NODE_PTR x = b.Input({m, n});
  const NODE_PTR ids = b.Input({m}, DTYPE::I64);
  return {b.Op(TANH, {x}),
          b.Op(SELECT, {b.Input({m, 1}, DTYPE::BOOL), x, b.Input({n})}),
          b.Op(LT, {x, 0.0}),
          b.Op(MUL, {ids, ids}),
          b.Transpose(x, {1, 0}),
          b.Concat({x, b.Input({m, 3}), x}, 1),
          b.Concat({b.Input({2, n}), x}, 0),
          b.Pad(x, b.Shape({1, 2}), b.Shape({0, 19})),
          Gather_rows(b, b.Input({5, n}), ids)};
}

TEST(PointwiseSchedule, SymbolicMapsAndMovesAreRightAtEveryEdgeOfAVectorAndAPiece) {
  Expect_schedule("pointwise", {{0, 5}, {5, 0}, {1, 1}, {3, 7}, {2, 16}, {17, 17}, {5, 33}, {2, 4097}},
                  [](PROGRAM_BUILDER& b) -> NODES {
                    const EXPR m = b.Dim("m");
                    return Maps_and_moves(b, m, b.Dim("n"));
                  });
}

NODES Narrow_values(PROGRAM_BUILDER& b, EXPR n) {
  NODES results;
  for (const DTYPE dtype : {DTYPE::U8, DTYPE::I8, DTYPE::U16, DTYPE::I16}) {
    const NODE_PTR x = b.Input({3, n}, dtype);
    results.push_back(b.Map({x, b.Input({n}, dtype)}, [](SCALAR p, SCALAR q) { return Max(p * 97 - q, q + 1); }));
    results.push_back(b.Map({x}, [](SCALAR p) { return Cast(p * 99, DTYPE::F32) / 3; }));
  }
  for (const DTYPE half : {DTYPE::F16, DTYPE::BF16}) {
    results.push_back(b.Map({b.Input({3, n}, half)}, [](SCALAR p) { return Select(p < 0, p * p, p); }));
  }
  return results;
}

TEST(PointwiseSchedule, LanesOf8And16BitsAreRightAtEveryEdgeOfAVector) {
  Expect_schedule("pointwise", {{1}, {2}, {15}, {31}, {64}, {65}, {127}},
                  [](PROGRAM_BUILDER& b) { return Narrow_values(b, b.Dim("n")); });
  Expect_schedule("pointwise", {{}}, [](PROGRAM_BUILDER& b) { return Narrow_values(b, b.Glob().Int(75)); });
}

TEST(Pointwise, BytesFillARegisterAndTheTailIsOneMaskedVector) {
  const PROGRAM program = Make_program([](PROGRAM_BUILDER& b) -> NODES {
    return {b.Op(MAX, {b.Input({70}, DTYPE::U8), b.Input({70}, DTYPE::U8)})};
  });
  codegen::Lower(*program, {.target = "avx2"});
  const NODES writes = program->Entry().Nodes(OPCODE::LAUNCH).at(0).Func().Nodes(WRITE);
  ASSERT_EQ(writes.size(), 2);
  EXPECT_EQ(writes[0].Operand(1).Type().Text(), "u8<32>");
  EXPECT_TRUE(Active_lanes(writes[0]).empty());
  EXPECT_EQ(Active_lanes(writes[1]).at(0).Constant(), 6);
}

TEST(PointwiseSchedule, StaticMapsPoolingAndDepthwiseConvolutionsAreRight) {
  Expect_schedule("pointwise", {{}}, [](PROGRAM_BUILDER& b) -> NODES {
    NODES results = Maps_and_moves(b, b.Glob().Int(7), b.Glob().Int(17));
    results.push_back(Pool(b, GREATEST, b.Input({7, 7, 19})));
    const NODE_PTR channels_last = b.Transpose(b.Input({2, 23, 7, 17}), {0, 3, 1, 2});
    results.push_back(b.Convolve(channels_last, b.Weights({17, 1, 3, 3}), 0, 2, 17));
    return results;
  });
}

TEST(Pointwise, AWindowThatStepsAlongRowsTakesVectors) {
  const RECIPE recipe = [](PROGRAM_BUILDER& b) -> NODES {
    return {b.Convolve(b.Input({1, 3, 7, 45}), b.Weights({3, 1, 3, 3}), 0, 2, 3)};
  };
  const PROGRAM program = After("layout,fuse,pack,dag,schedule", recipe, "avx2");
  const NODES launches = program->Entry().Nodes(OPCODE::LAUNCH);
  ASSERT_EQ(launches.size(), 1);
  EXPECT_EQ(launches[0].Str(2), "pointwise");
}

TEST(PointwiseSchedule, SymbolicColumnReductionsAndPoolingAreRight) {
  Expect_schedule("pointwise", {{0, 5}, {5, 0}, {1, 1}, {3, 7}, {2, 16}, {7, 17}, {5, 257}},
                  [](PROGRAM_BUILDER& b) -> NODES {
                    const NODE_PTR x = b.Input({b.Dim("m"), b.Dim("n")});
                    const NODE_PTR image = b.Input({x.Shape()[0] + 3, 5, x.Shape()[1]});
                    return {b.Reduce(SUM, x, {0}), b.Reduce(GREATEST, x, {0}), b.Softmax(x, {0}),
                            b.Layer_norm(x, {0}, 0.01), Pool(b, SUM, image)};
                  });
}

TEST(Pointwise, ADepthwiseConvolutionWithALargeFilterTakesVectorsAndNeedsNoPaddedCopy) {
  const RECIPE recipe = [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR wide = b.Convolve(b.Input({1, 2, 4, 3}), b.Weights({130, 2, 1, 1}));  // Too narrow for `window`.
    return {b.Convolve(wide, b.Weights({130, 1, 3, 3}), 1, 1, 130)};
  };
  const PROGRAM program = After("layout,fuse,pack,dag,schedule", recipe, "avx2");
  std::string families;
  for (const NODE_PTR launch : program->Entry().Nodes(OPCODE::LAUNCH)) families += launch.Str(2), families += " ";
  EXPECT_EQ(families, "gemm pointwise transpose ") << "the last restores the result's layout";
}

}  // namespace
}  // namespace air::test
