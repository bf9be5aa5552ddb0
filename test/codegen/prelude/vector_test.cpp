#include "codegen/prelude/isa/vector.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfenv>
#include <cfloat>
#include <cmath>
#include <cstdint>

#include "codegen/prelude/isa/elementary.h"
#include "codegen/prelude/isa/halves.h"

namespace {

// The vector functions must be inlined, so they are named here and never called through a pointer.
float Exp(float x) { return airc_vec_exp(airc_vec_splat(x))[0]; }
float Erf(float x) { return airc_vec_erf(airc_vec_splat(x))[0]; }
float Tanh(float x) { return airc_vec_tanh(airc_vec_splat(x))[0]; }
float Gelu(float x) { return airc_vec_gelu(airc_vec_splat(x))[0]; }
float Log(float x) { return airc_vec_log(airc_vec_splat(x))[0]; }
float Log1p(float x) { return airc_vec_log1p(airc_vec_splat(x))[0]; }
float Sin(float x) { return airc_vec_sin(airc_vec_splat(x))[0]; }
float Cos(float x) { return airc_vec_cos(airc_vec_splat(x))[0]; }
float Pow(float x, float y) { return airc_vec_pow(airc_vec_splat(x), airc_vec_splat(y))[0]; }
float Floor(float x) { return airc_vec_floor(airc_vec_splat(x))[0]; }
float Ceil(float x) { return airc_vec_ceil(airc_vec_splat(x))[0]; }
float Min(float a, float b) { return airc_vec_min(airc_vec_splat(a), airc_vec_splat(b))[0]; }
float Max(float a, float b) { return airc_vec_max(airc_vec_splat(a), airc_vec_splat(b))[0]; }

double Exact_gelu(double x) { return x * std::erfc(-x / std::sqrt(2.0)) / 2; }

double Ulps(float actual, double exact) {
  const int exponent = std::ilogb(std::max<double>(std::abs(exact), FLT_MIN));
  return std::abs(actual - exact) / std::ldexp(1.0, exponent - 23);
}

// Samples evenly by value and by bit pattern, so that small magnitudes count too. Needs low < 0 < high.
void Expect_error_below(double bound, float low, float high, double (*error)(float)) {
  constexpr uint32_t STEPS = 20000;
  for (uint32_t i = 0; i <= STEPS; ++i) {
    const auto by_value = static_cast<float>(low + (double{high} - low) * i / STEPS);
    const auto positive = std::bit_cast<float>(std::bit_cast<uint32_t>(high) / STEPS * i);
    const auto negative = -std::bit_cast<float>(std::bit_cast<uint32_t>(-low) / STEPS * i);
    for (const float x : {by_value, positive, negative}) ASSERT_LE(error(x), bound) << "at " << x;
  }
}

airc_vec Counting() {
  airc_vec x = {};
  for (int i = 0; i < AIRC_LANES; ++i) x[i] = static_cast<float>(i + 1);
  return x;
}

TEST(Vector, LoadsAndStoresNeedNoAlignment) {
  alignas(airc_vec) std::array<float, AIRC_LANES + 2> memory = {};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the macro adds as integers on purpose.
  airc_prefetch(memory.data(), 1 << 20);
  airc_vec_store(&memory[1], Counting());
  EXPECT_EQ(memory.front(), 0);
  EXPECT_EQ(memory.back(), 0);
  for (int i = 0; i < AIRC_LANES; ++i) EXPECT_EQ(airc_vec_load(&memory[1])[i], Counting()[i]);
}

TEST(Vector, EverySixteenBitFloatIsWidenedExactly) {
  for (uint32_t first = 0; first < 65536; first += AIRC_LANES) {
    airc_u16s halves = {};
    for (uint32_t i = 0; i < AIRC_LANES; ++i) halves[i] = static_cast<uint16_t>(first + i);
    for (uint32_t i = 0; i < AIRC_LANES; ++i) {
      const uint32_t bits = halves[i];
      const int exponent = static_cast<int>(bits >> 10U & 31U);
      const auto fraction = static_cast<float>(bits & 1023U);
      const float special = fraction == 0 ? INFINITY : NAN;
      const float magnitude = exponent == 31  ? special
                              : exponent == 0 ? std::ldexp(fraction, -24)
                                              : std::ldexp(1024 + fraction, exponent - 25);
      const float widened = airc_vec_of_f16(halves)[i];
      ASSERT_TRUE(std::abs(widened) == magnitude || (std::isnan(widened) && std::isnan(magnitude))) << bits;
      ASSERT_EQ(std::signbit(widened), bits >= 0x8000) << bits;
      ASSERT_EQ(std::bit_cast<uint32_t>(float{airc_vec_of_bf16(halves)[i]}), bits << 16U);
    }
  }
}

TEST(Vector, SplatKeepsNegativeZeroAndAbsClearsIt) {
  for (int i = 0; i < AIRC_LANES; ++i) {
    EXPECT_TRUE(std::signbit(airc_vec_splat(-0.0f)[i]));
    EXPECT_FALSE(std::signbit(airc_vec_abs(airc_vec_splat(-0.0f))[i]));
  }
}

TEST(Vector, SelectAndSqrtWorkLaneByLane) {
  const airc_vec x = Counting();
  for (int i = 0; i < AIRC_LANES; ++i) {
    EXPECT_EQ(airc_vec_select(x > 2.0f, x, -x)[i], i < 2 ? -x[i] : x[i]);
    EXPECT_EQ(airc_vec_sqrt(x)[i], std::sqrt(x[i]));
  }
}

TEST(Vector, LogarithmsSinesAndPowersAreWithinTheirStatedErrors) {
  const auto log_error = [](float x) { return x == 0 ? 0 : Ulps(Log(std::abs(x)), std::log(std::abs(double{x}))); };
  Expect_error_below(1.5, -FLT_MAX, 4, log_error);
  Expect_error_below(2.5, -0.9999f, 1e8f, [](float x) { return Ulps(Log1p(x), std::log1p(double{x})); });
  for (const float reach : {7.0f, 4096.0f, 1e9f}) {
    Expect_error_below(2.5, -reach, reach, [](float x) { return Ulps(Sin(x), std::sin(double{x})); });
    Expect_error_below(2.5, -reach, reach, [](float x) { return Ulps(Cos(x), std::cos(double{x})); });
  }
  Expect_error_below(3, -1e30f, 9,
                     [](float x) { return Ulps(Pow(std::abs(x), 0.75f), std::pow(std::abs(double{x}), 0.75)); });
  Expect_error_below(3, -260, 260, [](float y) { return Ulps(Pow(1.4f, y), std::pow(double{1.4f}, y)); });
}

TEST(Vector, UnusualArgumentsGiveWhatTheCLibraryGives) {
  const auto expect_same = [](float actual, float expected) {
    const bool is_close = expected != 0 && std::isfinite(expected) && Ulps(actual, expected) <= 3;
    const bool is_same = std::bit_cast<uint32_t>(actual) == std::bit_cast<uint32_t>(expected);
    EXPECT_TRUE(is_close || is_same || (std::isnan(actual) && std::isnan(expected))) << actual << " for " << expected;
  };
  const auto values = {0.0f, -0.0f, 1e-42f, 0.3f, -0.3f, 1.0f, -1.0f, -2.5f, 3.0f, 1e30f, INFINITY, -INFINITY, NAN};
  for (const float x : values) {
    SCOPED_TRACE(x);
    expect_same(Log(x), std::log(x));
    expect_same(Log1p(x), std::log1p(x));
    expect_same(Sin(x), std::sin(x));
    expect_same(Cos(x), std::cos(x));
    expect_same(Floor(x), std::floor(x));
    expect_same(Ceil(x), std::ceil(x));
    for (const float y : values) expect_same(Pow(x, y), std::pow(x, y));
  }
}

TEST(Vector, MinAndMaxKeepNanFromEitherSide) {
  EXPECT_EQ(Min(1, -2), -2);
  EXPECT_EQ(Max(1, -2), 1);
  for (const auto pick : {Min, Max}) EXPECT_TRUE(std::isnan(pick(NAN, 1)) && std::isnan(pick(1, NAN)));
}

TEST(Vector, ReductionsSeeEveryLane) {
  EXPECT_EQ(airc_vec_reduce_add(Counting()), AIRC_LANES * (AIRC_LANES + 1) / 2);
  for (int i = 0; i < AIRC_LANES; ++i) {
    airc_vec x = Counting();
    x[i] = 99;
    EXPECT_EQ(airc_vec_reduce_max(x), 99);
    EXPECT_EQ(airc_vec_reduce_min(-x), -99);
    x[i] = NAN;
    EXPECT_TRUE(std::isnan(airc_vec_reduce_max(x)) && std::isnan(airc_vec_reduce_min(x)));
  }
}

TEST(Vector, ExpIsWithinItsStatedError) {
  Expect_error_below(2.5, -86.98f, 88.72283f, [](float x) { return Ulps(Exp(x), std::exp(double{x})); });
  EXPECT_EQ(Exp(0), 1);
}

TEST(Vector, ExpOverflowsToInfinity) {
  for (const float x : {88.72284f, 100.0f, FLT_MAX, INFINITY}) EXPECT_EQ(Exp(x), INFINITY);
}

TEST(Vector, ExpOfAMaskedScoreIsZeroWithoutUnderflow) {
  std::feclearexcept(FE_UNDERFLOW);
  for (const float score : {-86.99f, -87.5f, -100.0f, -1e4f, -FLT_MAX, -INFINITY}) {
    const volatile float at_run_time = score;
    EXPECT_EQ(Exp(at_run_time), 0);
  }
  EXPECT_FALSE(std::fetestexcept(FE_UNDERFLOW));
}

TEST(Vector, ErfIsWithinItsStatedError) {
  Expect_error_below(1.5, -6, 6, [](float x) { return Ulps(Erf(x), std::erf(double{x})); });
}

TEST(Vector, TanhIsWithinItsStatedError) {
  Expect_error_below(2.5, -12, 12, [](float x) { return Ulps(Tanh(x), std::tanh(double{x})); });
}

TEST(Vector, ErfAndTanhSaturateAndKeepTheSignOfZero) {
  for (const auto function : {Erf, Tanh}) {
    EXPECT_EQ(function(FLT_MAX), 1);
    EXPECT_EQ(function(-INFINITY), -1);
    EXPECT_TRUE(std::signbit(function(-0.0f)));
  }
}

TEST(Vector, GeluIsWithinItsStatedErrors) {
  Expect_error_below(1.2e-7, -15, 15,
                     [](float x) { return std::abs(Gelu(x) - Exact_gelu(x)) / std::max(1.0f, std::abs(x)); });
  Expect_error_below(5e-5, -5, 5, [](float x) {
    return std::abs(Gelu(x) - Exact_gelu(x)) / std::max<double>(FLT_MIN, std::abs(Exact_gelu(x)));
  });
}

TEST(Vector, GeluIsReluFarFromZero) {
  for (const float x : {11.05f, 1e4f, FLT_MAX, INFINITY}) {
    EXPECT_EQ(Gelu(x), x);
    EXPECT_EQ(Gelu(-x), 0);
  }
}

TEST(Vector, EveryFunctionKeepsNan) {
  for (const auto function : {Exp, Erf, Tanh, Gelu}) {
    for (const uint32_t bits : {0x7fc00000u, 0xffffffffu})
      EXPECT_TRUE(std::isnan(function(std::bit_cast<float>(bits))));
  }
}

}  // namespace
