#include <gtest/gtest.h>

#include "test/support/program.h"
#include "test/support/text_program.h"

namespace air::test {
namespace {

// What is kept when y is computed from g, which requires_grad, and from c, which does not.
std::string Kept(const std::string& lines, const std::string& passes = "infer,keep") {
  const PROGRAM program =
      From_text("%g = param sym=\"g\" : f32[n, n]<requires_grad>\n%c = param sym=\"c\" : f32[n, n]\n" + lines +
                "\nresult %y sym=\"y\"");
  Run_passes(*program, passes);
  std::string names;
  for (const NODE_PTR keep : program->Entry().Nodes(OPCODE::KEEP))
    names.append(names.empty() ? "" : " ").append(keep.Str());
  return names;
}

TEST(KeepForBackward, EachPrimitiveKeepsWhatItsDerivativeReads) {
  EXPECT_EQ(Kept("%y = add %g, %c"), "");
  EXPECT_EQ(Kept("%y = transpose %g order=[1, 0]"), "");
  EXPECT_EQ(Kept("%y = mean %g axes=[1]"), "");
  EXPECT_EQ(Kept("%y = mul %g, %c"), "c");
  EXPECT_EQ(Kept("%y = matmul %c, %g"), "c");
  EXPECT_EQ(Kept("%y = matmul %g, %g"), "g");
  EXPECT_EQ(Kept("%y = div %g, %c"), "c");
  EXPECT_EQ(Kept("%y = div %c, %g"), "c g");
  EXPECT_EQ(Kept("%y = exp %g"), "y");
  EXPECT_EQ(Kept("%y = sin %g"), "g");
  EXPECT_EQ(Kept("%y = softmax %g axes=[1]"), "y");
  EXPECT_EQ(Kept("%y = layer_norm %g axes=[1] epsilon=1e-5"), "g");
  EXPECT_EQ(Kept("%m = lt %g, %c\n%y = select %m, %g, %c"), "m");
}

TEST(KeepForBackward, NothingIsKeptWhereNoGradientFlows) { EXPECT_EQ(Kept("%e = exp %c\n%y = add %e, %g"), ""); }

TEST(KeepForBackward, ADeadNodeKeepsNothing) { EXPECT_EQ(Kept("%p = mul %g, %c\n%y = neg %g"), ""); }

TEST(KeepForBackward, ItIsKeptOnceAndOutlivesFusionAndPlanning) {
  EXPECT_EQ(
      Kept("%e = exp %g\n%s = sin %e\n%y = neg %s", "infer,keep,keep,fuse,dag,in-place,plan-memory,check-versions"),
      "e");
}

}  // namespace
}  // namespace air::test
