/* Scalar operations that C lacks or leaves undefined. Valid as C99, C++ and CUDA. */
#ifndef AIRC_SCALAR_H_
#define AIRC_SCALAR_H_

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#if defined(__CUDACC__) && defined(__GNUC__)
#define AIRC_FN static inline __host__ __device__ __attribute__((unused))
#elif defined(__CUDACC__)
#define AIRC_FN static inline __host__ __device__
#elif defined(__GNUC__)
#define AIRC_FN static inline __attribute__((unused))
#else
#define AIRC_FN static inline
#endif

#ifdef __GNUC__
#define AIRC_USUALLY(condition) __builtin_expect(condition, 1)
#else
#define AIRC_USUALLY(condition) (condition)
#endif

#ifdef __cplusplus
#define AIRC_RESTRICT __restrict
#else
#define AIRC_RESTRICT restrict
#endif

/* A NaN on either side is the result, unlike with fmin and fmax. */
AIRC_FN float airc_min_f32(float a, float b) { return a < b || a != a ? a : b; }
AIRC_FN float airc_max_f32(float a, float b) { return a > b || a != a ? a : b; }
AIRC_FN double airc_min_f64(double a, double b) { return a < b || a != a ? a : b; }
AIRC_FN double airc_max_f64(double a, double b) { return a > b || a != a ? a : b; }

AIRC_FN int32_t airc_min_i32(int32_t a, int32_t b) { return a < b ? a : b; }
AIRC_FN int32_t airc_max_i32(int32_t a, int32_t b) { return a > b ? a : b; }
AIRC_FN int64_t airc_min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
AIRC_FN int64_t airc_max_i64(int64_t a, int64_t b) { return a > b ? a : b; }
AIRC_FN uint64_t airc_min_u64(uint64_t a, uint64_t b) { return a < b ? a : b; }
AIRC_FN uint64_t airc_max_u64(uint64_t a, uint64_t b) { return a > b ? a : b; }

/* Data must never trap: a zero divisor gives 0, and overflow wraps. */
AIRC_FN int32_t airc_div_i32(int32_t a, int32_t b) { return b == 0 ? 0 : b == -1 ? (int32_t)(0 - (uint32_t)a) : a / b; }
AIRC_FN int64_t airc_div_i64(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b; }
AIRC_FN int64_t airc_rem_i64(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }
AIRC_FN uint64_t airc_div_u64(uint64_t a, uint64_t b) { return b == 0 ? 0 : a / b; }
AIRC_FN uint64_t airc_rem_u64(uint64_t a, uint64_t b) { return b == 0 ? 0 : a % b; }
AIRC_FN uint64_t airc_abs_u64(uint64_t a) { return a; }
AIRC_FN int64_t airc_abs_i64(int64_t a) { return a < 0 ? (int64_t)(0 - (uint64_t)a) : a; }

/* A count past the width, or a negative one, shifts every bit out. */
AIRC_FN uint64_t airc_shl_u64(uint64_t a, uint64_t count) { return count < 64 ? a << count : 0; }
AIRC_FN uint64_t airc_shr_u64(uint64_t a, uint64_t count) { return count < 64 ? a >> count : 0; }
AIRC_FN int64_t airc_shr_i64(int64_t a, uint64_t count) { return a >> (count < 64 ? count : 63); }
AIRC_FN int32_t airc_shr_i32(int32_t a, uint32_t count) { return a >> (count < 32 ? count : 31); }

/* Each byte, from 0 to 15, picks one of the bytes of `low` and `high`. */
AIRC_FN int32_t airc_look_up(int32_t word, uint64_t low, uint64_t high) {
  uint32_t found = 0;
  for (int shift = 0; shift < 32; shift += 8)
    found |= (uint32_t)((word >> shift & 8 ? high : low) >> 8 * (word >> shift & 7) & 255) << shift;
  return (int32_t)found;
}

/* The upper half of a product, with halves rounded up. */
AIRC_FN int32_t airc_mul_high(int32_t a, int32_t b) {
#if defined(__ARM_FEATURE_DSP) && defined(__GNUC__) && !defined(__aarch64__)
  __asm__("smmulr %0, %1, %2" : "=r"(a) : "r"(a), "r"(b));
  return a;
#else
  return (int32_t)(((int64_t)a * b + 0x80000000) >> 32);
#endif
}

/* The quotient rounds down, so the remainder has the divisor's sign. */
AIRC_FN int64_t airc_floor_div(int64_t a, int64_t b) {
  const int64_t remainder = airc_rem_i64(a, b);
  return airc_div_i64(a, b) - (b < 0 ? remainder > 0 : remainder < 0);
}

