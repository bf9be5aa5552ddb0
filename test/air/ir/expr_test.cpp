#include <cmath>
#include <random>

#include "air/ir/expr_tab.h"
#include "air/ir/scope.h"
#include "air/ir/type_parser.h"
#include "test/support/failure.h"

namespace air {
namespace {

struct POINT {
  int64_t n, m, i, j;
};

// An expression beside its values at all points, which are computed without the simplifier.
struct SAMPLE {
  EXPR expr;
  std::vector<int64_t> values;
  std::string text;
};

int64_t Rounded_down(int64_t a, int64_t b) {
  return b == 0 ? 0 : static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
}

// n is in [1, 3], m in [1, 2], i in [0, n) and j in [0, 4).
struct SPACE {
  SPACE() {
    for (int64_t k = 0; k < 72; ++k) {
      const POINT point{k % 3 + 1, k / 3 % 2 + 1, k / 6 % 3, k / 18};
      if (point.i < point.n) points.push_back(point);
    }
  }
  EXPR Axis(EXPR bound) { return func.New_node(OPCODE::AXIS, glob.Index_type(bound), {}, {}).Var(); }
  int64_t At(EXPR expr, POINT point) {
    return expr.Substitute([&](NODE_ID var) { return glob.Int(var == i.As_var() ? point.i : point.j); })
        .Evaluate(std::array{point.n, point.m});
  }
  SAMPLE Leaf(size_t which, int64_t constant) {
    const EXPR expr = std::array{n, m, glob.Int(constant), i, j}[which];
    SAMPLE leaf{expr, {}, expr.Text()};
    for (const POINT p : points) leaf.values.push_back(std::array{p.n, p.m, constant, p.i, p.j}[which]);
    return leaf;
  }
  // A symbolic divisor is a size, which the simplifier takes to be positive.
  SAMPLE Divisor() {
    if (random() % 4 == 0) return Combine(random() % 2 == 0 ? '*' : '+', Leaf(random() % 2, 0), Leaf(random() % 3, 2));
    return Leaf(std::min<size_t>(random() % 4, 2), static_cast<int64_t>(random() % 9) - 2);
  }
  SAMPLE Draw(int depth) {
    if (depth == 0 || random() % 8 == 0) return Leaf(random() % 5, static_cast<int64_t>(random() % 12) - 4);
    const char op = "++-**/%<>?"[random() % 10];
    const SAMPLE left = Draw(depth - 1);
    if (op == '?') return Choose(left, depth - 1);
    return Combine(op, left, op == '/' || op == '%' ? Divisor() : Draw(depth - 1));
  }
  // A select under one of the kinds of condition.
  SAMPLE Choose(SAMPLE a, int depth) {
    const SAMPLE b = Draw(depth);
    const SAMPLE c = Draw(depth / 2);
    const size_t kind = random() % 8;
    const EXPR x = a.expr;
    const EXPR y = b.expr;
    const EXPR z = c.expr;
    a.expr = Select(
        std::array{(x < y), x <= y, (x > y), x >= y, Equal(x, y), !(x < 2), (x < y && y <= z), (x < y || z > 1)}[kind],
        z, y);
    for (size_t k = 0; k < a.values.size(); ++k) {
      const int64_t p = a.values[k];
      const int64_t q = b.values[k];
      const int64_t r = c.values[k];
      a.values[k] =
          std::array{(p < q), p <= q, (p > q), p >= q, p == q, p >= 2, (p < q && q <= r), (p < q || r > 1)}[kind] ? r
                                                                                                                  : q;
    }
    a.text = fmt::format("choose{}({}, {}, {})", kind, a.text, b.text, c.text);
    return a;
  }
  static SAMPLE Combine(char op, SAMPLE a, const SAMPLE& b) {
    for (size_t k = 0; k < a.values.size(); ++k) {
      const int64_t x = a.values[k];
      const int64_t y = b.values[k];
      const int64_t quotient = Rounded_down(x, y);
      a.values[k] = std::array{x + y,          x - y,         x * y, quotient, y == 0 ? 0 : x - quotient * y,
                               std::min(x, y), std::max(x, y)}[std::string_view("+-*/%<>").find(op)];
    }
    switch (op) {
      case '+': a.expr = a.expr + b.expr; break;
      case '-': a.expr = a.expr - b.expr; break;
      case '*': a.expr = a.expr * b.expr; break;
      case '/': a.expr = a.expr / b.expr; break;
      case '%': a.expr = a.expr % b.expr; break;
      default: a.expr = op == '<' ? Min(a.expr, b.expr) : Max(a.expr, b.expr);
    }
    a.text = fmt::format("({} {} {})", a.text, op, b.text);
    return a;
  }

