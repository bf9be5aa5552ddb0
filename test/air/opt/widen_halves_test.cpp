#include <gtest/gtest.h>

#include "air/base/text.h"
#include "air/tensor/evaluate.h"
#include "codegen/lower.h"
#include "test/support/program.h"

namespace air::test {
namespace {

using enum OPCODE;

NODE_PTR To(PROGRAM_BUILDER& b, NODE_PTR x, DTYPE dtype) {
  return b.Map({x}, [&](SCALAR value) { return Cast(value, dtype); });
}

RECIPE Two_layers(DTYPE dtype) {
  return [=](PROGRAM_BUILDER& b) -> NODES {
    const auto weights = [&] {
      return b.Constant(HOST_TENSOR::Of(dtype, {64, 64}, std::vector(size_t{64} * 64, NUMBER{.real = 0.5})));
    };
    const NODE_PTR hidden = b.Matmul(b.Input({8, 64}, dtype), weights());
    return {b.Matmul(b.Op(TANH, {hidden}), weights())};
  };
}

// Of the last launch: its result, and then its inputs.
std::string Dtypes(const RECIPE& recipe, const std::string& target) {
  const PROGRAM program = Make_program(recipe);
  codegen::Lower(*program, {.target = target, .level = LEVEL::DAG});
  const NODE_PTR last = program->Entry().Nodes(LAUNCH).back();
  return Join(last.Operands(), " ", [](NODE_PTR node) { return std::string(Name_of(node.Dtype())); });
}

TEST(WidenHalves, OnlyTheInterfaceAndTheWeightsStayNarrow) {
  EXPECT_EQ(Dtypes(Two_layers(DTYPE::F16), "avx2"), "f16 f32 f16");
  EXPECT_EQ(Dtypes(Two_layers(DTYPE::BF16), "avx2"), "bf16 f32 bf16");
}

TEST(WidenHalves, AMicrocontrollerAndAGpuRoundAfterEachOperation) {
  for (const char* target : {"avx2", "generic", "cuda"}) {
    const PROGRAM program = Make_program([](PROGRAM_BUILDER& b) -> NODES {
      return {b.Softmax(b.Softmax(b.Input({8, 64}, DTYPE::F16), {0}), {1})};
    });
    codegen::Lower(*program, {.target = target, .level = LEVEL::DAG});
    EXPECT_EQ(program->Entry().Nodes(LAUNCH)[0].Dtype(), target == std::string("avx2") ? DTYPE::F32 : DTYPE::F16);
  }
}

TEST(WidenHalves, OperationsDoNotRoundButAConversionFromF32Does) {
  const PROGRAM program = Make_program([](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR x = To(b, b.Input({1}), DTYPE::F16);
    return {
        To(b, x, DTYPE::F32),
        To(b, b.Map({b.Map({x}, [](SCALAR p) { return p + 2048; })}, [](SCALAR p) { return p - 2048; }), DTYPE::F32)};
  });
  codegen::Run_pass(*program, "widen", {.target = "avx2"});
  const TENSORS outputs =
      Evaluate(program->Entry(), TENSORS{HOST_TENSOR::Of(DTYPE::F32, {1}, std::vector{NUMBER{.real = 0.25 + 1e-5}})});
  EXPECT_EQ(outputs[0].Real_at(0), 0.25);
  EXPECT_EQ(outputs[1].Real_at(0), 0.25);
}

}  // namespace
}  // namespace air::test
