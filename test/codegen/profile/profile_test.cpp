// What the profile and the verifier rest on: limits to fusion, costs, the split rule, and exposing and comparing
// tensors.
#include "codegen/profile/profile.h"

#include <gmock/gmock.h>

#include <cmath>

#include "air/base/text.h"
#include "air/dag/cost.h"
#include "air/opt/reference.h"
#include "air/tensor/compare.h"
#include "air/tensor/evaluate.h"
#include "codegen/lower.h"
#include "test/support/failure.h"
#include "test/support/program.h"
#include "test/support/text_program.h"

namespace air::test {
namespace {

using testing::DoubleEq;
using testing::ElementsAre;
using testing::Pair;

// `steps` calls `from` to begin each source operation.
template <typename STEPS>
PROGRAM Tagged_program(const STEPS& steps) {
  auto program = std::make_unique<GLOB_SCOPE>();
  FUNC_SCOPE func(*program);
  PROGRAM_BUILDER build(func);
  const auto from = [&](const SOURCE_OP& op) {
    const SOURCE_ID id = program->Sources().Add(op);
    if (op.type == "Identity") program->Sources().Record_removal(id, REMOVAL::IDENTITY);
    build.Bind(program->Sources().Origin(id));
  };
  build.Result("y", steps(build, from));
  program->Set_entry(Compact(func));
  return program;
}

PROGRAM Block() {
  return Tagged_program([](PROGRAM_BUILDER& b, const auto& from) {
    from({"Input", "x"});
    const NODE_PTR x = b.Input({b.Dim("n"), 4});
    from({"Input", "w"});
    const NODE_PTR weights = b.Input({4, 5});
    from({"Input", "b"});
    const NODE_PTR bias = b.Input({5});
    from({"MatMul", "product", {"/block/fc"}, {}, {"x", "w"}, {"p"}});
    const NODE_PTR product = b.Matmul(x, weights);
    from({"Add", "bias", {"/block/fc"}, {}, {"p", "b"}, {"s"}});
    const NODE_PTR sum = b.Op(OPCODE::ADD, {product, bias});
    from({"Identity", "copy", {"/block"}, {}, {"s"}, {"same"}});
    from({"Neg", "sign", {"/block/act"}, {}, {"same"}, {"y"}});
    return b.Op(OPCODE::NEG, {sum});
  });
}

// At n = 3, where the product has 2 * 3 * 4 * 5 = 120 FLOPs and each of the others 15.
codegen::PROFILE Profile_of(const PROGRAM& program, FUSION_SCOPE fusion = FUSION_SCOPE::MODEL) {
  const auto flops = dag::Operation_flops(program->Entry());
  codegen::Lower(*program, {.target = "generic", .level = LEVEL::DAG, .is_naive = true, .fusion = fusion});
  return codegen::Describe_dag(program->Entry(), flops, DIMS(program->Dims().size(), 3));
}

std::string Launches(FUSION_SCOPE fusion) {
  return Join(Profile_of(Block(), fusion).launches, " | ", [](const codegen::LAUNCH_PROFILE& launch) {
    return Join(launch.operations, " ", [](const SOURCE_OP& op) { return op.name; });
  });
}

TEST(FusionScope, FusionStopsAtTheBordersAskedFor) {
  EXPECT_EQ(Launches(FUSION_SCOPE::MODEL), "product bias sign");
  EXPECT_EQ(Launches(FUSION_SCOPE::MODULE), "product bias | sign");
  EXPECT_EQ(Launches(FUSION_SCOPE::OPERATION), "product | bias | sign");
}

TEST(FusionScope, AReshapeOfATransposeThatStaysApartGetsABuffer) {
  const PROGRAM program = Make_program([](PROGRAM_BUILDER& b) -> NODES {
    return {b.Op(OPCODE::NEG, {b.Reshape(b.Transpose(b.Input({2, 3, 4}), {1, 0, 2}), b.Shape({6, 4}))})};
  });
  EXPECT_EQ(Profile_of(program, FUSION_SCOPE::OPERATION).launches.size(), 2U);
}

TEST(FusionScope, AFusedProgramCannotBeLimited) {
  const PROGRAM program = Block();
  codegen::Lower(*program, {.level = LEVEL::TENSOR});
  EXPECT_FAILS_WITH(codegen::Lower(*program, {.fusion = FUSION_SCOPE::MODULE}), "already fused");
}

TEST(Cost, AMultiplyAddIsTwoFlopsAndOtherArithmeticOne) {
  const PROGRAM program = Block();
  const auto flops = dag::Operation_flops(program->Entry());
  std::vector<int64_t> counts;
  for (const SOURCE_ID id : program->Sources().Operations()) counts.push_back(flops[id].Evaluate(DIMS{3}));
  EXPECT_THAT(counts, ElementsAre(120, 15, 0, 15));
}

TEST(Cost, ALaunchMovesItsResultAndOnlyWhatItReadsOfItsInputs) {
  EXPECT_EQ(Profile_of(Block()).launches.at(0).bytes, 4 * (3 * 4 + 4 * 5 + 5 + 3 * 5));
  const PROGRAM sliced = From_text(R"(
    %x = param sym="x" : f32[100, 4]
    %s = slice %x start=[0, 0] step=[1, 1] shape=[2, 4]
    %y = exp %s
    result %y sym="y")");
  EXPECT_EQ(Profile_of(sliced).launches.at(0).bytes, 4 * (2 * 4 + 2 * 4));
}

TEST(Profile, ALaunchIsSplitAmongItsModulesByTheirFlops) {
  codegen::PROFILE profile = Profile_of(Block());
  profile.launches.at(0).ms = 10;
  codegen::Charge_modules(profile);
  EXPECT_EQ(Join(profile.modules, ", ",
                 [](const codegen::MODULE_PROFILE& module) {
                   return fmt::format("{} {:g} {:g} {:g} {:g}", module.path, module.ms, module.self_ms, module.flops,
                                      module.bytes);
                 }),
            "/ 10 0 150 208, /block 10 0 150 208, /block/fc 9 9 135 187.2, /block/act 1 1 15 20.8");
}

TEST(Profile, ALaunchWithoutArithmeticIsSplitEquallyAndSoIsAnOperationOfTwoModules) {
  const PROGRAM program = Tagged_program([](PROGRAM_BUILDER& b, const auto& from) {
    from({"Input", "x"});
    const NODE_PTR x = b.Input({2, 3, 4});
    from({"Transpose", "outer", {"/a", "/b"}});
    const NODE_PTR swapped = b.Transpose(x, {1, 0, 2});
    from({"Transpose", "inner", {"/c"}});
    return b.Transpose(swapped, {0, 2, 1});
  });
  EXPECT_THAT(Profile_of(program).launches.at(0).shares,
              ElementsAre(Pair(3, DoubleEq(0.5)), Pair(1, DoubleEq(0.25)), Pair(2, DoubleEq(0.25))));
}

TEST(Expose, EachComputedTensorBecomesAResultUnderItsNameOnce) {
  const PROGRAM program = Block();
  const tag::DATA_FLOW flow(*program);
  const FUNC_SCOPE exposed =
      opt::Expose_tensors(program->Entry(), flow, {flow.Get("same"), flow.Get("x"), flow.Get("y"), flow.Get("p")});
  EXPECT_EQ(Join(exposed.Nodes(OPCODE::RESULT), " ", [](NODE_PTR result) { return result.Sym().Name(); }), "y same p");
  const TENSORS inputs = Random_inputs(*program);
  const TENSORS values = Evaluate(exposed, inputs);
  EXPECT_EQ(values[1].Real_at(0), -values[0].Real_at(0));
  EXPECT_NEAR(values[2].Real_at(0) + inputs[2].Real_at(0), values[1].Real_at(0), 1e-6);
}

DIFFERENCE Compared(std::array<double, 2> actual, std::array<double, 2> reference) {
  const auto tensor = [](std::array<double, 2> values) {
    return HOST_TENSOR::Of(DTYPE::F32, {2}, std::vector<NUMBER>{{.real = values[0]}, {.real = values[1]}});
  };
  return Compare_tensors(tensor(actual), tensor(reference));
}

TEST(Compare, TheErrorIsAShareOfTheLargestFiniteMagnitude) {
  EXPECT_EQ(Compared({2, -8}, {1, -8}).error, 0.125);
  EXPECT_EQ(Compared({3, -HUGE_VAL}, {2, -HUGE_VAL}).error, 0.5);
  EXPECT_EQ(Compared({0, 0}, {0, 0}).error, 0);
  EXPECT_EQ(Compared({1, 0}, {0, 0}).error, HUGE_VAL);
}

TEST(Compare, ANanOnOneSideIsAnInfiniteError) {
  const double nan = std::nan("");
  EXPECT_EQ(Compared({1, nan}, {1, 1}).error, HUGE_VAL);
  EXPECT_EQ(Compared({1, 1}, {1, nan}).error, HUGE_VAL);
  const DIFFERENCE both = Compared({1, nan}, {1, nan});
  EXPECT_TRUE(both.error == 0 && both.has_nan && both.reference_has_nan);
}

}  // namespace
}  // namespace air::test
