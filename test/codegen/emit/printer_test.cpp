#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "codegen/emit/kernel_text.h"
#include "codegen/emit/sequence_text.h"
#include "test/support/text_program.h"

namespace air::test {
namespace {

using codegen::STEPS;
using testing::HasSubstr;
using testing::Not;

// The lines follow the captures %out and %in.
std::string Printed_kernel(const std::string& target, const std::string& lines) {
  const PROGRAM program = From_text(R"(
    %x = param sym="x" : f32[4]
    %o = alloc : f32[4]
    %l = launch %o, %x kernel=@k kind="Elementwise" schedule="naive" scratch=(0) tasks=(1))",
                                    "func @k {\n%out = capture : f32*\n%in = capture : f32*\n" + lines + "\n}");
  return codegen::Kernel_text(program->Entry().Last().Func(), "k", codegen::Dialect_of(codegen::Find_target(target)),
                              {"dim_n"});
}

std::string Printed_sequence(const STEPS& steps) {
  return codegen::Sequence_text("net", "all", {{"int*", "to"}}, steps);
}

size_t Longest_function(const std::string& text) {
  std::istringstream lines(text);
  size_t longest = 0;
  size_t length = 0;
  for (std::string line; std::getline(lines, line); ++length) {
    if (line.ends_with(") {") && !line.starts_with(' ')) length = 0;
    if (line == "}") longest = std::max(longest, length);
  }
  return longest;
}

TEST(KernelText, EachDialectSpellsAGuardedVector) {
  const std::string lines = "%v = read %in at=(4) guard=[n - 8] : f32<4>\nwrite %out, %v at=(0)";
  EXPECT_EQ(Printed_kernel("armv8", lines),
            "AIRC_KERNEL void k(float* AIRC_RESTRICT out, const float* AIRC_RESTRICT in0, int64_t dim_n) {\n"
            "  airc_vec_store(out, dim_n - 8 >= 0 ? airc_vec_load(&in0[4]) : airc_vec_splat(0));\n}\n");
  EXPECT_EQ(Printed_kernel("cuda", lines),
            "AIRC_KERNEL(1) void k(float* AIRC_RESTRICT out, const float* AIRC_RESTRICT in0, int dim_n) {\n"
            "  airc_store(out, (int64_t)dim_n - 8 >= 0 ? airc_load<4>(&in0[4]) : airc_pack<float, 4>());\n}\n");
}

TEST(KernelText, AnIndexIsAsWideAsItsTypeSays) {
  const auto loop = [](const std::string& type) {
    return "%i = for from=(0) to=(4) step=(1) : " + type + "\n%v = read %in at=(%i) : f32\nwrite %out, %v at=(%i)\nend";
  };
  EXPECT_THAT(Printed_kernel("cuda", loop("index<4>")), HasSubstr("for (int64_t i2 = 0; i2 < 4; ++i2)"));
  EXPECT_THAT(Printed_kernel("cuda", loop("index32<4>")), HasSubstr("for (int i2 = 0; i2 < 4; ++i2)"));
}

TEST(KernelText, ANarrowIndexIsWidenedWhereItsProductCouldOverflow) {
  EXPECT_THAT(Printed_kernel(
                  "cuda", "%t = thread : index32<256>\n%v = read %in at=(%t * 16777216) : f32\nwrite %out, %v at=(%t)"),
              HasSubstr("out[thread] = in0[(int64_t)thread * 16777216];"));
}

TEST(SequenceText, AShortSequenceIsOneFunction) {
  EXPECT_EQ(
      Printed_sequence({{"to[0] = 1;", "/* First */\n"}, {.code = "if (to[1]) {", .body = STEPS{{"to[2] = 3;"}}}}),
      "\nstatic net_status all(int* to) {\n  (void)to;\n\n  /* First */\n  to[0] = 1;\n"
      "  if (to[1]) {\n    to[2] = 3;\n  }\n  return NET_OK;\n}\n");
}

TEST(SequenceText, OnlyTheIntegersThatVaryGoIntoATable) {
  STEPS steps;
  for (int i = 0; i < 1000; ++i)
    steps.push_back({fmt::format("k2(to + {}, 64, 0x1p40, 1.5);", 8 * i), fmt::format("/* Step {} */\n", i), "k2"});
  const std::string text = Printed_sequence(steps);
  EXPECT_THAT(text, HasSubstr("k2(to + row[1], 64, 0x1p40, 1.5);"));
  EXPECT_THAT(text, HasSubstr("  /* Step 999 */\n  0, 7992, /* k2 */\n"));
  EXPECT_THAT(text, HasSubstr("const int32_t all_table0[]"));
  steps.push_back({"k2(to + 2147483648, 64, 0x1p40, 1.5);"});
  EXPECT_THAT(Printed_sequence(steps), HasSubstr("const int64_t all_table0[]"));
}

TEST(SequenceText, AShortBlockIsOneRow) {
  STEPS steps;
  for (int i = 0; i < 1000; ++i)
    steps.push_back(
        {.code = fmt::format("if (to[{}]) {{", i), .body = STEPS{{fmt::format("k({});", 2 * i), "/* In */\n"}}});
  const std::string text = Printed_sequence(steps);
  EXPECT_THAT(text, HasSubstr("if (to[row[1]]) {\n        k(row[2]);\n      }"));
  EXPECT_THAT(text, HasSubstr("  /* In */\n  0, 999, 1998,\n"));
}

TEST(SequenceText, VeryLongStatementsDoNotShareAFunction) {
  const codegen::STEP step = {"k(" + std::string(4000, 'x') + ");"};
  EXPECT_THAT(Printed_sequence({step, step}),
              HasSubstr("  AIRC_PASS_ON(all_part0(to));\n  AIRC_PASS_ON(all_part1(to));\n"));
}

TEST(SequenceText, NoFunctionGrowsWithTheSequence) {
  STEPS unlike;
  STEPS blocks;
  STEPS repeated;
  for (int i = 0; i < 3000; ++i) {
    unlike.push_back({fmt::format("k{}(to);", i)});
    blocks.push_back(
        {.code = "if (to[0]) {", .body = STEPS(static_cast<size_t>(i % 20), {fmt::format("k{}(to);", i)})});
    repeated.push_back({fmt::format("k{}(to + {});", i % 500, i)});
  }
  EXPECT_THAT(Printed_sequence(unlike), Not(HasSubstr("table")));
  for (const STEPS* steps : {&unlike, &blocks, &repeated}) EXPECT_LT(Longest_function(Printed_sequence(*steps)), 600U);
}

}  // namespace
}  // namespace air::test
