#include <cmath>

#include "air/dag/dag.h"
#include "air/memory/footprint.h"
#include "air/tensor/evaluate.h"
#include "codegen/lower.h"
#include "codegen/run/loaded_model.h"
#include "test/support/failure.h"
#include "test/support/program.h"
#include "test/support/text_program.h"

namespace air::test {
namespace {

// sin of a tensor with these attributes.
std::string Kernel(const std::string& name, const std::string& size, const std::string& attrs = "") {
  return fmt::format(
      "func @{0} {{\n%i = axis : index<{1}>\n%x = capture : f32[{1}]{2}\n%e = load %x at=[%i] : f32\n%s = sin %e : "
      "f32\nyield %s, %i\n}}\n",
      name, size, attrs);
}

std::string Launch(const std::string& name, const std::string& destination, const std::string& input,
                   const std::string& kernel = "sin") {
  return fmt::format("%{} = launch %{}, %{} kernel=@{} kind=\"Elementwise\" schedule=\"naive\" scratch=(0) tasks=(1)\n",
                     name, destination, input, kernel);
}

// Writes `first` into the buffer `low`, then runs `lines`, and then makes the output from `last`.
PROGRAM Planted(const std::string& lines, const std::string& last) {
  const std::string kernels = Kernel("sin", "n * 2") + Kernel("half", "n") +
                              Kernel("reversed", "n * 2", "<strides=[-1], storage_offset=n * 2 - 1>");
  return From_text(R"(
    $y = local "y" : f32[n * 2]
    workspace bytes=(n * 128 + 128) scratch=(0)
    %x = param sym="x" : f32[n * 2]
    %size = param sym="size" : f32[n]
    %out = output sym=$y
    %low = buffer offset=(0) : f32[n * 2]
    )" + Launch("first", "low", "x") +
                       lines + Launch("y", "out", last) + "result %y sym=$y",
                   kernels);
}

void Check(const std::string& lines, const std::string& last) { dag::Check_versions(Planted(lines, last)->Entry()); }

const std::string ODD_HALF = "%odd = view %first : f32[n]<strides=[2], storage_offset=1>\n%part = view %x : f32[n]\n";

TEST(CheckVersions, AProgramThatNeedsLongInputsIsCheckedAtSuchSizes) {
  const PROGRAM program = Make_program([](PROGRAM_BUILDER& b) -> NODES {
    const NODE_PTR frames = b.Convolve(b.Input({1, 1, b.Dim("t")}), b.Weights({4, 1, 400}), 0, 2);
    const NODE_PTR peak = b.Reduce(OPCODE::GREATEST, frames, {2});
    return {b.Op(OPCODE::SUB, {b.Op(OPCODE::DIV, {frames, peak}), b.Reduce(OPCODE::SUM, frames, {1, 2})})};
  });
  EXPECT_EQ(dag::Typical_dims(*program), DIMS{512});
  EXPECT_NO_THROW(codegen::Lower(*program, {.target = "generic", .level = LEVEL::DAG}));
}

TEST(CheckVersions, AStaleReadNamesTheTensorTheWriterTheReaderAndBothVersions) {
  EXPECT_FAILS_WITH(Check(Launch("second", "first", "first"), "first"),
                    "launch 2 (which makes 'y') needs 'first' at version 1, but launch 1 (which makes 'second') has "
                    "overwritten it, and it is at version 2");
  EXPECT_NO_THROW(Check(Launch("second", "first", "first"), "second"));
}

TEST(CheckVersions, AWriteThroughAViewMakesItsBaseStale) {
  EXPECT_FAILS_WITH(Check(ODD_HALF + Launch("second", "odd", "part", "half"), "first"), "needs 'first' at version 1");
}

TEST(CheckVersions, AWriteToTheBaseMakesItsViewsStale) {
  EXPECT_FAILS_WITH(Check("%same = view %first : f32[n * 2]\n" + Launch("second", "first", "x"), "same"),
                    "needs 'same' at version 1");
}

TEST(CheckVersions, AKernelMayNotReadItsDestinationInAnotherOrder) {
  const std::string reversed = "%back = view %first : f32[n * 2]<strides=[-1], storage_offset=n * 2 - 1>\n";
  EXPECT_FAILS_WITH(Check(reversed + Launch("second", "first", "back", "reversed"), "second"),
                    "needs 'back' at version 1");
}

TEST(CheckVersions, BuffersThatOverlapOnlyAtLargerSizesAreFound) {
  const auto at = [](const std::string& offset) {
    return "%high = buffer offset=(" + offset + ") : f32[n * 2]\n" + Launch("second", "high", "first");
  };
  EXPECT_NO_THROW(Check(at("n * 64"), "second"));
  EXPECT_FAILS_WITH(Check(at("64"), "second"), "'second') has overwritten it");
  EXPECT_FAILS_WITH(Check(at("n * 192"), "second"), "outside the workspace");
}

TEST(CheckVersions, WhatABackwardPassNeedsMustLastToTheEnd) {
  EXPECT_FAILS_WITH(Check("keep %first name=\"first\"\n" + Launch("second", "first", "first"), "second"),
                    "the backward pass needs 'first'");
}

TEST(CheckVersions, MemoryThatNothingWroteIsNotRead) {
  EXPECT_FAILS_WITH(Check("%high = buffer offset=(n * 64) : f32[n * 2]\n%junk = view %high : f32[n * 2]\n", "junk"),
                    "which nothing has written");
}

TEST(CheckVersions, TheVerifierKeepsWritesOffInputsAndViewsInsideTheirStorage) {
  EXPECT_FAILS_WITH(Planted(Launch("second", "x", "first"), "second"), "must lie in an alloc");
  EXPECT_FAILS_WITH(Planted("%past = view %first : f32[n * 2]<storage_offset=1>\n", "first"),
                    "reaches past its storage");
}

TEST(CheckVersions, LoweringRunsIt) {
  EXPECT_FAILS_WITH(codegen::Lower(*Planted(Launch("second", "first", "first"), "first")), "stale read");
}

TENSORS Run_checked(const PROGRAM& program, int64_t size) {
  codegen::Lower(*program, {.is_checked = true, .checks_versions = false});
  codegen::LOADED_MODEL model(*program, 2);
  model.Set_inputs(Random_inputs(*program, {size}));
  model.Run();
  return model.Outputs();
}

TEST(CheckedCode, AStaleReadIsAnErrorAtRunTime) {
  EXPECT_FAILS_WITH(Run_checked(Planted(ODD_HALF + Launch("second", "odd", "part", "half"), "first"), 4),
                    "had been overwritten");
}

TEST(CheckedCode, OverlapIsJudgedAtTheSizesOfTheRun) {
  const std::string lines = "%high = buffer offset=(64) : f32[n * 2]\n" + Launch("second", "high", "first");
  EXPECT_EQ(Run_checked(Planted(lines, "second"), 8)[0].Elements(), 16U);
  EXPECT_FAILS_WITH(Run_checked(Planted(lines, "second"), 9), "had been overwritten");
}

TEST(CheckedCode, ASafeWriteThroughAViewChangesOnlyItsOwnElements) {
  const PROGRAM program =
      Planted(ODD_HALF + Launch("second", "odd", "part", "half") + "%whole = view %second : f32[n * 2]\n", "whole");
  const TENSORS inputs = Random_inputs(*program, {5});
  const TENSORS evaluated = Evaluate(program->Entry(), inputs);
  for (size_t i = 0; i < 10; ++i)
    EXPECT_NEAR(evaluated[0].Real_at(i), std::sin(std::sin(inputs[0].Real_at(i % 2 == 0 ? i : i / 2))), 1e-6);
  Expect_close(Run_checked(program, 5), evaluated);
}

}  // namespace
}  // namespace air::test
