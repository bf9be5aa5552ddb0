#include <gtest/gtest.h>

#include <algorithm>

#include "air/tensor/evaluate.h"
#include "codegen/lower.h"
#include "codegen/run/loaded_model.h"
#include "test/support/program.h"
#include "test/support/text_program.h"

namespace air::test {
namespace {

PROGRAM Around(const std::string& lines) {
  return From_text("%x = param sym=\"x\" : f32[n, n]\n%a = sin %x\n" + lines +
                   "\n%y = matmul %b, %x\nresult %y sym=\"y\"");
}

// The values that are written over another, when b is made from the buffer a.
std::string In_place(const std::string& lines, const std::string& first = "decompose") {
  const PROGRAM program = Around(lines);
  Run_passes(*program, first + ",dag,in-place,plan-memory,check-versions");
  std::string names;
  for (const NODE_PTR launch : program->Entry().Nodes(OPCODE::LAUNCH)) {
    if (!launch.Operand(0).Is(OPCODE::BUFFER) && !launch.Operand(0).Is(OPCODE::OUTPUT)) names += launch.Tensor_name();
  }
  return names;
}

TEST(WriteInPlace, AKernelThatReadsEachElementBeforeWritingItTakesItsInput) {
  EXPECT_EQ(In_place("%b = mul %a, %x"), "b");
  EXPECT_EQ(In_place("%b = softmax %a axes=[0]"), "b");
  EXPECT_EQ(In_place("%b = layer_norm %a axes=[1] epsilon=1e-5"), "b");
  EXPECT_EQ(In_place("%f = reshape %a shape=[n * n]\n%b = reshape %f shape=[n, n]"), "fb");
}

TEST(WriteInPlace, AKernelThatReadsInAnotherOrderDoesNot) {
  EXPECT_EQ(In_place("%b = transpose %a order=[1, 0]"), "");
  EXPECT_EQ(In_place("%b = matmul %a, %x"), "");
  EXPECT_EQ(In_place("%t = transpose %a order=[1, 0] : f32[*]<is_lazy>\n%b = add %a, %t"), "");
}

TEST(WriteInPlace, AValueThatIsStillNeededIsLeft) {
  EXPECT_EQ(In_place("%e = exp %a\n%b = matmul %e, %a"), "");
  EXPECT_EQ(In_place("%b = exp %a\nresult %a sym=\"a\""), "");
  EXPECT_EQ(In_place("keep %a name=\"a\"\n%b = exp %a"), "");
}

TEST(WriteInPlace, AResidualAndANormInPlaceAreRightUnderEverySchedule) {
  for (const bool is_naive : {false, true}) {
    const PROGRAM program = Around(R"(
      %r = softmax %a axes=[0]
      %p = matmul %x, %x
      %s = add %p, %r
      %b = layer_norm %s axes=[1] epsilon=1e-5)");
    const TENSORS inputs = Random_inputs(*program, {101});
    const TENSORS expected = Evaluate(program->Entry(), inputs);
    codegen::Lower(*program, {.is_naive = is_naive, .is_checked = true});
    const NODES launches = program->Entry().Nodes(OPCODE::LAUNCH);
    EXPECT_EQ(std::ranges::count_if(launches, [](NODE_PTR launch) { return launch.Operand(0).Is(OPCODE::LAUNCH); }), 3);
    codegen::LOADED_MODEL model(*program, 3);
    model.Set_inputs(inputs);
    model.Run();
    Expect_close(model.Outputs(), expected);
  }
}

}  // namespace
}  // namespace air::test
