#include "air/tensor/encode.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "test/support/failure.h"
#include "test/support/program.h"

namespace air::test {
namespace {

using BYTES = std::vector<int>;

HOST_TENSOR Matrix(int64_t rows, int64_t columns, std::vector<double> values) {
  values.resize(static_cast<size_t>(rows * columns));
  std::vector<NUMBER> numbers(values.size());
  std::ranges::transform(values, numbers.begin(), [](double value) { return NUMBER{.real = value}; });
  return HOST_TENSOR::Of(DTYPE::F32, {rows, columns}, numbers);
}

HOST_TENSOR Gaussian(int64_t rows, int64_t columns, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<double> values(static_cast<size_t>(rows * columns));
  std::ranges::generate(values, [&] { return std::normal_distribution()(random); });
  return Matrix(rows, columns, values);
}

BYTES Encoded(const HOST_TENSOR& matrix, ENCODING encoding, bool is_transposed = false) {
  BYTES bytes;
  Encode_matrix(matrix, is_transposed, encoding, [&](std::span<const std::byte> piece) {
    for (const std::byte byte : piece) bytes.push_back(std::to_integer<int>(byte));
  });
  return bytes;
}

BYTES Filled(size_t size, int filler, const std::map<size_t, int>& others) {
  BYTES bytes(size, filler);
  for (const auto& [at, byte] : others) bytes[at] = byte;
  return bytes;
}

// What a body reads from the stack of these matrices.
HOST_TENSOR Read_back(const TENSORS& matrices, ENCODING encoding, bool is_transposed = false) {
  const PROGRAM program = Make_program([&](PROGRAM_BUILDER& b) -> NODES {
    NODES constants;
    for (const HOST_TENSOR& matrix : matrices) constants.push_back(b.Constant(matrix));
    const NODE_PTR stack = b.Encode(constants, encoding, is_transposed, true);
    const NODE_PTR zero = b.Input({1});
    return {b.Compute(stack.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
      return body.Load(stack, at) + body.Load(zero, b.Shape({0}));
    })};
  });
  return Evaluate(program->Entry(), TENSORS{{DTYPE::F32, {1}, Matrix(1, 1, {}).bytes}})[0];
}

TEST(Encode, AFloatPanelHasTheColumnsOfEachStepTogetherAndIsFilledWithZeros) {
  const HOST_TENSOR matrix = Matrix(2, 2, {1, -2, 0.5, 4});
  EXPECT_EQ(Encoded(matrix, ENCODING::F16), Filled(128, 0, {{1, 0x3c}, {3, 0x38}, {65, 0xc0}, {67, 0x44}}));
  EXPECT_EQ(Encoded(matrix, ENCODING::F16, true), Filled(128, 0, {{1, 0x3c}, {3, 0xc0}, {65, 0x38}, {67, 0x44}}));
  EXPECT_EQ(Encoded(Matrix(1, 2, {1, -2}), ENCODING::F32), Filled(256, 0, {{2, 0x80}, {3, 0x3f}, {131, 0xc0}}));
}

TEST(Encode, NarrowFloatsRoundTiesToEven) {
  EXPECT_EQ(Encoded(Matrix(2, 1, {1 + 0x1p-8, 1 + 0x3p-8}), ENCODING::BF16),
            Filled(64, 0, {{0, 0x80}, {1, 0x3f}, {2, 0x82}, {3, 0x3f}}));
  EXPECT_EQ(Encoded(Matrix(3, 1, {1 + 0x1p-11, 1 + 0x3p-11, 0x3p-25}), ENCODING::F16),
            Filled(64, 0, {{1, 0x3c}, {2, 2}, {3, 0x3c}, {4, 2}}));
}

TEST(Encode, AQ8BlockIsScalesAndThenSignedBytesInFours) {
  // The scales are 1 and 2.
  EXPECT_EQ(Encoded(Matrix(2, 5, {127, -1, 0, 0, 3.4, 0, 0, 0, -254, 10}), ENCODING::Q8),
            Filled(64 + 1024, 0, {{1, 0x3c}, {3, 0x40}, {64, 127}, {65, 255}, {71, 129}, {192, 3}, {196, 5}}));
}

TEST(Encode, AQ4BlockAddsEightAndHasItsLaterHalfInTheHighNibbles) {
  std::vector<double> values = {-16, 14, 2};
  values.resize(16);
  values.push_back(6);
  BYTES wanted = Filled(64 + 512, 0x88, {{64, 0xb0}, {65, 0x8f}, {66, 0x89}});
  std::fill_n(wanted.begin(), 64, 0);
  wanted[1] = 0x40;
  EXPECT_EQ(Encoded(Matrix(1, 17, values), ENCODING::Q4), wanted);
}

TEST(Encode, APaddedStackReadsBackWithinItsPrecisionWhetherTransposedOrNot) {
  const TENSORS matrices = {Gaussian(33, 35, 1), Gaussian(33, 35, 2)};
  const std::map<ENCODING, double> tolerances = {
      {ENCODING::F32, 0}, {ENCODING::F16, 0.001}, {ENCODING::BF16, 0.008}, {ENCODING::Q8, 0.02}, {ENCODING::Q4, 0.6}};
  for (const auto& [encoding, tolerance] : tolerances) {
    const HOST_TENSOR plain = Read_back(matrices, encoding);
    const HOST_TENSOR transposed = Read_back(matrices, encoding, true);
    constexpr size_t SIZE = size_t{33} * 35;
    for (size_t i = 0; i < 2 * SIZE; ++i) {
      const size_t at = i % SIZE;
      ASSERT_NEAR(plain.Real_at(i), matrices[i / SIZE].Real_at(at), tolerance) << Name_of(encoding);
      ASSERT_NEAR(transposed.Real_at(i - at + at % 35 * 33 + at / 35), matrices[i / SIZE].Real_at(at), tolerance);
    }
  }
}

TEST(Encode, Q4BeatsPuttingEachBlocksExtremeAtTheLowestLevel) {
  const HOST_TENSOR matrix = Gaussian(256, 32, 3);
  const HOST_TENSOR read = Read_back({matrix}, ENCODING::Q4);
  double own_total = 0;
  double plain_total = 0;
  for (size_t first = 0; first < matrix.Elements(); first += 32) {
    std::array<double, 32> block{};
    for (size_t i = 0; i < 32; ++i) block[i] = matrix.Real_at(first + i);
    const double scale = std::ranges::max(block, {}, [](double x) { return std::abs(x); }) / -8;
    double own = 0;
    double plain = 0;
    for (size_t i = 0; i < 32; ++i) {
      own += std::pow(block[i] - read.Real_at(first + i), 2);
      plain += std::pow(block[i] - scale * std::min(std::round(block[i] / scale), 7.0), 2);
    }
    EXPECT_LE(own, plain * 1.002);  // Its scale is rounded to f16.
    own_total += own;
    plain_total += plain;
  }
  EXPECT_LT(own_total, 0.93 * plain_total);
}

TEST(Encode, WhatAnEncodingCannotHoldIsRefused) {
  for (const ENCODING encoding : {ENCODING::Q8, ENCODING::Q4}) {
    EXPECT_FAILS_WITH(Encoded(Matrix(1, 2, {1, NAN}), encoding), "NaN or infinity");
    EXPECT_FAILS_WITH(Encoded(Matrix(1, 2, {1, -HUGE_VAL}), encoding), "NaN or infinity");
    EXPECT_FAILS_WITH(Encoded(Matrix(1, 2, {1, 1e10}), encoding), "too large");
    EXPECT_FAILS_WITH(Encoded(Matrix(1, 2, {1, 1e30}), encoding), "too large");
  }
  EXPECT_FAILS_WITH(Encoded(Matrix(1, 1, {65520}), ENCODING::F16), "too large for f16");
}

}  // namespace
}  // namespace air::test
