#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

// Around the register tiles, and the blocks of rows.
std::vector<DIMS> Row_counts() {
  std::vector<DIMS> sizes;
  for (const int64_t first : {0, 6, 12, 22, 129, 262}) {
    for (int64_t rows = first; rows < first + 6; ++rows) sizes.push_back({rows});
  }
  return sizes;
}

// Each block of 32 holds a 1 and otherwise multiples of 1/127, so rounding it to 8 bits changes nothing.
SCALAR Without_rounding_error(BODY_BUILDER& body, SCALAR x, EXPR step) {
  const SCALAR level = Cast(Cast(x * 127, DTYPE::I32), DTYPE::F32) / 127;
  return Select(Within_guard(body, {-(step % 32)}), Literal(body, DTYPE::F32, 1), level);
}

// From a stack, an input picks the matrix of each row.
NODE_PTR Product(PROGRAM_BUILDER& b, EXPR rows, int columns, int depth, ENCODING encoding, bool is_stack = false) {
  constexpr int STACK = 6;  // No input picks the last.
  NODES matrices;
  for (int i = 0; i < (is_stack ? STACK : 1); ++i) matrices.push_back(b.Weights({columns, depth}));
  const NODE_PTR weights = b.Encode(matrices, encoding, false, is_stack);
  const NODE_PTR x = b.Input({rows, depth});
  const NODE_PTR picks = b.Input({rows}, DTYPE::I32);
  const NODE_PTR product = b.Compute(b.Shape({rows, columns}), [&](BODY_BUILDER& body, const EXPRS& at) {
    const AXES k = body.New_axes(b.Shape({depth}));
    EXPRS index = {at[1], k.index[0]};
    if (is_stack) index.insert(index.begin(), body.Checked(body.Load(picks, {at[0]}), rows.Lift(STACK)));
    SCALAR left = body.Load(x, {at[0], k.index[0]});
    if (Has_blocks(encoding)) left = Without_rounding_error(body, left, k.index[0]);
    return body.Fold(DOT, {left, body.Load(weights, index)}, k.nodes);
  });
  return b.Op(ADD, {product, b.Weights({columns})});
}

TEST(PanelProduct, FloatsAreRightAtEveryEdgeOfATileAndABlock) {
  Expect_schedule("panel", Row_counts(), [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR rows = b.Dim("rows");
    return {Product(b, rows, 33, 5, ENCODING::F32), Product(b, rows, 7, 3, ENCODING::BF16, true)};
  });
}

TEST(PanelProduct, IntegersAreRightAtEveryEdgeOfABlock) {
  const std::vector<DIMS> sizes = {{0}, {1}, {2}, {131}, {132}, {133}, {265}};
  Expect_schedule("panel", sizes, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR rows = b.Dim("rows");
    return {Product(b, rows, 33, 35, ENCODING::Q8), Product(b, rows, 5, 33, ENCODING::Q4, true)};
  });
}

TEST(PanelProduct, FewRowsAreRightWithAnOddNumberOfPanelsForTwoStreams) {
  Expect_schedule("panel", {{0}, {1}, {2}, {3}, {4}, {5}}, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR rows = b.Glob().New_dim({"rows", 0, 5});
    return {Product(b, rows, 193, 64, ENCODING::F16), Product(b, rows, 200, 70, ENCODING::Q4),
            Product(b, rows.Lift(1), 65, 9, ENCODING::F32, true)};
  });
}

}  // namespace
}  // namespace air::test
