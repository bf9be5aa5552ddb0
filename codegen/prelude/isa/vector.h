/* Vectors of AIRC_LANES floats, in the vector extensions of gcc and clang. Any width is correct on any CPU, but one
 * wider than the CPU's is very slow.
 *
 * The polynomials come from tools/fit_polynomials.py. The stated errors hold with or without FMA, measured on every
 * float of magnitude 2^-10 to 2^8 and a sample of the rest. */
#ifndef AIRC_VECTOR_H_
#define AIRC_VECTOR_H_

#include <stdint.h>
#include <string.h>

#ifndef AIRC_LANES
#define AIRC_LANES 4
#endif

/* AIRC_PARTNERS(d) lists each lane's number xor d. */
#define AIRC_PARTNERS_4(first, d) (first) ^ (d), (first + 1) ^ (d), (first + 2) ^ (d), (first + 3) ^ (d)
#define AIRC_PARTNERS_8(first, d) AIRC_PARTNERS_4(first, d), AIRC_PARTNERS_4(first + 4, d)
#if AIRC_LANES == 4
#define AIRC_PARTNERS(d) AIRC_PARTNERS_4(0, d)
#elif AIRC_LANES == 8
#define AIRC_PARTNERS(d) AIRC_PARTNERS_8(0, d)
#elif AIRC_LANES == 16
#define AIRC_PARTNERS(d) AIRC_PARTNERS_8(0, d), AIRC_PARTNERS_8(8, d)
#else
#error "AIRC_LANES must be 4, 8 or 16"
#endif

/* The listed lanes, where those of `b` are numbered after those of `a`. */
#ifdef __clang__
#define airc_permute(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define airc_permute(a, b, ...) __builtin_shuffle(a, b, __extension__(airc_mask){__VA_ARGS__})
#endif
#define AIRC_SWAP_LANES(x, d) airc_permute(x, x, AIRC_PARTNERS(d))

/* clang finds these instructions in the portable code. gcc spends two to four in place of each minimum or maximum. */
#if defined(__clang__)
#elif AIRC_LANES == 4 && defined(__SSE__)
#define AIRC_X86_BINARY(name, a, b) __builtin_ia32_##name##ps(a, b)
#define AIRC_X86_SQRT(x) __builtin_ia32_sqrtps(x)
#elif AIRC_LANES == 8 && defined(__AVX__)
#define AIRC_X86_BINARY(name, a, b) __builtin_ia32_##name##ps256(a, b)
#define AIRC_X86_SQRT(x) __builtin_ia32_sqrtps256(x)
#elif AIRC_LANES == 16 && defined(__AVX512F__)
#define AIRC_X86_BINARY(name, a, b) __builtin_ia32_##name##ps512_mask(a, b, a, -1, 4)
#define AIRC_X86_SQRT(x) __builtin_ia32_sqrtps512_mask(x, x, -1, 4)
#endif

/* No vector crosses a call into other code, so how a wide one is passed does not matter. */
#pragma GCC diagnostic ignored "-Wpsabi"

#define AIRC_VEC_FN static inline __attribute__((always_inline, unused))

typedef float airc_vec __attribute__((vector_size(4 * AIRC_LANES)));
typedef int32_t airc_mask __attribute__((vector_size(4 * AIRC_LANES))); /* each lane all ones or zero */
typedef uint32_t airc_bits __attribute__((vector_size(4 * AIRC_LANES)));

/* Into the second cache, since what streams would crowd the first. The sum is an integer's, because a pointer past the
 * buffer would be undefined. */
#define airc_prefetch(pointer, element_offset) \
  __builtin_prefetch((const void*)((uintptr_t)(pointer) + (uintptr_t)(element_offset) * sizeof *(pointer)), 0, 2)

/* Memory is cut into groups of `streams` runs of `bytes`. While one group is read in order, this asks for the next, a
 * line from each of its runs in turn. */
#define airc_prefetch_streams(pointer, element_offset, streams, bytes) \
  airc_prefetch_in_turn((uintptr_t)(pointer) + (uintptr_t)(element_offset) * sizeof *(pointer), streams, bytes)

AIRC_VEC_FN void airc_prefetch_in_turn(uintptr_t address, uintptr_t streams, uintptr_t bytes) {
  const uintptr_t group = streams * bytes, line = address % group / 64;
  __builtin_prefetch((const void*)(address / group * group + group + line % streams * bytes + line / streams * 64), 0,
                     2);
}

/* Frees the vector registers for a tile of sums. gcc would keep an epilogue's constants in them, and the sums in
 * memory, which halves a product's speed. */
#define AIRC_TEN(d)                                                                                               \
  "xmm" #d "0", "xmm" #d "1", "xmm" #d "2", "xmm" #d "3", "xmm" #d "4", "xmm" #d "5", "xmm" #d "6", "xmm" #d "7", \
      "xmm" #d "8", "xmm" #d "9"
