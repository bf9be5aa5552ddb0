#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "air/ir/legality.h"
#include "codegen/emit/prelude.h"
#include "codegen/emit/unit.h"
#include "codegen/lower.h"
#include "test/support/failure.h"
#include "test/support/text_program.h"

namespace air::test {
namespace {

using testing::HasSubstr;
using testing::Not;

PROGRAM Branches() {
  return From_text(R"(
    %x = param sym="x" : f32[n, 1000]
    %a = sum %x axes=[0]
    %b = greatest %x axes=[1]
    %c = matmul %b, %a
    result %c sym="c")");
}

std::string Lowered(const codegen::LOWER_OPTIONS& options) {
  const PROGRAM program = Branches();
  codegen::Lower(*program, options);
  return Print_air(*program);
}

PROGRAM Edited(const std::string& target, std::string_view from, std::string_view to) {
  const std::string text = Lowered({.target = target});
  EXPECT_THAT(text, HasSubstr(from));
  return Parse_air(codegen::Replace_all(text, from, to), "test.air");
}

std::string Source(GLOB_SCOPE& glob) {
  const codegen::UNIT unit(glob, "net");
  return codegen::Source_text({&unit}, {0}, "");
}

TEST(Legalise, TheVerifierMissesABarrier) {
  EXPECT_FAILS_WITH(Edited("generic", "  host_barrier\n", ""), "it needs a host_barrier before it");
}

TEST(Legalise, TheVerifierMissesAGuard) {
  EXPECT_FAILS_WITH(Edited("generic", " guard=[n - 1]", ""), "it needs a guard");
}

TEST(Legalise, OneThreadCannotRunAKernelThatSeveralShare) {
  EXPECT_FAILS_WITH(Edited("generic", " guard=[n - 1]", " guard=[n - 1] single=1"), "it is `single` exactly if");
}

TEST(Legalise, TheVerifierMissesEachKindOfWait) {
  EXPECT_FAILS_WITH(Edited("cuda", "  wait_event stream=1 event=0\n", ""), "has not waited for stream 0");
  EXPECT_FAILS_WITH(Edited("cuda", "  record_event stream=1 event=1\n", ""), "has not recorded the event");
  EXPECT_FAILS_WITH(Edited("cuda", "  wait_event stream=0 event=1\n", ""), "no event has it wait for launch");
  EXPECT_FAILS_WITH(Edited("cuda", "wait_event stream=1", "wait_event stream=9"), "out of range");
}

TEST(Legalise, AnIndexThatMayOverflowCannotBeNarrow) {
  EXPECT_FAILS_WITH(Edited("cuda", ": index<", ": index32<"), "it may not fit 32 bits");
}

TEST(Legalise, AProfiledProgramHasOneStream) {
  EXPECT_THAT(Lowered({.target = "cuda", .is_profiled = true}), Not(HasSubstr("stream=")));
}

TEST(Legalise, ALegalProgramCanStillComeToBeProfiled) {
  for (const char* target : {"generic", "cuda"}) {
    const PROGRAM program = Parse_air(Lowered({.target = target}), "test.air");
    codegen::Lower(*program, {.is_profiled = true});
    EXPECT_EQ(Source(*program), Source(*Parse_air(Lowered({.target = target, .is_profiled = true}), "test.air")));
  }
}

TEST(Legalise, TheResultOfTheLoopsPassPrintsAsALegalProgramDoes) {
  for (const char* target : {"generic", "cuda"}) {
    const PROGRAM program = Branches();
    codegen::Lower(*program, {.target = target, .level = LEVEL::DAG});
    codegen::Run_pass(*program, "loops");
    const std::string before = Print_air(*program);
    const std::string source = Source(*program);
    EXPECT_EQ(Print_air(*program), before);
    codegen::Lower(*program);
    EXPECT_TRUE(Recorded_host(*program));
    EXPECT_EQ(Source(*program), source);
  }
}

TEST(Legalise, AFileOfVersion1IsNotLegalWhateverItSays) {
  EXPECT_FALSE(Recorded_host(*Edited("generic", "air 2\n", "air 1\n")));
}

}  // namespace
}  // namespace air::test
