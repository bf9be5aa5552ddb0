/* Logarithms, powers, sines and cosines of vectors. The polynomials are Taylor's. Where an argument is unusual, its
 * lane alone goes through the C library, so a result never depends on its neighbours. */
#ifndef AIRC_ELEMENTARY_H_
#define AIRC_ELEMENTARY_H_

#ifndef AIRC_VECTOR_H_
#include "vector.h"
#endif

#define AIRC_MEND_LANES(result, is_usual, call)                                           \
  if (__builtin_expect(airc_vec_reduce_add((airc_vec)(~(is_usual)&0x3f800000)) > 0, 0)) { \
    for (int i = 0; i < AIRC_LANES; ++i) {                                                \
      if (!(is_usual)[i]) (result)[i] = call;                                             \
    }                                                                                     \
  }

/* Splits a positive, normal x into 2^exponent times a mantissa from sqrt(1/2) to sqrt(2), which it returns. */
AIRC_VEC_FN airc_vec airc_vec_mantissa(airc_vec x, airc_vec* exponent) {
  const airc_mask whole = (airc_mask)((airc_bits)x - 0x3f3504f3u) >> 23;
  *exponent = __builtin_convertvector(whole, airc_vec);
  return (airc_vec)((airc_bits)x - ((airc_bits)whole << 23));
}

/* Within 1.5 ULP. With s = f / (2 + f), log(1 + f) is 2 atanh(s), or f - s * (f - 2 s^2 / 3 - 2 s^4 / 5 - ...). */
AIRC_VEC_FN airc_vec airc_vec_log(airc_vec x) {
  const airc_mask is_subnormal = x < 0x1p-126f;
  airc_vec e;
  const airc_vec f = airc_vec_mantissa(airc_vec_select(is_subnormal, x * 0x1p23f, x), &e) - 1.0f;
  const airc_vec s = f / (2.0f + f), z = s * s;
  e -= (airc_vec)(is_subnormal & (airc_mask)airc_vec_splat(23.0f));
  const airc_vec series = z * (2.0f / 3 + z * (2.0f / 5 + z * (2.0f / 7 + z * (2.0f / 9))));
  const airc_vec result = e * 0x1.62e4p-1f + (f - (s * (f - series) - e * 1.4286068e-6f)); /* ln 2 in two parts */
  const airc_vec special =
      airc_vec_select(x == 0.0f, airc_vec_splat(-__builtin_inff()), (airc_vec)((airc_mask)x | (x < 0.0f)));
  return airc_vec_select((x > 0.0f) & (x < __builtin_inff()), result, special);
}

/* Within 2.5 ULP. The quotient makes up for the rounding of 1 + x. */
AIRC_VEC_FN airc_vec airc_vec_log1p(airc_vec x) {
  const airc_vec u = 1.0f + x, rounded = airc_vec_log(u);
  const airc_vec mended = airc_vec_select((u > 0.0f) & (u < 0x1p24f), rounded + (x - (u - 1.0f)) / u, rounded);
  return airc_vec_select(u == 1.0f, x, mended);
}

/* Within 3 ULP. An error in the exponent is a relative one in the result, so that is computed in f64. */
AIRC_VEC_FN airc_vec airc_vec_pow(airc_vec x, airc_vec y) {
  typedef double airc_doubles __attribute__((vector_size(8 * AIRC_LANES)));
  const airc_vec a = airc_vec_select(airc_vec_round(y) == y, airc_vec_abs(x), x);
  const airc_mask keeps_sign = airc_vec_round(y * 0.5f) != y * 0.5f;
  airc_vec e;
  const airc_doubles m = __builtin_convertvector(airc_vec_mantissa(a, &e), airc_doubles);
  const airc_doubles s = (m - 1) / (m + 1), z = s * s;
  const airc_doubles atanh = s + s * z * (1.0 / 3 + z * (1.0 / 5 + z * (1.0 / 7 + z * (1.0 / 9 + z * (1.0 / 11)))));
  const airc_doubles power = (__builtin_convertvector(e, airc_doubles) + atanh * 2.8853900817779268) *
                             __builtin_convertvector(y, airc_doubles);
  const airc_vec whole = airc_vec_round(__builtin_convertvector(power, airc_vec));
  const airc_vec fraction = __builtin_convertvector(power - __builtin_convertvector(whole, airc_doubles), airc_vec);
  const airc_mask is_zero = ((airc_mask)x == 0) & (y > 0.0f);
  const airc_mask is_usual = is_zero | ((a >= 0x1p-126f) & (a < __builtin_inff()) & (airc_vec_abs(whole) < 126.0f));
  airc_vec result = airc_vec_select(is_zero, x, airc_vec_bounded_exp2(fraction) * airc_vec_bounded_exp2(whole));
  result = airc_vec_select(keeps_sign, airc_vec_with_sign(result, x), result);
  AIRC_MEND_LANES(result, is_usual, __builtin_powf(x[i], y[i]))
  return result;
}

/* sin(x + quarters * pi / 2), for |x| up to 4096. pi / 2 has four parts, of which three give exact products. */
AIRC_VEC_FN airc_vec airc_vec_shifted_sin(airc_vec x, uint32_t quarters) {
  const airc_vec rounded = x * 0.63661977f + 0x1.8p23f, n = rounded - 0x1.8p23f;
  const airc_bits quadrant = (airc_bits)rounded + quarters;
  const airc_vec r = (((x - n * 0x1.92p0f) - n * 0x1.fb4p-12f) - n * 0x1.444p-24f) - n * 0x1.68c234p-39f, z = r * r;
  const airc_vec sine = r + r * z * (-1.0f / 6 + z * (1.0f / 120 + z * (-1.0f / 5040 + z * (1.0f / 362880))));
  const airc_vec cosine =
      1.0f + z * (-0.5f + z * (1.0f / 24 + z * (-1.0f / 720 + z * (1.0f / 40320 + z * (-1.0f / 3628800)))));
  return (airc_vec)((airc_bits)airc_vec_select((airc_mask)((quadrant & 1) != 0), cosine, sine) ^ (quadrant & 2) << 30);
}

/* Within 2.5 ULP, as is the cosine. */
AIRC_VEC_FN airc_vec airc_vec_sin(airc_vec x) {
  const airc_mask is_usual = airc_vec_abs(x) <= 4096.0f;
  airc_vec result = airc_vec_select(x == 0.0f, x, airc_vec_shifted_sin(x, 0));
  AIRC_MEND_LANES(result, is_usual, __builtin_sinf(x[i]))
  return result;
}

AIRC_VEC_FN airc_vec airc_vec_cos(airc_vec x) {
  const airc_mask is_usual = airc_vec_abs(x) <= 4096.0f;
  airc_vec result = airc_vec_shifted_sin(x, 1);
  AIRC_MEND_LANES(result, is_usual, __builtin_cosf(x[i]))
  return result;
}

#endif
