#pragma once

#include "air/tensor/scalar.h"

// The fixed-point functions that TFLite Micro takes from gemmlowp, rounding for rounding. Values are i64 that hold 32
// bits. In the format Qn, n of those bits besides the sign are left of the point.
namespace air::tflite {

// The product of two fractions of `bits` bits, with halves rounded up.
SCALAR Fixed_product(SCALAR a, SCALAR b, int bits = 31);
// x / 2^count, with halves rounded away from zero.
SCALAR Rounding_shift(SCALAR x, SCALAR count);
inline SCALAR Rounding_shift(SCALAR x, int count) { return Rounding_shift(x, x.Like(count)); }
SCALAR Saturating_shift(SCALAR x, int count, int bits = 31);
// x * fraction * 2^exponent, where the fraction is Q0. It rounds twice.
SCALAR Fixed_scale(SCALAR x, SCALAR fraction, SCALAR exponent);
// Of 32 bits.
SCALAR Leading_zeros(SCALAR x);

// From Qn to Q0. The first takes no positive number.
SCALAR Fixed_exp(SCALAR x, int n);
SCALAR Fixed_logistic(SCALAR x, int n);
SCALAR Fixed_tanh(SCALAR x, int n);
// From Qn to Qm, for x of at least 1.
SCALAR Fixed_log(SCALAR x, int n, int m);

struct FIXED_FACTOR {
  SCALAR fraction, exponent;
};
// Both take a positive integer.
FIXED_FACTOR Fixed_reciprocal(SCALAR x);
FIXED_FACTOR Fixed_reciprocal_root(SCALAR x);

}  // namespace air::tflite
