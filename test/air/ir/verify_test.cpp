#include "air/ir/verify.h"

#include "air/ir/builder.h"
#include "air/tensor/read.h"
#include "test/support/failure.h"

namespace air {
namespace {

constexpr std::string_view TENSOR = R"(air 1
func @f {
  %i = axis : index<2>
  %k = axis : index<3>
  %t = capture : f32[2, 3]
  %v = load %t at=[%i, %k] : f32
  %s = sum %v, %k : f32
  %n = neg %s : f32
  yield %n, %i
}
entry {
  $x = local "x" : f32[2, 3]
  %x = param sym=$x : f32[2, 3]
  %r = reduce %x body=@f : f32[2]
  %z = softmax %r axes=[0] : f32[2]
})";

constexpr std::string_view LOOP = R"(air 1
func @k {
  %out = capture : f32*
  %in = capture : f32*
  %i = for from=0 to=2 step=1 : index<2>
    %v = read %in at=(%i) : f32
    write %out, %v at=(%i)
  end
}
entry {
  $x = local "x" : f32[2]
  $y = local "y" : f32[2]
  %x = param sym=$x : f32[2]
  %o = output sym=$y : f32[2]
  %l = launch %o, %x kernel=@k kind="Map" schedule="naive" scratch=0 tasks=1 : f32[2]
  %y = result %l sym=$y : f32[2]
})";

// The error for a valid program in which `from` has become `to`.
std::string Broken(std::string_view valid, std::string_view from, std::string_view to) {
  std::string text(valid);
  text.replace(text.find(from), from.size(), to);
  return test::Failure_of([&] { Parse_air(text, "t.air"); });
}

using testing::HasSubstr;

TEST(Verify, AcceptsValidProgramsAndKnowsTheirLevel) {
  EXPECT_EQ(Level_of(Parse_air(TENSOR, "t.air")->Entry()), LEVEL::TENSOR);
  EXPECT_EQ(Level_of(Parse_air(LOOP, "t.air")->Entry()), LEVEL::LOOP);
}

TEST(Verify, AnOpcodeStandsInItsDomainWithItsOperands) {
  EXPECT_THAT(Broken(TENSOR, "%z =", "%a = alloc : f32[2]\n%z ="), HasSubstr("cannot stand in this function"));
  EXPECT_THAT(Broken(TENSOR, "%n =", "%a = thread : index\n%n ="), HasSubstr("cannot stand in a body"));
  EXPECT_THAT(Broken(LOOP, "%v =", "%a = axis : index<2>\n%v ="), HasSubstr("cannot stand in a loop function"));
  EXPECT_THAT(Broken(TENSOR, "neg %s", "neg %s, %s"), HasSubstr("it takes 1 operands, not 2"));
}

TEST(Verify, ANodeUsesOnlyEarlierNodes) {
  GLOB_SCOPE glob;
  FUNC_SCOPE func(glob);
  BUILDER build(func);
  build.Make(OPCODE::SOFTMAX, glob.Tensor_type(DTYPE::F32, {}), {func.Node(NODE_ID(0))}, build.Fields().Ints({}));
  EXPECT_FAILS_WITH(Verify(func), "%0 (softmax): it uses a later node");
}

TEST(Verify, BlocksAreClosedAndKeepTheirValues) {
  EXPECT_THAT(Broken(LOOP, "end\n", "\n"), HasSubstr("a block is not closed"));
  EXPECT_THAT(Broken(LOOP, "end\n", "end\nend\n"), HasSubstr("no block is open"));
  EXPECT_THAT(Broken(LOOP, "end\n", "end\nwrite %out, %v at=0\n"), HasSubstr("a value of a closed block"));
  EXPECT_THAT(Broken(LOOP, "end\n", "end\nprefetch %in at=(%i)\n"), HasSubstr("a value of a closed block"));
}

