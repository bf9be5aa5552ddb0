#include "air/opt/strip_mine.h"

#include <gtest/gtest.h>

#include <random>

#include "air/memory/footprint.h"
#include "air/opt/line_buffers.h"
#include "air/tensor/evaluate.h"
#include "codegen/lower.h"
#include "codegen/run/loaded_model.h"
#include "codegen/target.h"
#include "test/support/failure.h"
#include "test/support/program.h"

namespace air::test {
namespace {

// Images are [batch, channels, height, width] inside, and have their channels last outside.
NODE_PTR Image(PROGRAM_BUILDER& b, PROGRAM_BUILDER::SIZES sizes) { return b.Transpose(b.Input(sizes), {0, 3, 1, 2}); }

NODE_PTR Conv(PROGRAM_BUILDER& b, NODE_PTR x, int features, int taps, int stride = 1, int dilation = 1) {
  const NODE_PTR y =
      b.Convolve(x, b.Weights({features, x.Shape()[1], taps, taps}), int64_t{taps / 2} * dilation, stride, 1, dilation);
  return b.Map({y}, [](SCALAR sum) { return Clamp(sum * 0.25, -2, 2); });
}

NODE_PTR Depthwise_conv(PROGRAM_BUILDER& b, NODE_PTR x, int taps, int stride = 1) {
  return b.Convolve(x, b.Weights({x.Shape()[1], 1, taps, taps}), taps / 2, stride, x.Shape()[1].Evaluate({}));
}

NODE_PTR Max_pool(PROGRAM_BUILDER& b, NODE_PTR x) {
  const EXPRS shape = x.Shape();
  return b.Compute(
      {shape[0], shape[1], Ceil_div(shape[2], 2), Ceil_div(shape[3], 2)}, [&](BODY_BUILDER& body, const EXPRS& at) {
        return body.Fold(OPCODE::GREATEST, b.Shape({3, 3}), [&](const EXPRS& k) {
          const EXPRS tap = {at[0], at[1], at[2] * 2 + k[0] - 1, at[3] * 2 + k[1] - 1};
          const EXPRS guard = Inside(tap, shape);
          return Select(Within_guard(body, guard), body.Load(x, tap, guard), Literal(body, DTYPE::F32, -100));
        });
      });
}

// Draws from [0, count).
using DRAW = std::function<int(int count)>;

NODE_PTR Random_layer(PROGRAM_BUILDER& b, NODE_PTR x, const DRAW& draw) {
  const int taps = 1 + 2 * draw(3);
  const int stride = 1 + draw(2);
  EXPRS taller = x.Shape();
  taller[2] = taller[2] * 2;
  switch (draw(7)) {
    case 0: return Conv(b, x, 2 + draw(3), taps, stride);
    case 1: return Conv(b, x, 2, 3, 1, 2);
    case 2: return Depthwise_conv(b, x, taps, stride);
    case 3: return Max_pool(b, x);
    case 4: return b.Op(OPCODE::ADD, {Depthwise_conv(b, Depthwise_conv(b, x, 3), taps), x});
    case 5: return b.Concat({Depthwise_conv(b, x, taps), x}, 2);
    default: return b.View(x, taller, [](const EXPRS& at) { return EXPRS{at[0], at[1], at[2] / 2, at[3]}; });
  }
}

// An inverted residual block between a convolution and a pooling.
NODES Mobile_block(PROGRAM_BUILDER& b) {
  const NODE_PTR x = Conv(b, Image(b, {b.Glob().New_dim({"batch", 1, 2}), 27, 12, 3}), 16, 3);
  const NODE_PTR sum = b.Op(OPCODE::ADD, {Conv(b, Depthwise_conv(b, Conv(b, x, 32, 1), 3), 16, 1), x});
  return {b.Transpose(Conv(b, Max_pool(b, sum), 16, 1), {0, 2, 3, 1})};
}

NODES Kernels(const PROGRAM& program) {
  const auto is_constant = Constant_nodes(program->Entry());
  NODES nodes = program->Entry().Nodes();
  std::erase_if(nodes, [&](NODE_PTR node) {
    return !node.Meta().Has(PROP_BODY) || is_constant[node.Id()] || node.Type().Tensor_attrs().is_lazy;
  });
  return nodes;
}

// Runs all of the program's kernels as one chain, along the height. `rows` gets that, and gives the height of a strip.
PROGRAM In_strips(const RECIPE& recipe, const std::string& target, const DRAW& rows) {
  PROGRAM program = Make_program(recipe);
  codegen::Lower(*program, {.target = target, .level = LEVEL::TENSOR});
  codegen::Run_pass(*program, "pack", {.target = target});
  const NODES nodes = Kernels(program);
  const EXPRS shape = nodes.back().Shape();
  const auto height =
      std::ranges::max_element(shape.begin(), shape.end() - 1, {}, [](EXPR size) { return size.Range().max; });
  const opt::CHAIN chain{nodes, static_cast<size_t>(height - shape.begin()),
                         rows(static_cast<int>(height->Evaluate({})))};
  program->Set_entry(opt::Run_in_strips(program->Entry(), {&chain, 1}));
  codegen::Run_pass(*program, "dag", {.target = target});
  codegen::Lower(*program, {.level = LEVEL::DAG});
  return program;
}

void Expect_compiled_results(GLOB_SCOPE& program, const RECIPE& recipe, int threads) {
  const PROGRAM whole = Make_program(recipe);
  const TENSORS inputs = Random_inputs(*whole, {2});
  codegen::Lower(program);
  codegen::LOADED_MODEL model(program, threads);
  model.Set_inputs(inputs);
  model.Run();
  Expect_close(model.Outputs(), Evaluate(whole->Entry(), inputs));
}

std::string Families(const PROGRAM& program) {
  std::string text;
  for (const NODE_PTR node : program->Entry().Nodes(OPCODE::LAUNCH))
    text += (text.empty() ? "" : " ") + node.As<LAUNCH>().schedule.family;
  return text;
}

TEST(StripMine, RandomChainsGiveTheSameResultsInStripsOfAnyHeight) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random;
    const DRAW draw = [&](int count) { return static_cast<int>(random() % static_cast<unsigned>(count)); };
    const RECIPE recipe = [&](PROGRAM_BUILDER& b) -> NODES {
      random.seed(seed);
      NODE_PTR x = Image(b, {1, 17 + draw(8), 3, 2});
      for (int layers = 2 + draw(2); layers > 0; --layers) x = Random_layer(b, x, draw);
      return {b.Transpose(Conv(b, x, 2, 3), {0, 2, 3, 1})};
    };
    const PROGRAM whole = Make_program(recipe);
    const PROGRAM program =
        In_strips(recipe, seed % 2 == 0 ? "generic" : "native", [&](int height) { return 1 + draw(height - 1); });
    const TENSORS inputs = Random_inputs(*whole);
    Expect_close(Evaluate(program->Entry(), inputs), Evaluate(whole->Entry(), inputs));
    if (seed < 4) Expect_compiled_results(*program, recipe, 1);
  }
}

