#include "codegen/product/product.h"

#include <gtest/gtest.h>

#include "air/tensor/evaluate.h"
#include "codegen/product/choose_weights.h"
#include "test/support/recipes.h"

namespace air::test {
namespace {

using codegen::PRODUCT;

TEST(Product, AGroupedConvolutionIsABatchWithItsWindowInTheDepth) {
  const PROGRAM program = Make_program([](PROGRAM_BUILDER& b) -> NODES {
    return {b.Convolve(b.Input({2, 6, 9}), b.Weights({10, 3, 4}), 0, 1, 2)};
  });
  const BODY body(program->Entry().Nodes(OPCODE::CONTRACT)[0].Func());
  const PRODUCT product = PRODUCT::Of(body).value();
  EXPECT_EQ(Shape_text(Extents(product.batch)), "[2]");
  EXPECT_EQ(Shape_text(Extents(product.rows)), "[2, 6]");
  EXPECT_EQ(Shape_text(Extents(product.depth)), "[3, 4]");
  EXPECT_EQ(product.column.Type().Bound(), 5);
  EXPECT_EQ(product.Format(), nullptr);
}

TEST(Product, AnEncodedMatrixIsNotPlain) {
  const PROGRAM program = Make_program(
      [](PROGRAM_BUILDER& b) -> NODES { return {Encoded_product(b, b.Dim("rows"), 5, 33, ENCODING::Q4)}; });
  const BODY body(program->Entry().Nodes(OPCODE::CONTRACT)[0].Func());
  EXPECT_EQ(PRODUCT::Of(body).value().Format()->name, "q4");
  EXPECT_FALSE(PRODUCT::Of_plain(body));
}

TEST(Product, ChosenWeightsAreEncodedOnlyWhereThatSavesMemory) {
  const PROGRAM program = Make_program([](PROGRAM_BUILDER& b) -> NODES {
    return {b.Matmul(b.Input({3, 64}), b.Weights({64, 32})), b.Matmul(b.Input({3, 4}), b.Weights({4, 4}))};
  });
  const FUNC_SCOPE chosen = codegen::Choose_weights(program->Entry(), {{"", ENCODING::Q8}},
                                                    [](const auto&) { ADD_FAILURE() << "the choice is unused"; });
  ASSERT_EQ(chosen.Nodes(OPCODE::ENCODE).size(), 1);
  EXPECT_EQ(chosen.Nodes(OPCODE::ENCODE)[0].Type().Text(), "f32[32, 64]<encoding=q8>");
  const TENSORS inputs = Random_inputs(*program);
  const HOST_TENSOR exact = Evaluate(program->Entry(), inputs)[0];
  const HOST_TENSOR rounded = Evaluate(chosen, inputs)[0];
  for (size_t i = 0; i < exact.Elements(); ++i) EXPECT_NEAR(rounded.Real_at(i), exact.Real_at(i), 0.05);
}

TEST(Product, BlocksTakeAnEpilogueOfAnotherType) {
  Expect_schedule("panel", {{1}, {5}}, [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR product = Encoded_product(b, b.Dim("rows"), 40, 33, ENCODING::Q4);
    return {b.Map({product}, [](SCALAR x) { return Cast(x, DTYPE::F64); })};
  });
}

}  // namespace
}  // namespace air::test