TEST(Verify, TypesFitTheOpcode) {
  EXPECT_THAT(Broken(TENSOR, "neg %s : f32", "neg %s : f64"), HasSubstr("wrong result type"));
  EXPECT_THAT(Broken(TENSOR, "neg %s", "not %s"), HasSubstr("not defined on f32"));
  EXPECT_THAT(Broken(TENSOR, "neg %s", "add %s, %i"), HasSubstr("the operands' types differ"));
  EXPECT_THAT(Broken(TENSOR, "[%i, %k]", "[%i]"), HasSubstr("do not fit"));
  EXPECT_THAT(Broken(TENSOR, "[%i, %k]", "[%i, %t]"), HasSubstr("only nodes of index type"));
  EXPECT_THAT(Broken(TENSOR, "axes=[0]", "axes=[1]"), HasSubstr("repeated or out of range"));
  EXPECT_THAT(Broken(LOOP, "at=(%i) : f32", "at=(%i) : i32"), HasSubstr("do not fit"));
}

TEST(Verify, ABodyEndsInItsOneYieldAndBindsEachAxisOnce) {
  EXPECT_THAT(Broken(TENSOR, "%n =", "yield %s, %i\n%n ="), HasSubstr("one yield, at its end"));
  EXPECT_THAT(Broken(TENSOR, "yield %n, %i", ""), HasSubstr("%1 (reduce): "));
  EXPECT_THAT(Broken(TENSOR, "%v, %k", "%v, %k, %i"), HasSubstr("an axis is bound twice"));
  EXPECT_THAT(Broken(TENSOR, "neg %s", "neg %v"), HasSubstr("outside the fold that binds it"));
}

TEST(Verify, AnAxisThatNothingBindsIsRefused) {
  EXPECT_THAT(Broken(TENSOR, "%v, %k", "%v"), HasSubstr("axis"));
  EXPECT_THAT(Broken(TENSOR, "%n =", "%unused = axis : index<5>\n%n ="), HasSubstr("axis"));
}

TEST(Verify, ANodeAgreesWithItsBody) {
  EXPECT_THAT(Broken(TENSOR, "reduce %x", "reduce %x, %x"), HasSubstr("an operand for each capture"));
  EXPECT_THAT(Broken(TENSOR, "capture : f32[2", "capture : f32[4"),
              HasSubstr("passes f32[2, 3] for a capture of f32[4, 3]"));
  EXPECT_THAT(Broken(TENSOR, "index<2>", "index<1>"), HasSubstr("its type is not its body's"));
  EXPECT_THAT(Broken(TENSOR, "reduce", "map"), HasSubstr("its body makes it a `reduce`"));
}

TEST(Verify, ALaunchWritesABufferAndReadsValues) {
  EXPECT_THAT(Broken(LOOP, "%o, %x", "%x, %x"), HasSubstr("an alloc, a buffer, a state or an output"));
  EXPECT_THAT(Broken(LOOP, "%o, %x", "%o, %o"), HasSubstr("only launches, views, params, states and weights"));
  EXPECT_THAT(Broken(LOOP, "result %l", "result %x"), HasSubstr("a launch into its own output"));
  EXPECT_THAT(Broken(LOOP, "%o =", "%w = weight %x offset=0 : f32[2]\n%o ="), HasSubstr("a weight is not constant"));
}

TEST(Verify, EveryNodeHasAnOrigin) {
  const PROGRAM program = Parse_air(TENSOR, "t.air");
  program->Entry().Last().Erase_attr(NODE_PTR::ORIGIN_KEY);
  EXPECT_FAILS_WITH(Verify(program->Entry()), "%2 (softmax): it has no origin");
}

TEST(Verify, AnOperationIsInAnOriginOrRecordedAsRemoved) {
  const PROGRAM program = Parse_air(TENSOR, "t.air");
  const SOURCE_ID lost = program->Sources().Add({"Relu", "act", {"/block"}});
  EXPECT_FAILS_WITH(Verify(program->Entry()), "Relu 'act' in /block was lost");
  program->Sources().Record_removal(lost, REMOVAL::DEAD);
  EXPECT_NO_THROW(Verify(program->Entry()));
}

}  // namespace
}  // namespace air
