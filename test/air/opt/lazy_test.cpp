#include "codegen/lower.h"
#include "test/support/failure.h"
#include "test/support/program.h"
#include "test/support/text_program.h"

namespace air::test {
namespace {

PROGRAM Lowered(const std::string& lines, const std::string& passes) {
  PROGRAM program = From_text("%x = param sym=\"x\" : f32[n, 4]\n" + lines);
  Run_passes(*program, passes);
  return program;
}

TEST(Lazy, AValueThatIsAskedToBeLazyIsComputedInEachUser) {
  const std::string users = "\n%a = sin %e\n%b = sum %e axes=[1]\nresult %a sym=\"a\"\nresult %b sym=\"b\"";
  EXPECT_EQ(Opcodes(Lowered("%e = exp %x" + users, "fuse")), "map map reduce");
  EXPECT_EQ(Opcodes(Lowered("%e = exp %x : f32[*]<is_lazy>" + users, "fuse")), "map reduce");
  EXPECT_FAILS_WITH(Lowered("%e = exp %x : f32[*]<is_lazy>" + users, "dag"), "'e' has is_lazy");
}

TEST(Lazy, AViewThatFusionLeavesBecomesStridesAndNoLaunch) {
  const PROGRAM program = Lowered(R"(
    %e = exp %x
    %r = slice %e start=[n - 1, 1] step=[-1, 2] shape=[n, 2]
    %t = transpose %r order=[1, 0]
    keep %t name="t"
    result %e sym="e")",
                                  "fuse,dag");
  EXPECT_EQ(program->Entry().Nodes(OPCODE::LAUNCH).size(), 1U);
  EXPECT_EQ(program->Entry().Nodes(OPCODE::KEEP)[0].Operand(0).Type().Text(),
            "f32[2, n]<strides=[2, -4], storage_offset=n * 4 - 3, is_lazy>");
}

TEST(Lazy, AnOutputThatOnlyReshapesIsWrittenByItsProducer) {
  const PROGRAM program =
      Lowered("%s = softmax %x axes=[1]\n%f = reshape %s shape=[n * 4]\nresult %f sym=\"f\"", "decompose,fuse,dag");
  EXPECT_EQ(Opcodes(program), "output view launch");
}

}  // namespace
}  // namespace air::test
