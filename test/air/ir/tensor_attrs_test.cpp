#include "test/support/failure.h"
#include "test/support/text_program.h"

namespace air::test {
namespace {

PROGRAM With_input(const std::string& type) { return From_text("%x = param sym=\"x\" : " + type); }
TYPE_PTR Input_type(const PROGRAM& program) { return program->Entry().Nodes(OPCODE::PARAM)[0].Type(); }
std::string Normal(const std::string& type) { return Input_type(With_input(type)).Text(); }

TEST(TensorAttrs, EachIsPrintedAsItIsParsed) {
  for (const char* type : {"f32[]", "bool[*]", "f16[*]<device=cuda:1>", "i8[n]<scale=0.02, zero_point=-3>",
                           "f32[64, 128]<strides=[1, 64]>", "f32[n, 3]<strides=[-3, 1], storage_offset=n * 3 - 3>",
                           "f32[n, 3, 8, 8]<memory_format=channels_last>", "f32[2]<memory_format=contiguous>",
                           "f32[n - 2, 3]<strides=[1, n - 2]>", R"(f32[2, 3, 4]<named_dims=[N, _, "a b"]>)",
                           "f32[2]<device=cpu, requires_grad, pin_memory, is_distributed>"}) {
    EXPECT_EQ(Normal(type), type);
    const std::string printed = Print_air(*With_input(type));
    EXPECT_EQ(Print_air(*Parse_air(printed, "printed.air")), printed);
  }
}

TEST(TensorAttrs, WhatSaysNothingIsDropped) {
  EXPECT_EQ(Normal("f32[2, 1, 3]<strides=[3, 99, 1], storage_offset=0, named_dims=[_, _, _], requires_grad=false>"),
            "f32[2, 1, 3]");
  EXPECT_EQ(Normal("f32[2]<device=cuda, is_contiguous>"), "f32[2]<device=cuda:0>");
}

TEST(TensorAttrs, ContradictionsAreRefused) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"f32[2, 3]<strides=[1]>", "1 strides for rank 2"},
      {"f32[4]<strides=[-1], storage_offset=2>", "before the start of its storage"},
      {"f32[4]<strides=[n - 2]>", "no fixed sign"},
      {"f32[2, 3]<memory_format=channels_last>", "rank of at least 3"},
      {"f32[2, 3]<memory_format=contiguous, strides=[1, 2]>", "contradict memory_format"},
      {"f32[2, 3]<strides=[1, 2], is_contiguous>", "contradicts the strides"},
      {"f32[2]<is_contiguous=false>", "contradicts the strides"},
      {"f32[2]<named_dims=[a, b]>", "2 named_dims for rank 1"},
      {"f32[*]<named_dims=[a]>", "need a rank"},
      {"f32[2]<scale=2>", "only integers"},
      {"u8[2]<scale=0>", "positive"},
      {"u8[2]<zero_point=-1>", "does not fit u8"},
      {"i32[2]<requires_grad>", "only floats"},
      {"f32[2]<device=tpu>", "not cpu or cuda:N"},
      {"f32[2]<device=cuda:0, pin_memory>", "host memory"},
      {"f32[2]<is_lazy>", "needs a buffer"},
      {"f32[2]<colour=red>", "`colour` is not an attribute"},
  };
  for (const auto& entry : cases) EXPECT_FAILS_WITH(With_input(entry.first), entry.second) << entry.first;
}

TEST(TensorAttrs, RefiningMakesANewTypeAndLeavesTheOld) {
  GLOB_SCOPE glob;
  const TYPE_PTR plain = glob.Tensor_type(DTYPE::F32, glob.Ints(std::vector<int64_t>{2, 3, 4, 5}));
  const TYPE_PTR last = plain.With({.memory_format = MEMORY_FORMAT::CHANNELS_LAST, .device = "cpu"});
  EXPECT_NE(last, plain);
  EXPECT_EQ(last, With_attrs_text(plain, "device=cpu, memory_format=channels_last"));
  EXPECT_EQ(last.Bare(), plain);
  EXPECT_TRUE(plain.Is_contiguous());
  EXPECT_FALSE(last.Is_contiguous());
  EXPECT_STREQ(last->Attr("device"), "cpu");
  EXPECT_EQ(plain->Attr("device"), nullptr);
  EXPECT_THAT(last->Attr_array<int64_t>("strides"), testing::ElementsAre(60, 1, 15, 3));
}

TEST(TensorAttrs, AnElementLiesAtTheOffsetPlusItsStrides) {
  const PROGRAM program = With_input("f32[4, 3]<strides=[-5, 2], storage_offset=16>");
  EXPECT_EQ(Input_type(program).Offset(program->Ints(std::vector<int64_t>{3, 2})), 16 - 15 + 4);
  EXPECT_EQ(Input_type(program).Storage_elements(), 16 + 4 + 1);
}

}  // namespace
}  // namespace air::test
