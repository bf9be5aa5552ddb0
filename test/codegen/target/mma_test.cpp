#include "codegen/target/mma.h"

#include <gtest/gtest.h>

#include "air/ir/encoding.h"

namespace air::codegen {
namespace {

std::string_view For_format(std::string_view target, std::string_view format) {
  return Choose_mma(Find_target(target), Format_of(Find_encoding(format).value())).name;
}

TEST(Mma, EachTargetGetsItsCheapestDotOfBytes) {
  const auto dot = [](std::string_view target) { return Choose_mma(Find_target(target), DTYPE::U8, DTYPE::I8); };
  EXPECT_EQ(dot("generic"), nullptr);
  EXPECT_EQ(dot("avx512bw")->name, "pmaddwd_u8_i8");
  EXPECT_EQ(dot("avx512")->name, "pdpbusd_u8_i8");
  EXPECT_EQ(dot("armv8")->name, "saddlp_u8_i8");
  EXPECT_EQ(dot("neon")->name, "udot_u8_i8");
  EXPECT_EQ(dot("avxvnni")->name, "vex_pdpbusd_u8_i8");
  EXPECT_EQ(dot("amx")->name, "pdpbusd_u8_i8");
  EXPECT_EQ(dot("i8mm")->name, "usdot_u8_i8");
}

TEST(Mma, EachTargetGetsItsFastestStagedInstruction) {
  const auto floats = [](std::string_view target) {
    return Choose_staged_mma(Find_target(target), DTYPE::BF16, DTYPE::BF16);
  };
  EXPECT_EQ(floats("avx512"), nullptr);
  EXPECT_EQ(floats("avx512bf16")->name, "dpbf16ps");
  EXPECT_EQ(floats("amx")->name, "tdpbf16ps");
  EXPECT_EQ(floats("i8mm")->name, "bfmmla");
}

TEST(Mma, AnInstructionThatSaturatesTakesOnlyNarrowLevels) {
  EXPECT_EQ(For_format("avx2", "u4x128_f32_a8"), "pmaddubsw");
  EXPECT_EQ(For_format("avx2", "u8x128_f32_a8"), "pmaddwd_i8_u8");
}

TEST(Mma, ActivationsStayFloatsUnlessTheFormatAndTheTargetAllowIntegers) {
  EXPECT_EQ(For_format("avx512", "u4x128_f32"), "fma");
  EXPECT_EQ(For_format("generic", "u4x128_f32_a8"), "fma");
  EXPECT_EQ(For_format("generic", "q4"), "q4_block");
}

}  // namespace
}  // namespace air::codegen
