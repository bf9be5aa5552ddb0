#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

// The shifts make it show if a lane past the row's end, which holds 0, is folded in.
NODES Row_operations(PROGRAM_BUILDER& b, NODE_PTR x) {
  const auto last = static_cast<int64_t>(x.Rank()) - 1;
  return {b.Softmax(b.Op(SUB, {x, 100.0}), {last}),
          b.Op(MUL, {b.Layer_norm(x, {last}, 0.01), b.Input({x.Shape().back()})}),
          b.Reduce(GREATEST, b.Op(SUB, {x, 2.0}), {last}), b.Reduce(LEAST, b.Op(ADD, {x, 2.0}), {last}),
          b.Mean(b.Op(EXP, {x}), {last - 1, last})};
}

TEST(RowSchedule, SymbolicRowsAreRightAtEveryEdgeOfAVector) {
  std::vector<DIMS> sizes = {{0, 5}, {1, 1}, {131, 7}};
  for (const int64_t length : {0, 1, 3, 8, 9, 15, 16, 17, 33, 64, 65, 257}) sizes.push_back({5, length});
  Expect_schedule("row", sizes, [](PROGRAM_BUILDER& b) {
    return Row_operations(b, b.Input({b.Dim("m"), b.Dim("n")}));
  });
}

TEST(RowSchedule, StaticRowsAndSeveralFoldedAxesAreRight) {
  Expect_schedule("row", {{}}, [](PROGRAM_BUILDER& b) -> NODES {
    NODES results = Row_operations(b, b.Input({3, 53, 67}));
    const NODE_PTR x = b.Input({3, 5, 17});
    results.insert(results.end(), {b.Layer_norm(x, {1, 2}, 0.01), b.Softmax(x, {0, 2}), b.Matmul(x, b.Input({17}))});
    return results;
  });
}

}  // namespace
}  // namespace air::test