AIRC_FN int64_t airc_floor_mod(int64_t a, int64_t b) {
  const int64_t remainder = airc_rem_i64(a, b);
  return (b < 0 ? remainder > 0 : remainder < 0) ? remainder + b : remainder;
}

AIRC_FN uint64_t airc_pow_u64(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1) {
    if (exponent & 1) result *= base;
    base *= base;
  }
  return result;
}

/* Wraps. A negative exponent gives 0 unless the base is 1 or -1. */
AIRC_FN int64_t airc_pow_i64(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  return (int64_t)airc_pow_u64((uint64_t)base, (uint64_t)exponent);
}

/* As functions, these draw no warning where a model compares a narrow type with the end of its range. */
AIRC_FN int airc_equal_i64(int64_t a, int64_t b) { return a == b; }
AIRC_FN int airc_equal_u64(uint64_t a, uint64_t b) { return a == b; }
AIRC_FN int airc_less_i64(int64_t a, int64_t b) { return a < b; }
AIRC_FN int airc_less_u64(uint64_t a, uint64_t b) { return a < b; }

/* Uses erfc because 1 + erf cancels in the negative tail. The test for zero keeps -inf from giving NaN. */
AIRC_FN float airc_gelu_f32(float x) {
  const float share = 0.5f * erfcf(x * -0.70710678f);
  return share == 0 ? -0.0f : x * share;
}

AIRC_FN double airc_gelu_f64(double x) {
  const double share = 0.5 * erfc(x * -0.70710678118654752);
  return share == 0 ? -0.0 : x * share;
}

AIRC_FN uint32_t airc_f32_to_bits(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

AIRC_FN float airc_bits_to_f32(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

AIRC_FN uint64_t airc_f64_to_bits(double x) {
  uint64_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

AIRC_FN double airc_bits_to_f64(uint64_t bits) {
  double x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

AIRC_FN float airc_bf16_to_f32(uint16_t x) { return airc_bits_to_f32((uint32_t)x << 16); }

AIRC_FN float airc_f16_to_f32(uint16_t x) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(x));
#else
  const uint32_t sign = (uint32_t)(x & 0x8000) << 16, magnitude = x & 0x7fffu;
  if (magnitude < 0x400) return airc_bits_to_f32(sign | airc_f32_to_bits((float)magnitude * 0x1p-24f));
  return airc_bits_to_f32(sign | ((magnitude << 13) + (magnitude < 0x7c00 ? (127u - 15) << 23 : (255u - 31) << 23)));
#endif
}

/* Drops `count` low bits, rounding to nearest even. A carry out of a mantissa rightly raises its exponent. */
AIRC_FN uint32_t airc_round_off(uint32_t bits, uint32_t count) {
  return (bits + (1u << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

AIRC_FN uint16_t airc_f32_to_bf16(float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __bfloat16_as_ushort(__float2bfloat16_rn(x));
#else
  const uint32_t bits = airc_f32_to_bits(x);
  return (uint16_t)(x != x ? (bits >> 16) | 0x40 : airc_round_off(bits, 16));
#endif
}

AIRC_FN uint16_t airc_f32_to_f16(float x) {
#ifdef __CUDA_ARCH__
  return __half_as_ushort(__float2half_rn(x));
#else
  const uint32_t bits = airc_f32_to_bits(x), sign = (bits >> 16) & 0x8000, magnitude = bits & 0x7fffffff;
  const uint32_t exponent = magnitude >> 23;
  if (exponent > 127 + 15) return (uint16_t)(sign | (x != x ? 0x7e00 : 0x7c00));
  if (exponent > 127 - 15) return (uint16_t)(sign | airc_round_off(magnitude - ((127u - 15) << 23), 13));
  if (exponent < 127 - 25) return (uint16_t)sign;
  return (uint16_t)(sign | airc_round_off((magnitude & 0x7fffff) | 0x800000, 126 - exponent)); /* subnormal */
#endif
}

/* Both truncate and saturate, and NaN gives 0. */
AIRC_FN int64_t airc_f64_to_i64(double x) {
  return x != x ? 0 : x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : (int64_t)x;
}

AIRC_FN uint64_t airc_f64_to_u64(double x) { return x >= 0x1p64 ? UINT64_MAX : x > 0 ? (uint64_t)x : 0; }

/* A bad index becomes 0, so that a kernel can finish in bounds and the run can report the failure afterwards. */
AIRC_FN int64_t airc_check_index(int64_t index, int64_t extent, int* failed) {
  if (AIRC_USUALLY(index >= 0 && index < extent)) return index;
  *failed = 1;
  return 0;
}

#endif