#if defined(__clang__) || !defined(__x86_64__) || !defined(__AVX__)
#define airc_vacate() ((void)0)
#elif defined(__AVX512F__)
#define airc_vacate() __asm__ volatile("" ::: AIRC_TEN(), AIRC_TEN(1), AIRC_TEN(2), "xmm30", "xmm31")
#else
#define airc_vacate() __asm__ volatile("" ::: AIRC_TEN(), "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")
#endif

AIRC_VEC_FN airc_vec airc_vec_load(const float* from) {
  airc_vec x;
  memcpy(&x, from, sizeof x);
  return x;
}

AIRC_VEC_FN void airc_vec_store(float* to, airc_vec x) { memcpy(to, &x, sizeof x); }

/* Subtracting zero folds away. Adding it would not, as that changes -0.0. */
AIRC_VEC_FN airc_vec airc_vec_splat(float x) {
  const airc_vec zero = {0};
  return x - zero;
}

AIRC_VEC_FN airc_vec airc_vec_select(airc_mask mask, airc_vec a, airc_vec b) {
  return (airc_vec)((mask & (airc_mask)a) | (~mask & (airc_mask)b));
}

/* Bounds x by a limit that is not NaN. A NaN in x stays. */
AIRC_VEC_FN airc_vec airc_vec_at_most(airc_vec x, airc_vec limit) {
#ifdef AIRC_X86_BINARY
  return AIRC_X86_BINARY(min, limit, x);
#else
  return airc_vec_select(limit < x, limit, x);
#endif
}

AIRC_VEC_FN airc_vec airc_vec_at_least(airc_vec x, airc_vec limit) {
#ifdef AIRC_X86_BINARY
  return AIRC_X86_BINARY(max, limit, x);
#else
  return airc_vec_select(limit > x, limit, x);
#endif
}

/* A NaN on either side gives NaN, as a lane of all ones is a NaN. Pass a constant as b, where its test folds away. */
AIRC_VEC_FN airc_vec airc_vec_min(airc_vec a, airc_vec b) {
  return (airc_vec)((airc_mask)airc_vec_at_most(a, b) | (b != b));
}

AIRC_VEC_FN airc_vec airc_vec_max(airc_vec a, airc_vec b) {
  return (airc_vec)((airc_mask)airc_vec_at_least(a, b) | (b != b));
}

AIRC_VEC_FN airc_mask airc_vec_is_nan(airc_vec x) { return x != x; }

AIRC_VEC_FN airc_vec airc_vec_abs(airc_vec x) { return (airc_vec)((airc_bits)x & 0x7fffffffu); }

/* Gives the sign of x to a magnitude that has none. */
AIRC_VEC_FN airc_vec airc_vec_with_sign(airc_vec magnitude, airc_vec x) {
  return (airc_vec)((airc_bits)magnitude | ((airc_bits)x & 0x80000000u));
}

/* Correctly rounded. */
AIRC_VEC_FN airc_vec airc_vec_sqrt(airc_vec x) {
#ifdef AIRC_X86_SQRT
  return AIRC_X86_SQRT(x);
#else
#pragma GCC unroll 16
  for (int i = 0; i < AIRC_LANES; ++i) x[i] = __builtin_sqrtf(x[i]);
  return x;
#endif
}

/* To the nearest whole number, and a tie to the even one. */
AIRC_VEC_FN airc_vec airc_vec_round(airc_vec x) {
#if AIRC_LANES == 16 && defined(__AVX512F__)
  return __builtin_ia32_rndscaleps_mask(x, 8, x, -1, 4);
#elif AIRC_LANES == 8 && defined(__AVX__)
  return __builtin_ia32_roundps256(x, 8);
#else
  const airc_vec a = airc_vec_abs(x); /* From 2^23 on, a float has no fraction. */
  return airc_vec_with_sign(airc_vec_select(a < 0x1p23f, (a + 0x1p23f) - 0x1p23f, a), x);
#endif
}

AIRC_VEC_FN airc_vec airc_vec_floor(airc_vec x) {
  const airc_vec nearest = airc_vec_round(x);
  return airc_vec_select(nearest > x, nearest - 1.0f, nearest);
}

AIRC_VEC_FN airc_vec airc_vec_ceil(airc_vec x) { return -airc_vec_floor(-x); }

/* Within 2.5 ULP. Gives exactly 0 below -86.99, where the true value is under 1.42 * FLT_MIN, and never makes a
 * subnormal on the way, which many CPUs are slow at. */
AIRC_VEC_FN airc_vec airc_vec_exp(airc_vec x) {
  /* e^x = 2 e^r * 2^(n - 1). The halved scale stays finite up to FLT_MAX, and is 0 at the lower limit. Adding
   * `rounder` leaves that scale's biased exponent in the low bits. */
  const float rounder = 0x1.8p23f + 126;
  x = airc_vec_at_most(airc_vec_at_least(x, airc_vec_splat(-87.3f)), airc_vec_splat(89.0f));
  const airc_vec rounded = x * 1.442695f + rounder, n = rounded - rounder;
  const airc_vec r = (x - n * 0x1.62e4p-1f) - n * 1.4286068e-6f; /* ln 2 in two parts; the first product is exact */
  airc_vec p = r * 0.016579414f + 0.08379565f;
  p = p * r + 0.33335295f;
  p = p * r + 0.999983f;
  p = p * r + 1.9999994f;
  p = p * r + 2.0f;
  return p * (airc_vec)((airc_bits)rounded << 23);
}

