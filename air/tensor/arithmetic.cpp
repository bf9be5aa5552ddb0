#include "air/tensor/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "air/tensor/scalar.h"

namespace air {
namespace {

double Compute_real(OPCODE opcode, double a, double b) {
  switch (opcode) {
    case OPCODE::ADD: return a + b;
    case OPCODE::SUB: return a - b;
    case OPCODE::MUL: return a * b;
    case OPCODE::DIV: return a / b;
    case OPCODE::REM: return std::fmod(a, b);
    case OPCODE::POW: return std::pow(a, b);
    case OPCODE::MIN: return a < b || std::isnan(a) ? a : b;
    case OPCODE::MAX: return a > b || std::isnan(a) ? a : b;
    case OPCODE::NEG: return -a;
    case OPCODE::ABS: return std::abs(a);
    case OPCODE::SQRT: return std::sqrt(a);
    case OPCODE::EXP: return std::exp(a);
    case OPCODE::LOG: return std::log(a);
    case OPCODE::SIN: return std::sin(a);
    case OPCODE::COS: return std::cos(a);
    case OPCODE::TAN: return std::tan(a);
    case OPCODE::ASIN: return std::asin(a);
    case OPCODE::ACOS: return std::acos(a);
    case OPCODE::ATAN: return std::atan(a);
    case OPCODE::SINH: return std::sinh(a);
    case OPCODE::COSH: return std::cosh(a);
    case OPCODE::ASINH: return std::asinh(a);
    case OPCODE::ACOSH: return std::acosh(a);
    case OPCODE::ATANH: return std::atanh(a);
    case OPCODE::LOG1P: return std::log1p(a);
    case OPCODE::TANH: return std::tanh(a);
    case OPCODE::ERF: return std::erf(a);
    case OPCODE::GELU: return std::isinf(a) ? std::max(a, 0.0) : a * std::erfc(-a / std::numbers::sqrt2) / 2;
    case OPCODE::ROUND: return std::nearbyint(a);
    case OPCODE::FLOOR: return std::floor(a);
    default: return std::ceil(a);
  }
}

template <typename T>
uint64_t Power(T base, T exponent) {
  if (std::cmp_less(exponent, 0) && base != 1 && !std::cmp_equal(base, -1)) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1U, square *= square) {
    if ((bits & 1U) != 0) result *= square;
  }
  return result;
}

template <typename T>
uint64_t Compute_integer(OPCODE opcode, T a, T b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (opcode) {
    case OPCODE::ADD: return x + y;
    case OPCODE::SUB: return x - y;
    case OPCODE::MUL: return x * y;
    case OPCODE::DIV: return b == 0 ? 0 : std::cmp_equal(b, -1) ? -x : static_cast<uint64_t>(a / b);
    case OPCODE::REM: return b == 0 || std::cmp_equal(b, -1) ? 0 : static_cast<uint64_t>(a % b);
    case OPCODE::POW: return Power(a, b);
    case OPCODE::MIN: return a < b ? x : y;
    case OPCODE::MAX: return a > b ? x : y;
    case OPCODE::NEG: return -x;
    case OPCODE::ABS: return std::cmp_less(a, 0) ? -x : x;
    case OPCODE::AND: return x & y;
    case OPCODE::OR: return x | y;
    case OPCODE::MUL_HIGH: return (x * y + (uint64_t{1} << 31U)) >> 32U;
    case OPCODE::SHL: return y < 64 ? x << y : 0;
    case OPCODE::SHR: return y < 64 ? static_cast<uint64_t>(a >> y) : std::cmp_less(a, 0) ? UINT64_MAX : 0;
    default: return x ^ 1U;
  }
}

template <typename T>
NUMBER Test(OPCODE opcode, T a, T b) {
  return {.integer = (opcode == OPCODE::EQ ? a == b : opcode == OPCODE::LT ? a < b : a <= b) ? 1 : 0};
}

template <typename T>
NUMBER Integer_result(OPCODE opcode, bool is_test, T a, T b) {
  return is_test ? Test(opcode, a, b) : NUMBER{.integer = static_cast<int64_t>(Compute_integer(opcode, a, b))};
}

}  // namespace

NUMBER Compute_arithmetic(OPCODE opcode, DTYPE dtype, NUMBER a, NUMBER b) {
  if (opcode == OPCODE::IS_NAN) return {.integer = std::isnan(a.real) ? 1 : 0};
  const bool is_test = opcode == OPCODE::EQ || opcode == OPCODE::LT || opcode == OPCODE::LE;
  if (Is_float(dtype))
    return is_test ? Test(opcode, a.real, b.real) : NUMBER{.real = Compute_real(opcode, a.real, b.real)};
  if (dtype != DTYPE::U64) return Integer_result(opcode, is_test, a.integer, b.integer);
  return Integer_result(opcode, is_test, static_cast<uint64_t>(a.integer), static_cast<uint64_t>(b.integer));
}

std::vector<NUMBER> Reduce_rows(OPCODE reduction, DTYPE dtype, size_t depth, std::span<const NUMBER* const> left,
                                std::span<const NUMBER* const> right) {
  std::vector<NUMBER> totals(left.size(), Fold_identity(reduction, dtype));
  // Neighbouring lanes advance together, so that each addition need not wait for the one before.
  const auto for_each_term = [&](const auto& add) {
    constexpr size_t TOGETHER = 8;
    for (size_t first = 0; first < totals.size(); first += TOGETHER) {
      const size_t end = std::min(first + TOGETHER, totals.size());
      for (size_t k = 0; k < depth; ++k) {
        for (size_t i = first; i < end; ++i) add(totals[i], i, k);
      }
    }
  };
  if (right.empty()) {
    const OPCODE combiner = Fold_combiner(reduction);
    for_each_term(
        [&](NUMBER& total, size_t i, size_t k) { total = Compute_arithmetic(combiner, dtype, total, left[i][k]); });
  } else if (!Is_float(dtype)) {
    for_each_term([&](NUMBER& total, size_t i, size_t k) {
      int64_t product = 0;
      __builtin_mul_overflow(left[i][k].integer, right[i][k].integer, &product);
      __builtin_add_overflow(total.integer, product, &total.integer);
    });
  } else if (reduction == OPCODE::SUM && dtype == DTYPE::F32) {
    for_each_term([&](NUMBER& total, size_t i, size_t k) {
      total.real += static_cast<float>(left[i][k].real * right[i][k].real);
    });
  } else {
    for_each_term([&](NUMBER& total, size_t i, size_t k) { total.real += left[i][k].real * right[i][k].real; });
  }
  return totals;
}

}  // namespace air