  GLOB_SCOPE glob;
  FUNC_SCOPE func{glob};
  EXPR n = glob.New_dim({"n", 1, 3});
  EXPR m = glob.New_dim({"m", 1, 2});
  EXPR i = Axis(n);
  EXPR j = Axis(glob.Int(4));
  std::vector<POINT> points;
  std::mt19937 random{1};
};

constexpr int ROUNDS = 150;

TEST(Expr, SimplifyingKeepsTheValueAtEveryPoint) {
  SPACE s;
  for (int round = 0; round < ROUNDS; ++round) {
    const SAMPLE sample = s.Draw(3);
    for (size_t k = 0; k < s.points.size(); ++k)
      ASSERT_EQ(s.At(sample.expr, s.points[k]), sample.values[k]) << sample.text << " became " << sample.expr.Text();
  }
}

TEST(Expr, RangesAndProofsOfSignHoldAtEveryPoint) {
  SPACE s;
  for (int round = 0; round < 3 * ROUNDS; ++round) {
    const SAMPLE sample = s.Draw(3);
    const auto [least, most] = std::ranges::minmax(sample.values);
    ASSERT_LE(sample.expr.Range().min, least) << sample.text;
    ASSERT_GE(sample.expr.Range().max, most) << sample.text;
    ASSERT_FALSE((sample.expr - (least + 1)).Is_nonnegative()) << sample.text;
    ASSERT_FALSE((-sample.expr + (most - 1)).Is_nonnegative()) << sample.text;
  }
}

TEST(Expr, AnIndexBelowASizeOfUnknownSignDividesOut) {
  SPACE s;
  const EXPR size = s.glob.New_dim({"t"}) / 5 - 1;
  const EXPR within = s.Axis(size);
  EXPECT_EQ((s.j * size + within) / size, s.j);
  EXPECT_EQ((s.j * size + within) % size, within);
}

TEST(Expr, AStrideIsTheStepAtEveryPoint) {
  SPACE s;
  const size_t step = s.points.size() / 4;  // j varies slowest.
  for (int round = 0; round < ROUNDS; ++round) {
    const SAMPLE sample = s.Draw(3);
    const auto stride = sample.expr.Stride(s.j.As_var());
    for (size_t k = step; stride && k < s.points.size(); ++k)
      ASSERT_EQ(s.At(*stride, s.points[k]), sample.values[k] - sample.values[k - step]) << sample.text;
  }
  EXPECT_EQ((s.j * s.n * 2 + s.i / 2).Stride(s.j.As_var()).value().Text(), "n * 2");
  EXPECT_FALSE((s.j / 2).Stride(s.j.As_var()));
}

TEST(Expr, ProvesBoundsThatNumericRangesMiss) {
  SPACE s;
  EXPECT_TRUE((s.n - s.i - 1).Is_nonnegative());
  EXPECT_TRUE((s.n * 4 - (s.i * 4 + s.j) - 1).Is_nonnegative());
  EXPECT_TRUE((s.n - Min(s.n, 2)).Is_nonnegative());
}

TEST(Expr, ComparisonsThatAreDecidedBecomeConstants) {
  SPACE s;
  EXPECT_EQ((s.i < s.n).Value(), 1);
  EXPECT_EQ((s.i >= s.n || s.j > 3).Value(), 0);
  EXPECT_EQ(Select(0 <= s.j && s.j < 4, s.n, s.m), s.n);
  EXPECT_EQ((s.n > s.m && s.m < s.n).Value().Text(), "(n - m - 1 >= 0)");
  EXPECT_TRUE(Select(s.j < 2, s.n, s.m * 5).Is_nonnegative());
}

TEST(Expr, ASignedVariableHasNoProvableBound) {
  SPACE s;
  const EXPR any = s.Axis(s.glob.Int(SIGNED_BOUND));
  EXPECT_FALSE(any.Is_nonnegative());
  EXPECT_FALSE((-any).Is_nonnegative());
}

TEST(Expr, ItsTextIsReadBackAsTheSameFunction) {
  SPACE s;
  const auto read = [&](const std::string& text) { return TYPE_PARSER(text, s.glob).Parse_expr(); };
  for (int round = 0; round < ROUNDS; ++round) {
    const EXPR expr = s.Draw(3).expr.Substitute([&](NODE_ID) { return s.n - 1; });
    for (const POINT point : std::span(s.points).first(12))
      ASSERT_EQ(s.At(read(expr.Text()), point), s.At(expr, point)) << expr.Text();
  }
  EXPECT_EQ(read("select(n < m, n, 7) + (n > 2) - (m <= 1)"),
            Select(s.n < s.m, s.n, s.n.Lift(7)) + (s.n > 2).Value() - (s.m <= 1).Value());
  EXPECT_FAILS_WITH(read("select(n < m, n)"), "select(a < b, c, d)");
}

TEST(Expr, NegativeLowerBoundsOfFactorsProveNothingOfTheirProduct) {
  SPACE s;
  const EXPR low = s.n - 2;
  const EXPR difference = Max(s.j, low) * Max(s.j, low) - low * low;
  EXPECT_EQ(s.At(difference, {1, 1, 0, 0}), -1);
  EXPECT_FALSE(difference.Is_nonnegative());
}

TEST(Expr, AReshapeOfAReshapeCancels) {
  SPACE s;
  const EXPR batch = s.glob.New_dim({"batch"});
  const EXPR seq = s.glob.New_dim({"seq"});
  const EXPRS shape = {batch, seq, s.glob.Int(12)};
  const EXPRS index = {s.Axis(batch), s.Axis(seq), s.Axis(shape[2])};
  const EXPR flat = s.glob.Tensor_type(DTYPE::F32, shape).Offset(index);
  for (const EXPRS& other : {EXPRS{batch * seq * 12},
                             {batch * seq, shape[2]},
                             {batch, seq, s.glob.Int(3), s.glob.Int(4)},
                             {seq, shape[2], batch}}) {
    const EXPR again = s.glob.Tensor_type(DTYPE::F32, other).Offset(Delinearize(flat, other));
    EXPECT_EQ(Shape_text(Delinearize(again, shape)), Shape_text(index)) << "through " << Shape_text(other);
  }
}

TEST(Expr, AnExactQuotientNeedsNoSign) {
  SPACE s;
  const EXPR rows = s.glob.New_dim({"h"}) - 2;
  const EXPR columns = s.glob.New_dim({"w"}) - 2;
  EXPECT_EQ((rows * columns * 6 / (columns * 2)).Text(), (rows * 3).Text());
  EXPECT_EQ((rows * columns % columns).Text(), "0");
  EXPECT_EQ(((rows * columns + 1) / columns).Evaluate(std::array<int64_t, 4>{1, 1, 5, 0}), 2);
}

TEST(Expr, OverflowAndUnknownsAreErrors) {
  SPACE s;
  EXPECT_FAILS_WITH(s.n * INT64_MAX * 2, "overflows 64 bits");
  EXPECT_FAILS_WITH(s.glob.Int(INT64_MAX) + 1, "overflows 64 bits");
  EXPECT_FAILS_WITH(s.n.Evaluate({}), "dimension n has no size");
  EXPECT_FAILS_WITH(s.j.Evaluate({}), "depends on an index");
}

}  // namespace
}  // namespace air
