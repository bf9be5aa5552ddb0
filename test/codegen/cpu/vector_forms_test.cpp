#include <gtest/gtest.h>

#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;
using SIZED = std::function<NODES(PROGRAM_BUILDER& b, int rows)>;

// Right on a few rows, and without scalar code on many.
void Expect_vectors(const SIZED& recipe) {
  Expect_schedule("", {{}}, [&](PROGRAM_BUILDER& b) { return recipe(b, 3); });
  for (size_t result = 0, count = 1; result < count; ++result) {
    const auto alone = [&](PROGRAM_BUILDER& b) -> NODES {
      const NODES all = recipe(b, 50'000);
      count = all.size();
      return {all[result]};
    };
    EXPECT_EQ(Warnings(alone), std::vector<std::string>()) << "result " << result;
  }
}

NODE_PTR Along_rows(PROGRAM_BUILDER& b, NODE_PTR x, int length, const std::function<EXPR(EXPR)>& source) {
  return b.View(x, b.Shape({x.Shape()[0], length}), [&](const EXPRS& at) { return EXPRS{at[0], source(at[1])}; });
}

TEST(VectorForms, ConcatenationsAndPadsGoPieceByPiece) {
  Expect_vectors([](PROGRAM_BUILDER& b, int rows) -> NODES {
    const NODE_PTR x = b.Input({rows, 58});
    const NODE_PTR bytes = b.Input({rows, 45}, DTYPE::U8);
    return {b.Concat({x, b.Op(TANH, {b.Input({rows, 21})}), x}, 1), b.Concat({bytes, bytes}, 1),
            b.Pad(x, b.Shape({0, 3}), b.Shape({0, 9})),
            Along_rows(b, x, 70, [](EXPR i) { return Min(Max(i - 6, 0), 57); })};
  });
}

TEST(VectorForms, StridesOfTwoReversalsRepeatsAndShufflesArePermuted) {
  Expect_vectors([](PROGRAM_BUILDER& b, int rows) {
    NODES results;
    for (const DTYPE dtype : {DTYPE::F32, DTYPE::BF16, DTYPE::I8}) {
      const NODE_PTR x = b.Input({rows, 116}, dtype);
      const NODE_PTR joined = b.Concat({b.Input({rows, 58}, dtype), b.Input({rows, 58}, dtype)}, 1);
      results.push_back(Along_rows(b, x, 58, [](EXPR i) { return i * 2 + 1; }));
      results.push_back(Along_rows(b, x, 116, [](EXPR i) { return -i + 115; }));
      results.push_back(Along_rows(b, x, 230, [](EXPR i) { return i / 2; }));
      results.push_back(Along_rows(b, joined, 116, [](EXPR i) { return i % 2 * 58 + i / 2; }));
    }
    return results;
  });
}

TEST(VectorForms, BoolsAreMasks) {
  Expect_vectors([](PROGRAM_BUILDER& b, int rows) -> NODES {
    const NODE_PTR x = b.Input({rows, 43});
    const NODE_PTR flags = b.Input({rows, 43}, DTYPE::BOOL);
    const NODE_PTR bytes = b.Input({rows, 43}, DTYPE::I8);
    const NODE_PTR triangle = b.Compute(x.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      const SCALAR element = body.Load(x, at);
      return Select(Within_guard(body, at[1] * 2 > at[0] + 30), element, -element);
    });
    return {
        b.Op(SELECT, {flags, x, 2.0}),
        b.Map({x, flags, bytes}, [](SCALAR p, SCALAR q, SCALAR r) { return Or(And(p < 0, Not(q)), Equal(r, 3)); }),
        b.Map({x, bytes}, [](SCALAR p, SCALAR r) { return Select(p < 0, r, r - 9); }),
        b.Map({flags, x},
              [](SCALAR q, SCALAR p) { return Cast(q, DTYPE::F32) + Cast(Cast(Floor(p), DTYPE::BOOL), DTYPE::F32); }),
        triangle};
  });
}

TEST(VectorForms, ElementaryFunctionsAndSumsOfIntegersHaveThem) {
  Expect_vectors([](PROGRAM_BUILDER& b, int rows) -> NODES {
    const NODE_PTR x = b.Input({rows, 300});
    const NODE_PTR words = b.Map({b.Input({rows, 300}, DTYPE::U8)}, [](SCALAR p) { return Cast(p, DTYPE::I32); });
    return {b.Op(LOG, {x}),
            b.Op(LOG1P, {x}),
            b.Op(SIN, {x}),
            b.Op(COS, {x}),
            b.Op(CEIL, {x}),
            b.Op(POW, {b.Op(ABS, {x}), x}),
            b.Reduce(SUM, words, {1}),
            b.Reduce(GREATEST, words, {1})};
  });
}

TEST(VectorForms, ConvolutionsWithoutColumnsHaveThemInEitherLayout) {
  Expect_vectors([](PROGRAM_BUILDER& b, int rows) -> NODES {
    const int height = rows / 10 + 3;
    const NODE_PTR x = b.Input({1, 24, height, 19});
    const NODE_PTR mixed = b.Convolve(x, b.Weights({24, 24, 1, 1}));
    const NODE_PTR filter = b.Map({b.Weights({24, 1, 3, 3})}, [](SCALAR w) { return Cast(w * 127, DTYPE::I8); });
    const NODE_PTR levels = b.Map({mixed}, [](SCALAR p) { return Cast(Clamp(p * 1e6, 0, 255), DTYPE::U8); });
    return {b.Convolve(x, b.Weights({24, 1, 3, 3}), 1, 1, 24), b.Convolve(mixed, b.Weights({1, 24, 3, 3}), 1),
            b.Convolve(levels, filter, 1, 1, 24)};
  });
}

TEST(ScalarLaunches, TheWarningGivesTheReason) {
  const auto reason = [](const std::function<NODE_PTR(PROGRAM_BUILDER&)>& result) {
    const std::vector<std::string> warnings = Warnings([&](PROGRAM_BUILDER& b) -> NODES { return {result(b)}; });
    return warnings.size() == 1 ? warnings[0].substr(warnings[0].find("because")) : std::to_string(warnings.size());
  };
  EXPECT_EQ(reason([](PROGRAM_BUILDER& b) {
              return b.Op(TAN, {b.Input({1000, 1000})});
            }),
            "because `tan` has no vector form");
  EXPECT_EQ(reason([](PROGRAM_BUILDER& b) {
              return b.Op(EXP, {b.Input({b.Dim("n", 1000), 1000}, DTYPE::F64)});
            }),
            "because there are no vectors of f64");
  EXPECT_EQ(reason([](PROGRAM_BUILDER& b) {
              return Along_rows(b, b.Input({10000, 1000}), 200, [](EXPR i) { return i * 5; });
            }),
            "because the elements that it needs together do not lie together in memory");
}

TEST(ScalarLaunches, ASmallShareOrASmallProgramGetsNoWarning) {
  EXPECT_TRUE(Warnings([](PROGRAM_BUILDER& b) -> NODES { return {b.Op(TAN, {b.Input({10, 10})})}; }).empty());
  EXPECT_TRUE(Warnings([](PROGRAM_BUILDER& b) -> NODES {
                return {b.Op(TAN, {b.Input({100, 1000})}), b.Matmul(b.Input({1000, 1000}), b.Input({1000, 1000}))};
              }).empty());
}

}  // namespace
}  // namespace air::test
