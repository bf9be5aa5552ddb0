#include "air/tensor/control.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "air/tensor/evaluate.h"
#include "air/tensor/sequence.h"
#include "test/support/failure.h"
#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::vector<double>> Results(const RECIPE& recipe, const std::vector<double>& input) {
  std::vector<NUMBER> numbers;
  numbers.reserve(input.size());
  for (const double value : input) numbers.push_back({.real = value});
  const TENSORS inputs = {HOST_TENSOR::Of(DTYPE::F32, {std::ssize(input)}, numbers)};
  std::vector<std::vector<double>> results;
  for (const HOST_TENSOR& tensor : Evaluate(Make_program(recipe)->Entry(), inputs)) {
    results.emplace_back();
    for (size_t i = 0; i < tensor.Elements(); ++i) results.back().push_back(tensor.Real_at(i));
  }
  return results;
}

// Fibonacci's rule, while the first is below 10.
NODES Growing(PROGRAM_BUILDER& b) {
  const NODE_PTR x = b.Input({b.Dim("n")});
  const NODE_PTR step = b.Op(ABS, {x});
  const auto is_small = [&](NODE_PTR value) { return b.Op(LT, {b.Reduce(GREATEST, value, {0}), 10.0}); };
  REPEAT_BUILDER repeat(b, "rounds", {b.Glob().Int(8), is_small(x)}, {x, x});
  const NODE_PTR sum = b.Op(ADD, {repeat.Carried(0), repeat.Carried(1)});
  const auto results = repeat.Finish({repeat.Carried(1), sum}, {b.Op(ADD, {sum, step})}, is_small(repeat.Carried(1)));
  return {results.carried[0], results.stacked[0]};
}

TEST(Repeat, CarriesValuesAndStacksARowForEachRoundThatRan) {
  EXPECT_THAT(Results(Growing, {3}), ElementsAre(ElementsAre(15), ElementsAre(9, 12, 18, 27)));
  EXPECT_THAT(Results(Growing, {11}), ElementsAre(ElementsAre(11), ElementsAre()));
  EXPECT_THAT(Results(Growing, {0})[1], testing::SizeIs(8));
}

TEST(Repeat, ACarriedValueGrowsWithinItsCapacity) {
  const auto appending = [](int64_t room) {
    return [room](PROGRAM_BUILDER& b) -> NODES {
      const EXPR n = b.Dim("n");
      REPEAT_BUILDER repeat(b, "rounds", {b.Glob().Int(3)}, {b.Input({n})}, {{n + room}});
      return repeat.Finish({b.Concat({repeat.Carried(0), b.Reduce(SUM, repeat.Carried(0), {0})}, 0)}).carried;
    };
  };
  EXPECT_THAT(Results(appending(3), {1, 2}), ElementsAre(ElementsAre(1, 2, 3, 6, 12)));
  EXPECT_FAILS_WITH(Results(appending(2), {1, 2}), "bound");
}

TEST(Repeat, EveryPassKeepsItsMeaning) {
  const PROGRAM program = After("fold,layout,fuse,dag,schedule,in-place,plan-memory,check-versions", Growing);
  EXPECT_EQ(program->Entry().Nodes(REPEAT).size(), 1);
}

TEST(Branch, RunsOneBranchAndGivesItsShape) {
  const RECIPE recipe = [](PROGRAM_BUILDER& b) {
    const NODE_PTR x = b.Input({b.Dim("n")});
    BRANCH_BUILDER branches(b, "choice", b.Op(LT, {b.Reduce(SUM, x, {0}), 0.0}));
    branches.Add([&](EXPR) { return NODES{b.Op(NEG, {x})}; });
    branches.Add([&](EXPR) { return NODES{b.Concat({x, b.Op(NEG, {x})}, 0)}; });
    return branches.Finish();
  };
  EXPECT_THAT(Results(recipe, {1, -2})[0], ElementsAre(-1, 2));
  EXPECT_THAT(Results(recipe, {1, 2})[0], ElementsAre(1, 2, -1, -2));
}

TEST(Sequence, SortingIsStableAndPutsNanLast) {
  const RECIPE recipe = [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Input({b.Dim("n")});
    return {Sorted_positions(b, x, x.Shape()[0]), Sorted_positions(b, x, b.Glob().Int(3), true)};
  };
  EXPECT_THAT(Results(recipe, {2, NAN, 0.0, -HUGE_VAL, 2, -0.0, -1}),
              ElementsAre(ElementsAre(3, 6, 2, 5, 0, 4, 1), ElementsAre(1, 0, 4)));
}

TEST(Sequence, AccumulatesAndFindsTheTruePositions) {
  const auto recipe = [](int64_t bound) {
    return [=](PROGRAM_BUILDER& b) -> NODES {
      const NODE_PTR x = b.Input({b.Dim("n")});
      return {Accumulated(b, MUL, x, 0), True_positions(b, b.Op(LT, {x, 0.0}), b.Glob().Int(bound), "found")};
    };
  };
  EXPECT_THAT(Results(recipe(2), {2, -1, 3, -2, 1}), ElementsAre(ElementsAre(2, -2, -6, 12, 12), ElementsAre(1, 3)));
  EXPECT_THAT(Failure_of([&] { Results(recipe(1), {-1, -2}); }), HasSubstr("found is 2, but its bounds are 0 and 1"));
}

TEST(MeasuredDimension, NoValueOfAnExpressionPassesItsUpperBound) {
  GLOB_SCOPE glob;
  const EXPR n = glob.New_dim({"n"});
  const EXPR a = glob.New_dim({.name = "a", .bound = n.Id()});
  const EXPR b = glob.New_dim({.name = "b", .max = 5, .bound = glob.Int(5).Id()});
  EXPECT_EQ((a * 4 + b).Upper_bound(), n * 4 + 5);
  for (const EXPR size :
       {n - a, Ceil_div(a - b, 3), Max(a - b, 0) * Min(b - 2, a), (n - a) / (b - 2), a % (b + 1), -(a / n)}) {
    ASSERT_FALSE(size.Upper_bound().Is_measured());
    for (int64_t point = 0; point < int64_t{7} * 6; ++point) {
      const DIMS sizes = {6, point / 6, point % 6};
      EXPECT_LE(size.Evaluate(sizes), size.Upper_bound().Evaluate(sizes)) << size.Text();
    }
  }
}

}  // namespace
}  // namespace air::test
