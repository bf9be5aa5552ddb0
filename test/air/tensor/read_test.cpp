#include "air/tensor/evaluate.h"
#include "codegen/lower.h"
#include "test/support/failure.h"
#include "test/support/text_program.h"

namespace air::test {
namespace {

constexpr const char* OPEN_SIZES = R"(
  %x = param sym="x" : f32[-1, n]
  %t = transpose %x order=[1, 0] : f32[*]
  %p = matmul %x, %t : f32[-1, -1]
  result %p sym="y")";

constexpr const char* OPEN_RANK = R"(
  %x = param sym="x" : f32[*]
  %y = exp %x
  result %y sym="y")";

TEST(Read, ShorthandComputesWhatItSays) {
  const PROGRAM program = From_text(R"(
    %c = constant value=[1, 2, 3, 4, 5, 6] : f32[2, 3]
    %r = slice %c start=[0, 2] step=[1, -2] shape=[2, 2]
    %j = concat %r, %c axis=1
    %s = sum %j axes=[0]
    %m = mul %s, %s
    %i = cast %m : i32[-1, 5]
    result %i sym="y")",
                                    "", {.dims = {{"n", {1, 1}}}});
  const HOST_TENSOR y = Evaluate(program->Entry(), {})[0];
  ASSERT_EQ(y.Type_text(), "i32[1, 5]");
  const std::array<int, 5> expected = {81, 25, 25, 49, 81};
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_EQ(y.At(i).integer, expected[i]);
}

TEST(Read, OpenSizesAreInferredOrBecomeDimensions) {
  EXPECT_EQ(Result_types(From_text(OPEN_SIZES)), "f32[x_dim0, x_dim0]");
}

TEST(Read, OptionsRefineSizes) {
  EXPECT_EQ(Result_types(From_text(OPEN_SIZES, "", {.dims = {{"x_dim0", {5, 5}}}})), "f32[5, 5]");
  const PROGRAM shaped = From_text(OPEN_SIZES, "", {.shapes = {{"x", {2, 7}}}});
  EXPECT_EQ(Result_types(shaped), "f32[2, 2]");
  EXPECT_TRUE(shaped->Dims().empty());
  EXPECT_EQ(Result_types(From_text(OPEN_RANK, "", {.shapes = {{"x", {}}}})), "f32[]");
}

TEST(Read, OptionsThatDoNotFitAreRefused) {
  EXPECT_FAILS_WITH(From_text(OPEN_SIZES, "", {.shapes = {{"x", {2}}}}), "but is [2]");
  EXPECT_FAILS_WITH(From_text(OPEN_SIZES, "", {.shapes = {{"z", {2}}}}), "no input 'z'");
  EXPECT_FAILS_WITH(From_text(OPEN_SIZES, "", {.dims = {{"m", {1, 2}}}}), "no dimension 'm'");
}

TEST(Read, NothingIsComputedOrCompiledWithoutARank) {
  EXPECT_FAILS_WITH(From_text(OPEN_RANK), "--shape");
  EXPECT_FAILS_WITH(codegen::Lower(*From_text("%x = param sym=\"x\" : f32[*]\nresult %x sym=\"y\"")), "--shape");
}

TEST(Read, AMistakeInShorthandNamesItsLine) {
  const auto with_line = [](const std::string& line) { return From_text("%x = param sym=\"x\" : f32[2, 3]\n" + line); };
  EXPECT_FAILS_WITH(with_line("%y = matmul %x, %x"), "test.air:6:");
  EXPECT_FAILS_WITH(with_line("%y = exp %x : f32[2, 4]"), "written as [2, 4], but is [2, 3]");
  EXPECT_FAILS_WITH(with_line("%y = exp %x : f64[*]"), "written as f64");
  EXPECT_FAILS_WITH(with_line("%y = sum %x axes=[2]"), "out of range");
  EXPECT_FAILS_WITH(with_line("%y = softmax %x"), "it needs `axes`");
  EXPECT_FAILS_WITH(with_line("%y = constant value=[1, 2] : f32[3]"), "test.air:6:26: 2 elements do not make");
  EXPECT_FAILS_WITH(with_line("%y = exp %x base=2"), "no argument `base`");
  EXPECT_FAILS_WITH(with_line("%y = slice %x start=[0, 1] step=[1, 1] shape=[2, 3]"), "leaves axis 1");
  EXPECT_FAILS_WITH(with_line("%y = exp %x : f32[*]<strides=[1, 2]>"), "only inputs, outputs and dag views");
}

TEST(Read, WhatTheVerifierFindsHasALineToo) {
  EXPECT_FAILS_WITH(From_text("%x = param sym=\"x\" : f32[2]\n\n  result %x sym=\"y\" : f32[3]"), "test.air:7:3: ");
}

TEST(Read, EveryKindOfAttributeValueSurvivesPrinting) {
  const std::string attrs =
      R"({a=u8(200), b=f32[0.5, -inf], c=i64[], d=bytes("5POINT", "\x00\xff"), e="one", e="two", origin=[0]})";
  const std::string printed =
      Print_air(*From_text("%x = param sym=\"x\" : f32[2] " + attrs, R"(source 0 "Input" "x")"));
  EXPECT_THAT(printed, testing::HasSubstr(attrs));
}

}  // namespace
}  // namespace air::test
