#include "air/tensor/region.h"

#include <gtest/gtest.h>

#include "air/base/text.h"
#include "air/tensor/evaluate.h"
#include "test/support/program.h"

namespace air::test {
namespace {

class REGION_TEST : public testing::Test {
 protected:
  SPAN Span(int64_t from, int64_t to) { return {glob.Int(from), glob.Int(to - from)}; }

  // "0:3 1:2; 4:5", with the operands apart by semicolons.
  static std::string Reads(NODE_PTR node, const ITERATION& iteration) {
    return Join(Read_regions(BODY(node.Func()), iteration), "; ", [](const REGION& region) {
      return Join(region, " ", [](SPAN span) { return span.from.Text() + ":" + span.End().Text(); });
    });
  }

  GLOB_SCOPE glob;
  FUNC_SCOPE func{glob};
  PROGRAM_BUILDER b{func};
};

TEST_F(REGION_TEST, AWindowReachesByItsStrideAndDilation) {
  const NODE_PTR x = b.Input({1, 2, 30});
  const NODE_PTR y = b.Convolve(x, b.Input({4, 2, 3}), 0, 2, 1, 3);
  // Outputs 3 and 4 start at 6 and 8, and their last tap is 6 further on.
  EXPECT_EQ(Reads(y, {{Span(0, 1), Span(1, 3), Span(3, 5)}}), "0:1 0:2 6:15; 1:3 0:2 0:3");
}

TEST_F(REGION_TEST, PaddingIsNotRead) {
  const NODE_PTR padded = b.Pad(b.Input({10}), b.Shape({2}), b.Shape({2}));
  EXPECT_EQ(Reads(padded, {{Span(0, 5)}}), "0:3");
  EXPECT_EQ(Reads(padded, {{Span(9, 14)}}), "7:10");
  EXPECT_EQ(Reads(padded, {{Span(12, 14)}}), "0:0");
}

TEST_F(REGION_TEST, AGuardNarrowsWhatALoadReaches) {
  const NODE_PTR x = b.Input({20});
  const NODE_PTR y = b.Compute(x.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    return body.Load(x, at, {at[0] - 4, -at[0] + 11});
  });
  EXPECT_EQ(Reads(y, {{Span(0, 20)}}), "4:12");
}

TEST_F(REGION_TEST, AnIndexFromDataReachesTheWholeAxis) {
  const NODE_PTR picks = b.Input({6}, DTYPE::I32);
  const NODE_PTR table = b.Input({50, 8});
  const NODE_PTR y = b.Compute(b.Shape({6, 8}), [&](BODY_BUILDER& body, const EXPRS& at) {
    return body.Load(table, {body.Checked(body.Load(picks, {at[0]}), glob.Int(50)), at[1]});
  });
  EXPECT_EQ(Reads(y, {{Span(2, 4), Span(1, 5)}}), "2:4; 0:50 1:5");
}

TEST_F(REGION_TEST, APartialSumReadsItsSpanOfTheReduction) {
  const NODE_PTR left = b.Input({4, 9});
  const NODE_PTR y = b.Matmul(left, b.Input({9, 5}));
  EXPECT_EQ(Reads(y, {Whole(y.Shape()), Span(3, 6)}), "0:4 3:6; 3:6 0:5");
}

TEST_F(REGION_TEST, OffsetsMayBeSymbolic) {
  const EXPR first = glob.New_dim({"first", 0, 5});
  const NODE_PTR x = b.Input({1, 1, 30});
  const NODE_PTR y = b.Convolve(x, b.Input({1, 1, 3}), 0, 2);
  EXPECT_EQ(Reads(y, {{Span(0, 1), Span(0, 1), {first, glob.Int(4)}}}), "0:1 0:1 first * 2:first * 2 + 9; 0:1 0:1 0:3");
}

TEST(Region, ARegionComputedFromSlicesEqualsThatSliceOfTheWhole) {
  const auto slice = [](PROGRAM_BUILDER& b, NODE_PTR x, const REGION& region) {
    return b.View(x, Shape_of(region), [&](EXPRS at) {
      for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = at[axis] + region[axis].from;
      return at;
    });
  };
  const PROGRAM program = Make_program([&](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = b.Input({2, 3, 17});
    const NODE_PTR y = b.Convolve(x, b.Input({5, 3, 3}), 0, 2);
    const EXPRS from = b.Shape({1, 2, 3});
    const EXPRS size = b.Shape({1, 2, 4});
    const ITERATION iteration{{{from[0], size[0]}, {from[1], size[1]}, {from[2], size[2]}}};
    const std::vector<REGION> reads = Read_regions(BODY(y.Func()), iteration);
    const NODE_PTR part = Compute_region(b, y, iteration, [&](NODE_PTR operand) {
      const REGION& region = reads[operand == x ? 0 : 1];
      return HELD_REGION{slice(b, operand, region), region};
    });
    return {part, slice(b, y, iteration.points)};
  });
  const TENSORS results = Evaluate(program->Entry(), Random_inputs(*program));
  Expect_close({results[0]}, {results[1]});
}

}  // namespace
}  // namespace air::test
