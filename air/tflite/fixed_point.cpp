#include "air/tflite/fixed_point.h"

#include <cmath>
#include <numbers>

namespace air::tflite {
namespace {

constexpr double ALMOST_ONE = INT32_MAX;  // In Q0.

double In_format(double value, int n) { return std::round(std::ldexp(value, 31 - n)); }

// For x from -1/4 to 0, by Taylor's series around -1/8.
SCALAR Small_exp(SCALAR x) {
  const SCALAR centre = x.Like(In_format(std::exp(-0.125), 0));
  const SCALAR d = x + In_format(0.125, 0);
  const SCALAR square = Fixed_product(d, d);
  const SCALAR higher = Rounding_shift(Fixed_product(square, square), 2) + Fixed_product(square, d);
  const SCALAR rest = Rounding_shift(Fixed_product(higher, x.Like(In_format(1.0 / 3, 0))) + square, 1);
  return centre + Fixed_product(centre, d + rest);
}

// 2 / (1 + x) in Q2, for x from 0 to 1 in Q0, by three of Newton's steps.
SCALAR Two_over_one_plus(SCALAR x) {
  const SCALAR half = (x + ALMOST_ONE + 1) >> 1;
  SCALAR estimate = In_format(48.0 / 17, 2) + Fixed_product(half, x.Like(In_format(-32.0 / 17, 2)));
  for (int step = 0; step < 3; ++step) {
    const SCALAR error = In_format(1, 2) - Fixed_product(half, estimate);
    estimate = estimate + Saturating_shift(Fixed_product(estimate, error), 2);
  }
  return estimate;
}

SCALAR One_over_one_plus(SCALAR x) { return Saturating_shift(Two_over_one_plus(x), 1); }

}  // namespace

SCALAR Fixed_product(SCALAR a, SCALAR b, int bits) {
  return Min((a * b + std::ldexp(1, bits - 1)) >> bits, std::ldexp(1, bits) - 1);
}

SCALAR Rounding_shift(SCALAR x, SCALAR count) { return (x * 2 + (1 << count) + (x >> 63)) >> (count + 1); }

SCALAR Saturating_shift(SCALAR x, int count, int bits) {
  return Clamp(x << std::min(count, 31), -std::ldexp(1, bits), std::ldexp(1, bits) - 1);
}

SCALAR Fixed_scale(SCALAR x, SCALAR fraction, SCALAR exponent) {
  const SCALAR shifted = Cast(Cast(x << Max(exponent, 0), DTYPE::I32), DTYPE::I64);
  return Rounding_shift(Fixed_product(shifted, fraction), Clamp(-exponent, 0, 40));
}

SCALAR Leading_zeros(SCALAR x) {
  SCALAR bits = x.Like(0);
  for (int step = 16; step > 0; step /= 2) bits = Select(0 < (x >> (bits + step)), bits + step, bits);
  return 31 - bits;
}

SCALAR Fixed_exp(SCALAR x, int n) {
  const double quarter = In_format(0.25, n);
  const SCALAR small = And(x, x.Like(quarter - 1)) - quarter;
  const SCALAR quarters = small - x;
  SCALAR result = Small_exp(Saturating_shift(small, n));
  for (int power = -2; power < n; ++power) {
    const SCALAR factor = x.Like(In_format(std::exp(-std::ldexp(1, power)), 0));
    result =
        Select(0 < And(quarters, x.Like(In_format(std::ldexp(1, power), n))), Fixed_product(result, factor), result);
  }
  return Select(Equal(x, 0), x.Like(ALMOST_ONE), result);
}

SCALAR Fixed_logistic(SCALAR x, int n) {
  const SCALAR upper = One_over_one_plus(Fixed_exp(-Abs(x), n));
  return Select(Equal(x, 0), x.Like(In_format(0.5, 0)), Select(0 < x, upper, ALMOST_ONE - upper));
}

SCALAR Fixed_tanh(SCALAR x, int n) {
  const SCALAR size = Saturating_shift(Two_over_one_plus(Fixed_exp(-Abs(x), n + 1)) - In_format(1, 2), 2);
  return Select(Equal(x, 0), x, Select(0 < x, size, -size));
}

// It writes x as r times a whole power of the root of 2, and takes a rational function of r around 2^(-1/4).
SCALAR Fixed_log(SCALAR x, int n, int m) {
  const auto times = [](SCALAR own, double factor) { return Fixed_product(own, own.Like(In_format(factor, 0))); };
  const double centre = std::pow(2, -0.25);
  const double root = std::sqrt(0.5);
  const SCALAR odd_shift = Leading_zeros(x) - 1;
  const SCALAR even_shift = Leading_zeros(times(x, root)) - 1;
  const SCALAR r = Min(Saturating_shift(times(x << odd_shift, root), 1), Min(x << even_shift, ALMOST_ONE));
  const SCALAR quarters = Max(4 * (n - odd_shift) - 3, 4 * (n - even_shift) - 1);
  const SCALAR mean = (r + In_format(centre, 0) + 1) >> 1;
  const SCALAR offset = 2 * (r - In_format(centre, 0));
  const SCALAR square = Fixed_product(offset, offset);
  const SCALAR above = Fixed_product(offset, r) + times(Fixed_product(offset, square), 11 / (240 * centre));
  const SCALAR series = In_format(2 * centre - 1 / centre, 0) + offset + times(square, 1 / (20 * centre));
  const SCALAR below = Fixed_product(mean, series) + times(offset, 1 / (4 * centre));
  const SCALAR whole = times(quarters * In_format(0.25, m + 1), std::numbers::ln2);
  return Saturating_shift(whole + Fixed_product(Rounding_shift(above, m + 1), One_over_one_plus(below)), 1);
}

FIXED_FACTOR Fixed_reciprocal(SCALAR x) {
  const SCALAR zeros = Leading_zeros(x);
  return {One_over_one_plus((x << zeros) - 0x1p31), zeros - 31};
}

// It brings x between 2^27 and 2^29 by pairs of bits, and takes five of Newton's steps in Q3.
FIXED_FACTOR Fixed_reciprocal_root(SCALAR x) {
  const SCALAR pairs = ((Leading_zeros(x) - 1) >> 1) - 1;
  const SCALAR half = Rounding_shift(Select(pairs < 0, x >> 2, x << (pairs * 2)) >> 1, 1);
  SCALAR estimate = x.Like(In_format(1, 3));
  for (int step = 0; step < 5; ++step) {
    const SCALAR cube = Saturating_shift(Fixed_product(Fixed_product(estimate, estimate), estimate), 6);
    estimate = Saturating_shift(Fixed_product(x.Like(In_format(1.5, 3)), estimate) - Fixed_product(half, cube), 3);
  }
  const SCALAR fraction = Fixed_product(estimate, x.Like(In_format(std::numbers::sqrt2 / 2, 0)));
  const SCALAR exponent = pairs - 11;
  return {Select(x <= 1, x.Like(ALMOST_ONE), fraction << Max(exponent, 0)),
          Select(x <= 1, x.Like(0), Min(exponent, 0))};
}

}  // namespace air::tflite
