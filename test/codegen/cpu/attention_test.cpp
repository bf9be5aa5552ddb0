#include <gtest/gtest.h>

#include <cmath>

#include "air/tensor/evaluate.h"
#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

NODE_PTR Scores(PROGRAM_BUILDER& b, NODE_PTR queries, NODE_PTR keys) {
  return b.Op(MUL, {b.Matmul(queries, b.Transpose(keys, {0, 2, 1})), 0.5});
}

// A query sees only earlier keys, so the first sees none. The first result has the NaN guard, and the second has not.
NODES Masked_attention(PROGRAM_BUILDER& b) {
  const EXPR n = b.Dim("n");
  const NODE_PTR is_seen =
      b.Compute({n, n}, [](BODY_BUILDER& body, const EXPRS& at) { return Within_guard(body, {at[0] - at[1] - 1}); });
  const auto weights = [&] {
    const NODE_PTR scores = Scores(b, b.Input({1, n, 3}), b.Input({1, n, 3}));
    return b.Softmax(b.Op(SELECT, {is_seen, scores, -HUGE_VAL}), {2});
  };
  const NODE_PTR values = b.Input({1, n, 5});
  const NODE_PTR guarded = weights();
  return {b.Matmul(b.Op(SELECT, {b.Op(IS_NAN, {guarded}), 0.0, guarded}), values), b.Matmul(weights(), values)};
}

TEST(AttentionSchedule, SymbolicSizesWithAnAddedMaskAreRight) {
  const std::vector<DIMS> sizes = {{0, 2, 2, 2, 2},     {2, 0, 2, 2, 2},  {2, 2, 0, 2, 2},  {2, 2, 2, 0, 2},
                                   {2, 2, 2, 2, 0},     {1, 1, 1, 1, 1},  {3, 7, 17, 5, 9}, {2, 9, 65, 17, 67},
                                   {1, 13, 64, 16, 64}, {2, 263, 5, 3, 2}};
  Expect_schedule("attention", sizes, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPRS n = {b.Dim("heads"), b.Dim("queries"), b.Dim("keys"), b.Dim("depth"), b.Dim("columns")};
    const NODE_PTR scores = Scores(b, b.Input({n[0], n[1], n[3]}), b.Input({n[0], n[2], n[3]}));
    return {b.Matmul(b.Softmax(b.Op(ADD, {scores, b.Input({n[2]})}), {2}), b.Input({n[0], n[2], n[4]}))};
  });
}

TEST(AttentionSchedule, AFullyMaskedRowIsZeroWithTheGuardAndNanWithout) {
  const PROGRAM program = Make_program(Masked_attention);
  const TENSORS expected = Evaluate(program->Entry(), Random_inputs(*program));
  ASSERT_EQ(expected[0].Real_at(0), 0);
  ASSERT_TRUE(std::isnan(expected[1].Real_at(0)));
  Expect_schedule("attention", {{1}, {3}, {17}, {67}}, Masked_attention);
}

TEST(AttentionSchedule, StaticSizesWithSharedKeysLargeScoresAndOneQueryAreRight) {
  Expect_schedule("attention", {{}}, [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR large = b.Op(ADD, {Scores(b, b.Input({3, 11, 17}), b.Input({1, 33, 17})), 100.0});
    const NODE_PTR heads = b.Matmul(b.Softmax(large, {2}), b.Input({1, 33, 19}));
    const NODE_PTR single = Scores(b, b.Input({2, 1, 8}), b.Input({2, 7, 8}));
    return {b.Transpose(heads, {1, 0, 2}), b.Matmul(b.Softmax(single, {2}), b.Input({2, 7, 1}))};
  });
}

// Row i sees the keys up to `first + i`, within a window if there is one. Two heads share each key.
NODE_PTR Ranged_attention(PROGRAM_BUILDER& b, EXPR rows, EXPR first, int window, int size, DTYPE dtype) {
  constexpr int CAPACITY = 96;
  constexpr int KEY_BLOCK = 32;
  const NODE_PTR queries = b.Input({rows, 2, size});
  const NODE_PTR keys = b.Input({CAPACITY / KEY_BLOCK, size, KEY_BLOCK}, dtype);
  const NODE_PTR values = b.Input({CAPACITY, size}, dtype);
  return b.Compute(queries.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    const AXES past = body.New_axes(b.Shape({CAPACITY}));
    const AXES along = body.New_axes(b.Shape({size}));
    const EXPR key = past.index[0];
    const SCALAR dot = body.Fold(DOT,
                                 {body.Load(queries, {at[0], at[1], along.index[0]}),
                                  Widen(body.Load(keys, {key / KEY_BLOCK, along.index[0], key % KEY_BLOCK}))},
                                 along.nodes);
    const EXPR end = body.Checked(Value_of(body, first + at[0]), first.Lift(CAPACITY)) + 1;
    const EXPR start = window == 0 ? end.Lift(0) : Max(end - window, 0);
    return body.Attend(dot * 0.5, Widen(body.Load(values, {key, at[2]})), past.nodes[0], false, {start, end});
  });
}

TEST(AttentionSchedule, ARangeIsRightAtEveryEdgeOfATileABlockAndAWindow) {
  std::vector<DIMS> sizes = {{0, 0}, {1, 31}, {1, 32}, {1, 95}, {33, 31}, {96, 0}};
  for (int64_t rows = 1; rows <= 9; ++rows) sizes.insert(sizes.end(), {{rows, 0}, {rows, 28}});
  Expect_schedule("attention", sizes, [](PROGRAM_BUILDER& b) -> NODES {
    const EXPR rows = b.Dim("rows");
    const EXPR first = b.Dim("first");
    b.Input({first});
    return {Ranged_attention(b, rows, first, 0, 16, DTYPE::F16), Ranged_attention(b, rows, first, 7, 5, DTYPE::F32)};
  });
}

}  // namespace
}  // namespace air::test