/* 2^x for x from -127.4 to 127 only. Gives 0 below -126.5. */
AIRC_VEC_FN airc_vec airc_vec_bounded_exp2(airc_vec x) {
  const float rounder = 0x1.8p23f + 127;
  const airc_vec rounded = x + rounder, f = x - (rounded - rounder);
  airc_vec p = f * 0.0013269407f + 0.009671294f;
  p = p * f + 0.055507112f;
  p = p * f + 0.24022247f;
  p = p * f + 0.693147f;
  p = p * f + 1.0f;
  return p * (airc_vec)((airc_bits)rounded << 23);
}

/* Within 1.5 ULP. */
AIRC_VEC_FN airc_vec airc_vec_erf(airc_vec x) {
  const airc_vec a = airc_vec_at_most(airc_vec_abs(x), airc_vec_splat(4.0f)), square = a * a, t = a - 1.0f;
  airc_vec p = square * 7.806903e-05f - 0.0007997853f; /* erf(a) / a - 1, below 1 */
  p = p * square + 0.005187162f;
  p = p * square - 0.026853347f;
  p = p * square + 0.11283579f;
  p = p * square - 0.37612626f;
  p = p * square + 0.12837917f;
  airc_vec q = t * 0.000211213f - 0.002417316f; /* log2 erfc(a), from 1 */
  q = q * t + 0.013980432f;
  q = q * t - 0.05970978f;
  q = q * t - 1.2164006f;
  q = q * t - 3.8072214f;
  q = q * t - 2.6684167f;
  return airc_vec_with_sign(airc_vec_select(a >= 1.0f, 1.0f - airc_vec_bounded_exp2(q), a * p + a), x);
}

/* Within 2.5 ULP. */
AIRC_VEC_FN airc_vec airc_vec_tanh(airc_vec x) {
  const airc_vec a = airc_vec_at_most(airc_vec_abs(x), airc_vec_splat(10.0f)), square = a * a;
  const airc_vec large = 1.0f - 2.0f / (airc_vec_bounded_exp2(a * 2.88539f) + 1.0f); /* cancels near 0 */
  airc_vec p = square * -0.005692296f + 0.020628167f;
  p = p * square - 0.053736515f;
  p = p * square + 0.13331406f;
  p = p * square - 0.3333328f;
  return airc_vec_with_sign(airc_vec_select(a >= 0.625f, large, a * (p * square) + a), x);
}

/* The erf form, as max(x, 0) - |x| P(X > |x|). The error is below 1.2e-7 * max(1, |x|), and below 5e-5 of the result
 * from -5 up. Further down the result falls faster than it should, to exactly 0 from -11.048. */
AIRC_VEC_FN airc_vec airc_vec_gelu(airc_vec x) {
  const airc_vec a = airc_vec_at_most(airc_vec_abs(x), airc_vec_splat(11.048f)); /* where q reaches -127 */
  airc_vec q = a * -1.0976452e-06f + 1.798787e-05f;
  q = q * a - 8.22943e-05f;
  q = q * a - 0.00039206486f;
  q = q * a + 0.0074010324f;
  q = q * a - 0.052732706f;
  q = q * a - 0.459129f;
  q = q * a - 1.1511146f;
  q = q * a - 1.0f;
  return airc_vec_at_least(x, airc_vec_splat(0.0f)) - a * airc_vec_bounded_exp2(q);
}

AIRC_VEC_FN airc_vec airc_vec_add(airc_vec a, airc_vec b) { return a + b; }

/* A step as wide as the vector is skipped; the modulus only lets it compile. */
#define AIRC_DEFINE_REDUCE(name)                                                    \
  AIRC_VEC_FN float airc_vec_reduce_##name(airc_vec x) {                            \
    if (AIRC_LANES > 8) x = airc_vec_##name(x, AIRC_SWAP_LANES(x, 8 % AIRC_LANES)); \
    if (AIRC_LANES > 4) x = airc_vec_##name(x, AIRC_SWAP_LANES(x, 4 % AIRC_LANES)); \
    x = airc_vec_##name(x, AIRC_SWAP_LANES(x, 2));                                  \
    return airc_vec_##name(x, AIRC_SWAP_LANES(x, 1))[0];                            \
  }

AIRC_DEFINE_REDUCE(add) /* airc_vec_reduce_add */
AIRC_DEFINE_REDUCE(max) /* airc_vec_reduce_max */
AIRC_DEFINE_REDUCE(min) /* airc_vec_reduce_min */

#endif
