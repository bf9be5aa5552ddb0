#include "codegen/prelude/core/scalar.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>

namespace {

// Checks the floats at, just below and just above the tie between each two neighbours, up to the one with infinity.
void Check_rounding(float (*widen)(uint16_t), uint16_t (*narrow)(float), uint16_t infinity) {
  for (uint16_t low = 0; low < infinity; ++low) {
    const auto high = static_cast<uint16_t>(low + 1);
    const float step = high == infinity ? widen(low) - widen(static_cast<uint16_t>(low - 1)) : widen(high) - widen(low);
    const float tie = widen(low) + step / 2;
    ASSERT_EQ(narrow(widen(low)), low);
    ASSERT_EQ(narrow(std::nextafter(tie, 0.0f)), low);
    ASSERT_EQ(narrow(tie), low % 2 == 0 ? low : high);
    ASSERT_EQ(narrow(-tie), narrow(tie) | 0x8000);
    ASSERT_EQ(narrow(std::nextafter(tie, INFINITY)), high);
  }
}

TEST(Scalar, FloorDivisionRoundsDown) {
  for (int64_t a = -9; a <= 9; ++a) {
    for (const int64_t b : {-4, -3, -1, 1, 3, 4}) {
      const auto quotient = static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
      EXPECT_EQ(airc_floor_div(a, b), quotient);
      EXPECT_EQ(airc_floor_mod(a, b), a - quotient * b);
    }
  }
}

TEST(Scalar, PlainDivisionTruncates) {
  EXPECT_EQ(airc_div_i64(-7, 2), -3);
  EXPECT_EQ(airc_rem_i64(-7, 2), -1);
  EXPECT_EQ(airc_div_u64(UINT64_MAX, 2), UINT64_MAX >> 1);
  EXPECT_EQ(airc_rem_u64(UINT64_MAX, 10), 5u);
}

TEST(Scalar, AZeroDivisorGivesZero) {
  for (const auto divide : {airc_div_i64, airc_rem_i64, airc_floor_div, airc_floor_mod}) EXPECT_EQ(divide(-7, 0), 0);
  for (const auto divide : {airc_div_u64, airc_rem_u64}) EXPECT_EQ(divide(7, 0), 0u);
}

TEST(Scalar, NegatingTheLeastIntegerWraps) {
  EXPECT_EQ(airc_div_i64(INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(airc_floor_div(INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(airc_rem_i64(INT64_MIN, -1), 0);
  EXPECT_EQ(airc_floor_mod(INT64_MIN, -1), 0);
  EXPECT_EQ(airc_abs_i64(INT64_MIN), INT64_MIN);
  EXPECT_EQ(airc_abs_i64(INT64_MIN + 1), INT64_MAX);
}

TEST(Scalar, PowersWrap) {
  EXPECT_EQ(airc_pow_i64(0, 0), 1);
  EXPECT_EQ(airc_pow_i64(-3, 5), -243);
  EXPECT_EQ(airc_pow_i64(2, 63), INT64_MIN);
  EXPECT_EQ(airc_pow_i64(2, INT64_MAX), 0);
}

TEST(Scalar, OnlyUnitsHaveNegativePowers) {
  EXPECT_EQ(airc_pow_i64(2, -1), 0);
  EXPECT_EQ(airc_pow_i64(0, -1), 0);
  EXPECT_EQ(airc_pow_i64(1, -3), 1);
  EXPECT_EQ(airc_pow_i64(-1, -3), -1);
  EXPECT_EQ(airc_pow_i64(-1, INT64_MIN), 1);
}

TEST(Scalar, MinAndMaxOrderTheirOperands) {
  EXPECT_EQ(airc_min_f32(1, -2), -2);
  EXPECT_EQ(airc_max_f32(1, -2), 1);
  EXPECT_EQ(airc_min_f64(-2, 1), -2);
  EXPECT_EQ(airc_max_f64(-2, 1), 1);
  EXPECT_EQ(airc_min_i64(1, -2), -2);
  EXPECT_EQ(airc_max_i64(1, -2), 1);
  EXPECT_EQ(airc_min_u64(1, UINT64_MAX), 1u);
  EXPECT_EQ(airc_max_u64(1, UINT64_MAX), UINT64_MAX);
}

TEST(Scalar, MinAndMaxKeepNanFromEitherSide) {
  for (const auto pick : {airc_min_f32, airc_max_f32})
    EXPECT_TRUE(std::isnan(pick(NAN, 1)) && std::isnan(pick(1, NAN)));
  for (const auto pick : {airc_min_f64, airc_max_f64})
    EXPECT_TRUE(std::isnan(pick(NAN, 1)) && std::isnan(pick(1, NAN)));
}

TEST(Scalar, GeluIsAccurateInTheNegativeTail) {
  EXPECT_NEAR(airc_gelu_f64(1), 0.841344746068543, 1e-15);
  EXPECT_NEAR(airc_gelu_f64(-10) / -7.61985302416053e-23, 1, 1e-13);
  EXPECT_NEAR(airc_gelu_f32(1), 0.841344746, 2e-7);
  EXPECT_NEAR(airc_gelu_f32(-10) / -7.619853e-23, 1, 1e-5);
}

TEST(Scalar, GeluTakesItsLimitsAtInfinity) {
  EXPECT_EQ(airc_gelu_f32(-INFINITY), 0);
  EXPECT_EQ(airc_gelu_f64(-INFINITY), 0);
  EXPECT_EQ(airc_gelu_f32(INFINITY), INFINITY);
  EXPECT_TRUE(std::isnan(airc_gelu_f32(NAN)));
}

TEST(Scalar, EveryFiniteHalfWidensExactly) {
  for (int bits = 0; bits < 0x7c00; ++bits) {
    const int exponent = bits >> 10, mantissa = bits & 1023;
    const double value = exponent == 0 ? std::ldexp(mantissa, -24) : std::ldexp(1024 + mantissa, exponent - 25);
    ASSERT_EQ(airc_f16_to_f32(static_cast<uint16_t>(bits)), value);
    ASSERT_EQ(airc_f16_to_f32(static_cast<uint16_t>(bits | 0x8000)), -value);
  }
  EXPECT_EQ(airc_bf16_to_f32(0xbfc0), -1.5f);
}

TEST(Scalar, NarrowingRoundsToNearestEven) {
  Check_rounding(airc_f16_to_f32, airc_f32_to_f16, 0x7c00);
  Check_rounding(airc_bf16_to_f32, airc_f32_to_bf16, 0x7f80);
  EXPECT_EQ(airc_f32_to_f16(1e-40f), 0);
  EXPECT_EQ(airc_f32_to_f16(1e30f), 0x7c00);
}

TEST(Scalar, NarrowingKeepsInfinityAndNan) {
  EXPECT_EQ(airc_f16_to_f32(airc_f32_to_f16(-INFINITY)), -INFINITY);
  EXPECT_EQ(airc_bf16_to_f32(airc_f32_to_bf16(-INFINITY)), -INFINITY);
  for (const uint32_t bits : {0x7f800001u, 0x7fc00000u, 0xffffffffu}) {
    EXPECT_TRUE(std::isnan(airc_f16_to_f32(airc_f32_to_f16(std::bit_cast<float>(bits)))));
    EXPECT_TRUE(std::isnan(airc_bf16_to_f32(airc_f32_to_bf16(std::bit_cast<float>(bits)))));
  }
}

TEST(Scalar, ConversionToIntegersTruncatesAndSaturates) {
  EXPECT_EQ(airc_f64_to_i64(-2.9), -2);
  EXPECT_EQ(airc_f64_to_i64(0x1p63), INT64_MAX);
  EXPECT_EQ(airc_f64_to_i64(-INFINITY), INT64_MIN);
  EXPECT_EQ(airc_f64_to_i64(NAN), 0);
  EXPECT_EQ(airc_f64_to_u64(0x1p63), uint64_t{1} << 63);
  EXPECT_EQ(airc_f64_to_u64(0x1p64), UINT64_MAX);
  EXPECT_EQ(airc_f64_to_u64(-2.9), 0u);
  EXPECT_EQ(airc_f64_to_u64(NAN), 0u);
}

TEST(Scalar, ABadIndexBecomesZeroAndIsRemembered) {
  for (const int64_t bad : {-1, 5}) {
    int failed = 0;
    EXPECT_EQ(airc_check_index(4, 5, &failed), 4);
    EXPECT_EQ(failed, 0);
    EXPECT_EQ(airc_check_index(bad, 5, &failed), 0);
    EXPECT_EQ(airc_check_index(0, 5, &failed), 0);
    EXPECT_EQ(failed, 1);
  }
}

}  // namespace
