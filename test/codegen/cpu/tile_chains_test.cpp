#include <gtest/gtest.h>

#include "codegen/lower.h"
#include "codegen/run/loaded_model.h"
#include "test/support/program.h"

namespace air::test {
namespace {

PROGRAM Lowered(const RECIPE& recipe, const std::string& target = "avx2") {
  PROGRAM program = Make_program(recipe);
  codegen::Lower(*program, {.target = target, .level = LEVEL::DAG});
  return program;
}

RECIPE Convolution(int side) {
  return [=](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x =
        side > 0 ? b.Input({1, 32, side, side}) : b.Input({b.Dim("n"), 32, b.Dim("h", 1), b.Dim("w", 1)});
    return {b.Convolve(x, b.Weights({32, 32, 3, 3}), 1)};
  };
}

RECIPE Inverted_block(int side) {
  return [=](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR wide = b.Convolve(b.Input({1, 8, side, side}), b.Weights({96, 8, 1, 1}));
    return {b.Convolve(b.Convolve(wide, b.Weights({96, 1, 3, 3}), 1, 2, 96), b.Weights({8, 96, 1, 1}))};
  };
}

TEST(TileChains, OnlyChainsWithLargeTensorsRunInStrips) {
  for (const auto& recipe : {Convolution, Inverted_block}) {
    EXPECT_EQ(Lowered(recipe(32))->Entry().Nodes(OPCODE::REPEAT).size(), 0);
    EXPECT_EQ(Lowered(recipe(512))->Entry().Nodes(OPCODE::REPEAT).size(), 1);
  }
}

int64_t Workspace(const RECIPE& recipe, const DIMS& dims) {
  const PROGRAM program = Lowered(recipe);
  return program->Entry().Nodes(OPCODE::WORKSPACE)[0].Expr().Evaluate(program->With_bounds(dims));
}

RECIPE Two_convolutions(int side) {
  return [=](PROGRAM_BUILDER& b) -> NODES {
    return {b.Convolve(Convolution(side)(b)[0], b.Weights({32, 32, 3, 3}), 1)};
  };
}

TEST(TileChains, ALargeImageNeedsNoWholeBuffersForWinogradNorBetweenLayers) {
  constexpr int64_t IMAGE_BYTES = int64_t{32} * 2048 * 2048 * 4;
  EXPECT_LT(Workspace(Convolution(0), {1, 2048, 2048}), IMAGE_BYTES * 5 / 4);
  EXPECT_LT(Workspace(Two_convolutions(2048), {}), IMAGE_BYTES / 4);
}

void Expect_as_naive(const RECIPE& recipe, const std::vector<DIMS>& sizes) {
  const PROGRAM naive = Make_program(recipe);
  const PROGRAM tiled = Make_program(recipe);
  codegen::Lower(*naive, {.is_naive = true});
  codegen::Lower(*tiled);
  codegen::LOADED_MODEL expected(*naive, 1);
  codegen::LOADED_MODEL actual(*tiled, 3);
  for (const DIMS& dims : sizes) {
    const TENSORS inputs = Random_inputs(*naive, dims);
    for (codegen::LOADED_MODEL* model : {&expected, &actual}) {
      model->Set_inputs(inputs);
      model->Run();
    }
    Expect_close(actual.Outputs(), expected.Outputs());
  }
}

TEST(TileChains, StripsAreRightWhateverTheirNumber) {
  Expect_as_naive(Convolution(0), {{0, 5, 5}, {1, 1, 1}, {2, 9, 14}, {2, 103, 47}, {1, 3, 901}});
  Expect_as_naive(Inverted_block(251), {{}});
}

}  // namespace
}  // namespace air::test
