#include <gtest/gtest.h>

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

TEST(PointwiseSchedule, StaticMapsPoolingAndDepthwiseConvolutionsAreRight) {
  Expect_schedule("pointwise", {{}}, [](PROGRAM_BUILDER& b) -> NODES {
    NODES results = Maps_and_moves(b, b.Glob().Int(7), b.Glob().Int(17));
    results.push_back(Pool(b, GREATEST, b.Input({7, 7, 19})));
    const NODE_PTR channels_last = b.Transpose(b.Input({2, 23, 7, 17}), {0, 3, 1, 2});
    results.push_back(b.Convolve(channels_last, b.Weights({17, 1, 3, 3}), 0, 2, 17));
    return results;
  });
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
  EXPECT_EQ(families, "gemm pointwise pointwise ") << "the last restores the result's layout";
}

}  // namespace
}  // namespace air::test
