#include "air/tensor/evaluate.h"

#include <cmath>

#include "air/tensor/builder.h"
#include "test/support/failure.h"

namespace air {
namespace {

using REALS = std::vector<double>;

HOST_TENSOR Tensor_of(std::vector<int64_t> shape, const REALS& values, DTYPE dtype = DTYPE::F32) {
  std::vector<NUMBER> numbers;
  for (const double value : values) numbers.push_back(Convert(DTYPE::F64, dtype, {.real = value}));
  return HOST_TENSOR::Of(dtype, std::move(shape), numbers);
}

// Its inputs are parameters, so that nothing is folded before the evaluator sees it.
struct EVALUATION {
  NODE_PTR Input(std::vector<int64_t> shape, const REALS& values, DTYPE dtype = DTYPE::F32) {
    inputs.push_back(Tensor_of(shape, values, dtype));
    return build.Param("x", glob.Tensor_type(dtype, glob.Ints(shape)));
  }
  REALS Of(NODE_PTR node) {
    build.Result("y", node);
    const HOST_TENSOR result = Evaluate(func, inputs).back();
    REALS values;
    for (size_t i = 0; i < result.Elements(); ++i) values.push_back(result.Real_at(i));
    return values;
  }

  GLOB_SCOPE glob;
  FUNC_SCOPE func{glob};
  TENSOR_BUILDER build{func};
  std::vector<HOST_TENSOR> inputs;
};

double Rounded(DTYPE dtype, double value) { return Convert(DTYPE::F64, dtype, {.real = value}).real; }
int64_t Truncated(DTYPE dtype, double value) { return Convert(DTYPE::F64, dtype, {.real = value}).integer; }

TEST(Evaluator, AProductInAnyLayoutSumsInDoublesInOrder) {
  constexpr int64_t ROWS = 37;
  constexpr int64_t DEPTH = 5;
  constexpr int64_t COLUMNS = 41;
  REALS left(DEPTH * ROWS);
  REALS right(DEPTH * COLUMNS);
  for (size_t i = 0; i < left.size(); ++i) left[i] = static_cast<float>(std::sin(i));
  for (size_t i = 0; i < right.size(); ++i) right[i] = static_cast<float>(std::cos(i));
  for (const bool is_dot : {true, false}) {
    EVALUATION e;
    const NODE_PTR a = e.Input({DEPTH, ROWS}, left);
    const NODE_PTR b = e.Input({DEPTH, COLUMNS}, right);
    const REALS product = e.Of(e.build.Compute({a.Shape()[1], b.Shape()[1]}, [&](BODY_BUILDER& body, const EXPRS& at) {
      const AXES k = body.New_axes(EXPRS{a.Shape()[0]});
      const SCALAR x = -body.Load(a, {k.index[0], at[0]});
      const SCALAR y = body.Load(b, {-k.index[0] + (DEPTH - 1), at[1]});
      return is_dot ? body.Fold(OPCODE::DOT, {x, y}, k.nodes) : body.Fold(OPCODE::SUM, {x * y}, k.nodes);
    }));
    for (size_t i = 0; i < product.size(); ++i) {
      double sum = 0;
      for (size_t k = 0; k < DEPTH; ++k) {
        const double term = -left[k * ROWS + i / COLUMNS] * right[(DEPTH - 1 - k) * COLUMNS + i % COLUMNS];
        sum += is_dot ? term : Rounded(DTYPE::F32, term);
      }
      ASSERT_EQ(product[i], Rounded(DTYPE::F32, sum)) << i;
    }
  }
}

TEST(Evaluator, MovesElements) {
  EVALUATION e;
  const NODE_PTR x = e.Input({2, 3}, {1, 2, 3, 4, 5, 6});
  const EXPR zero = e.glob.Int(0);
  EXPECT_EQ(e.Of(e.build.Transpose(x, {1, 0})), (REALS{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(e.Of(e.build.Concat({e.Input({2, 1}, {7, 8}), x}, 1)), (REALS{7, 1, 2, 3, 8, 4, 5, 6}));
  EXPECT_EQ(e.Of(e.build.Pad(x, {zero, zero + 1}, {zero, zero - 1})), (REALS{0, 1, 2, 0, 4, 5}));
  NODES parts;
  REALS counted;
  for (int i = 0; i < 18; ++i) parts.push_back(e.Input({1}, {counted.emplace_back(i)}));
  EXPECT_EQ(e.Of(e.build.Concat(parts, 0)), counted);
}

TEST(Evaluator, FoldsAxes) {
  EVALUATION e;
  const NODE_PTR x = e.Input({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(e.Of(e.build.Reduce(OPCODE::SUM, x, {0})), (REALS{5, 7, 9}));
  EXPECT_EQ(e.Of(e.build.Reduce(OPCODE::LEAST, x, {1})), (REALS{1, 4}));
  EXPECT_EQ(e.Of(e.build.Mean(x, {0, 1})), REALS{3.5});
  EXPECT_EQ(e.Of(e.build.Matmul(x, e.build.Transpose(x, {1, 0}))), (REALS{14, 32, 32, 77}));
  EXPECT_EQ(e.Of(e.build.Reduce(OPCODE::GREATEST, e.Input({0}, {}), {0})), REALS{-HUGE_VAL});
  EXPECT_EQ(e.Of(e.build.Reduce(OPCODE::SUM, e.Input({3}, {2048, 1, 1}, DTYPE::F16), {0})), REALS{2050});
}

TEST(Evaluator, ConvolvesInGroupsWithPaddingAndStride) {
  EVALUATION e;
  const NODE_PTR x = e.Input({1, 2, 3}, {1, 2, 3, 4, 5, 6});
  const NODE_PTR filter = e.Input({4, 1, 2}, {1, 1, 1, -1, 10, 1, 0, 2});
  const WINDOW window{2, 2, 1, e.glob.Int(1), e.glob.Int(0)};
  EXPECT_EQ(e.Of(e.build.Conv(x, filter, {&window, 1}, 2)), (REALS{1, 5, -1, -1, 4, 56, 8, 12}));
}

TEST(Evaluator, NormalisesRowsWithoutOverflow) {
  EVALUATION e;
  const NODE_PTR x = e.Input({2, 2}, {1000, 1000, 0, -HUGE_VAL});
  EXPECT_EQ(e.Of(e.build.Softmax(x, {1})), (REALS{0.5, 0.5, 1, 0}));
  EXPECT_EQ(e.Of(e.build.Layer_norm(e.Input({2}, {1, 7}), {0}, 7)), (REALS{-0.75, 0.75}));
}

TEST(Evaluator, IntegersWrapAndDivisionTruncatesAndNeverTraps) {
  EVALUATION e;
  const NODES operands = {e.Input({3}, {-7, -128, 5}, DTYPE::I8), e.Input({3}, {2, -1, 0}, DTYPE::I8)};
  EXPECT_EQ(e.Of(e.build.Map(operands, [](SCALAR a, SCALAR b) { return a / b; })), (REALS{-3, -128, 0}));
  EXPECT_EQ(e.Of(e.build.Map(operands, [](SCALAR a, SCALAR b) { return a + b; })), (REALS{-5, 127, 5}));
}

TEST(Evaluator, AnIndexFromDataIsChecked) {
  EVALUATION e;
  const NODE_PTR table = e.Input({3}, {10, 20, 30});
  const NODE_PTR at = e.Input({}, {2}, DTYPE::I64);
  const NODE_PTR found = e.build.Compute({}, [&](BODY_BUILDER& body, const EXPRS&) {
    return body.Load(table, {body.Checked(body.Load(at, {}), e.glob.Int(3))});
  });
  EXPECT_EQ(e.Of(found), REALS{30});
  for (const double bad : {-1, 3}) {
    e.inputs[1] = Tensor_of({}, {bad}, DTYPE::I64);
    EXPECT_FAILS_WITH(e.Of(found), "out of range");
  }
}

TEST(Evaluator, DimensionsComeFromInputsThatFit) {
  EVALUATION e;
  const EXPR n = e.glob.New_dim({"n", 1, 3});
  for (const char* name : {"a", "b"}) e.build.Param(name, e.glob.Tensor_type(DTYPE::F32, {&n, 1}));
  e.glob.Require(n - 2, "too short");
  const auto bind = [&](size_t a, size_t b) {
    return Bind_dims(e.func, std::vector{Tensor_of({static_cast<int64_t>(a)}, REALS(a)),
                                         Tensor_of({static_cast<int64_t>(b)}, REALS(b))});
  };
  EXPECT_EQ(bind(3, 3), std::vector<int64_t>{3});
  EXPECT_FAILS_WITH(bind(2, 3), "input 'b' is f32[3], but the model takes f32[n] with n = 2");
  EXPECT_FAILS_WITH(bind(4, 4), "dimension 'n' is 4, but the model takes 1 to 3");
  EXPECT_FAILS_WITH(bind(1, 1), "too short, with n = 1");
  EXPECT_FAILS_WITH(Bind_dims(e.func, {}), "takes 2 inputs, not 0");
}

TEST(Dtype, HalvesRoundToNearestEven) {
  for (const auto& [value, f16] : std::vector<std::pair<double, double>>{{2049, 2048},
                                                                         {2051, 2052},
                                                                         {2049.0000001, 2050},
                                                                         {65519, 65504},
                                                                         {65520, HUGE_VAL},
                                                                         {-1e300, -HUGE_VAL},
                                                                         {0x1p-25, 0},
                                                                         {0x1.1p-25, 0x1p-24},
                                                                         {0x3p-25, 0x1p-23}}) {
    EXPECT_EQ(Rounded(DTYPE::F16, value), f16) << value;
  }
  for (const auto& [value, bf16] :
       std::vector<std::pair<double, double>>{{257, 256}, {259, 260}, {0x1.ffp127, HUGE_VAL}, {0x1p-133, 0x1p-133}})
    EXPECT_EQ(Rounded(DTYPE::BF16, value), bf16) << value;
  for (const DTYPE dtype : {DTYPE::F16, DTYPE::BF16})
    EXPECT_TRUE(std::isnan(Rounded(dtype, NAN)) && std::signbit(Rounded(dtype, -0.0)));
  EXPECT_EQ(Tensor_of({2}, {1.0009765625, -65504}, DTYPE::F16).bytes.Text(), "\x01\x3c\xff\xfb");
  EXPECT_EQ(Tensor_of({}, {1}, DTYPE::BF16).bytes.Text(), "\x80\x3f");
}

TEST(Dtype, FloatsTruncateSaturateAndThenWrap) {
  EXPECT_EQ(Truncated(DTYPE::I32, -2.9), -2);
  EXPECT_EQ(Truncated(DTYPE::U8, 300), 44);
  EXPECT_EQ(Truncated(DTYPE::I64, 1e30), INT64_MAX);
  EXPECT_EQ(Truncated(DTYPE::I64, -HUGE_VAL), INT64_MIN);
  EXPECT_EQ(Truncated(DTYPE::I32, NAN), 0);
  EXPECT_EQ(Truncated(DTYPE::BOOL, 0.5), 1);
  EXPECT_EQ(Convert(DTYPE::I32, DTYPE::BOOL, {.integer = 256}).integer, 1);
  EXPECT_EQ(Convert(DTYPE::U64, DTYPE::F32, {.integer = -1}).real, 0x1p64);
}

}  // namespace
}  // namespace air
