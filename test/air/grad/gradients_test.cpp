#include "air/grad/gradients.h"

#include <gtest/gtest.h>

#include "air/base/lists.h"
#include "air/ir/section.h"
#include "air/ir/verify.h"
#include "air/tensor/evaluate.h"
#include "codegen/lower.h"
#include "test/support/failure.h"
#include "test/support/program.h"
#include "test/support/text_program.h"

namespace air::test {
namespace {

using enum OPCODE;

PROGRAM With_gradients(PROGRAM program) {
  const auto name = [](NODE_PTR param) { return std::string(param.Sym().Name()); };
  const NODES inputs = Filtered(program->Entry().Nodes(PARAM), [](NODE_PTR param) { return Is_float(param.Dtype()); });
  program->Set_entry(grad::Add_gradients(program->Entry(), {.gradients = Mapped(inputs, name)}));
  Verify(program->Entry());
  return program;
}

// Checks each element of each gradient against central differences, and gives the number of scatters that it took.
size_t Scatters_in_gradient(const RECIPE& recipe) {
  constexpr double STEP = 1e-6;
  const PROGRAM forward = Make_program(recipe);
  const PROGRAM both = With_gradients(Make_program(recipe));
  const TENSORS given = Random_inputs(*both);
  const TENSORS results = Evaluate(both->Entry(), given);
  const auto loss = [&](size_t input, size_t element, double change) {
    TENSORS inputs(given.begin(), given.end() - 1);
    std::vector<NUMBER> values(inputs[input].Elements());
    for (size_t i = 0; i < values.size(); ++i) values[i].real = inputs[input].Real_at(i) + (i == element ? change : 0);
    inputs[input] = HOST_TENSOR::Of(DTYPE::F64, inputs[input].shape, values);
    const HOST_TENSOR output = Evaluate(forward->Entry(), inputs).at(0);
    double sum = 0;
    for (size_t i = 0; i < output.Elements(); ++i) sum += output.Real_at(i) * given.back().Real_at(i);
    return sum;
  };
  for (size_t input = 0; input + 1 < results.size(); ++input) {
    EXPECT_EQ(results[input + 1].shape, given[input].shape);
    for (size_t i = 0; i < given[input].Elements(); ++i)
      EXPECT_NEAR(results[input + 1].Real_at(i), (loss(input, i, STEP) - loss(input, i, -STEP)) / (2 * STEP), 1e-6);
  }
  return Nodes_in(both->Entry(), SECTION::BACKWARD, SCATTER).size();
}

NODE_PTR Doubles(PROGRAM_BUILDER& b, PROGRAM_BUILDER::SIZES sizes) { return b.Input(sizes, DTYPE::F64); }

TEST(Gradients, EachArithmeticOpcodeHasItsDerivative) {
  for (const OPCODE opcode : {NEG, ABS, EXP, LOG, SQRT, TANH, ERF, SIN, COS, FLOOR}) {
    Scatters_in_gradient([&](PROGRAM_BUILDER& b) -> NODES { return {b.Op(opcode, {b.Op(EXP, {Doubles(b, {5})})})}; });
  }
  for (const OPCODE opcode : {ADD, SUB, MUL, DIV, POW, MIN, MAX}) {
    Scatters_in_gradient([&](PROGRAM_BUILDER& b) -> NODES {
      const NODE_PTR positive = b.Op(EXP, {Doubles(b, {2, 3})});
      return {b.Op(opcode, {positive, b.Op(EXP, {Doubles(b, {3})})})};
    });
  }
}

TEST(Gradients, AWindowsTransposeIsALoadAtAnyStridePaddingAndDilation) {
  for (int variant = 0; variant < 12; ++variant) {
    EXPECT_EQ(0, Scatters_in_gradient([&](PROGRAM_BUILDER& b) -> NODES {
                const NODE_PTR image = Doubles(b, {1, 2, 9});
                return {b.Convolve(image, Doubles(b, {2, 2, 3}), variant % 2, 1 + variant % 3, 1, 1 + variant / 6)};
              }));
  }
}

TEST(Gradients, AViewsTransposeIsALoad) {
  EXPECT_EQ(0, Scatters_in_gradient([](PROGRAM_BUILDER& b) -> NODES {
              const EXPR n = b.Dim("n");
              return {b.Reshape(b.Transpose(Doubles(b, {n, 4, 3}), {0, 2, 1}), b.Shape({n * 2, 6}))};
            }));
}

TEST(Gradients, AnIndexFromDataTakesAScatter) {
  EXPECT_EQ(1, Scatters_in_gradient([](PROGRAM_BUILDER& b) -> NODES {
              const NODE_PTR table = Doubles(b, {5, 2});
              const NODE_PTR rows = b.Input({9}, DTYPE::I64);
              return {b.Compute(b.Shape({9, 2}), [&](BODY_BUILDER& body, const EXPRS& at) {
                return body.Load(table, {body.Checked(body.Load(rows, {at[0]}), table.Shape()[0]), at[1]});
              })};
            }));
}

TEST(Gradients, ReductionsAndASoftmaxHaveTheirs) {
  for (const OPCODE fold : {SUM, GREATEST, LEAST}) {
    Scatters_in_gradient([&](PROGRAM_BUILDER& b) -> NODES {
      return {b.Reduce(fold, b.Softmax(Doubles(b, {3, 4}), {1}), {0})};
    });
  }
}

TEST(Gradients, ABackwardNodeHasTheOriginOfItsForwardNode) {
  const PROGRAM program = With_gradients(Make_program([](PROGRAM_BUILDER& b) -> NODES {
    return {b.Op(TANH, {b.Matmul(b.Input({3, 4}), b.Weights({4, 5}))})};
  }));
  const NODES products = Nodes_in(program->Entry(), SECTION::BACKWARD, CONTRACT);
  ASSERT_EQ(products.size(), 1);
  EXPECT_EQ(Origins(products[0]), "dot");
}

TEST(Gradients, BackwardProductsGetTheTunedSchedule) {
  const PROGRAM program = With_gradients(Make_program([](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR image = b.Input({2, 16, 12, 12});
    return {b.Convolve(image, b.Input({32, 16, 3, 3}), 1, 2)};
  }));
  codegen::Lower(*program, {.target = "avx2", .level = LEVEL::DAG});
  size_t products = 0;
  for (const NODE_PTR launch : Nodes_in(program->Entry(), SECTION::BACKWARD, LAUNCH)) {
    if (launch.Func().Nodes(DOT).empty()) continue;
    EXPECT_EQ(launch.As<air::LAUNCH>().schedule.family, "gemm");
    ++products;
  }
  EXPECT_GE(products, 2);
}

TEST(Sections, OneThatNeedNotHaveRunGivesNoValues) {
  EXPECT_FAILS_WITH(From_text(R"(section name="run"
                                 %x = param sym="x" : f32[n]
                                 section name="backward"
                                 %a = exp %x
                                 section name="jacobian"
                                 result %a sym="y")"),
                    "the section jacobian does not have its operand");
}

}  // namespace
}  // namespace air::test