TEST(StripMine, RandomChainsGiveTheSameResultsThroughLineBuffersAndComputeNothingTwice) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random;
    const DRAW draw = [&](int count) { return static_cast<int>(random() % static_cast<unsigned>(count)); };
    const RECIPE recipe = [&](PROGRAM_BUILDER& b) -> NODES {
      random.seed(seed);
      NODE_PTR x = Image(b, {1, 17 + draw(8), 3, 2});
      for (int layers = 2 + draw(2); layers > 0; --layers) x = Random_layer(b, x, draw);
      return {Conv(b, x, 2, 3)};
    };
    const PROGRAM program = After("fuse", recipe);
    const TENSORS inputs = Random_inputs(*program);
    const TENSORS expected = Evaluate(program->Entry(), inputs);
    const double arithmetic = opt::RUN_COST::Of(program->Entry()).arithmetic;
    program->Set_entry(opt::Run_with_line_buffers(program->Entry(), {Kernels(program), 2, 1 + draw(3)}));
    Expect_close(Evaluate(program->Entry(), inputs), expected);
    EXPECT_LE(opt::RUN_COST::Of(program->Entry()).arithmetic, arithmetic * 1.1);
  }
}

TEST(StripMine, StripsGetTheUsualSchedulesOfACpu) {
  const PROGRAM program = In_strips(Mobile_block, "native", [](int) { return 4; });
  if (codegen::Find_target("native").lanes > 1) {
    EXPECT_EQ(Families(program), "pointwise gemm gemm window gemm window gemm");
  }
  Expect_compiled_results(*program, Mobile_block, 3);
}

TEST(StripMine, StripsGetTheUsualSchedulesOfAGpu) {
  setenv("NVCC", AIRC_TEST_DIR "/cuda/nvcc", 1);
  const PROGRAM program = In_strips(Mobile_block, "cuda", [](int) { return 4; });
  const PROGRAM whole = Make_program(Mobile_block);
  codegen::Lower(*whole, {.target = "cuda", .level = LEVEL::DAG});
  EXPECT_EQ(Families(program), Families(whole));
  Expect_compiled_results(*program, Mobile_block, 1);
}

TEST(StripMine, OnlyAProgramThatWouldNotFitIsCutAndARefusalNamesALimitThatWorks) {
  const auto lowered = [](std::optional<int64_t> limit) {
    PROGRAM program = Make_program(Mobile_block);
    codegen::Lower(*program, {.target = "generic", .level = LEVEL::DAG, .max_ram = limit});
    return program;
  };
  const int64_t whole = dag::Footprint(lowered({})->Entry()).Ram();
  EXPECT_FALSE(Has_control(lowered(whole)->Entry()));
  const int64_t least = std::stoll(Failure_of([&] { lowered(1); }).substr(std::string_view("it needs ").size()));
  EXPECT_LT(least, whole * 3 / 4);
  const PROGRAM program = lowered(least);
  EXPECT_EQ(dag::Footprint(program->Entry()).Ram(), least);
  Expect_compiled_results(*program, Mobile_block, 1);
}

TEST(StripMine, AChainWhoseEveryRowNeedsAllRowsIsLeftAlone) {
  EXPECT_TRUE(Leaves_alone("strip-mine", [](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR left = b.Input({16, 64});
    return {b.Matmul(left, b.Op(OPCODE::EXP, {b.Input({64, 64})}))};
  }));
}

}  // namespace
}  // namespace air::test
