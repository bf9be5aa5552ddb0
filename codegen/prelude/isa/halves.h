/* Between vectors of floats and of 16-bit floats. Widening is exact, and narrowing rounds to the nearest, a tie to the
 * even one. */
#ifndef AIRC_HALVES_H_
#define AIRC_HALVES_H_

#ifndef AIRC_INTEGERS_H_
#include "integers.h"
#endif

AIRC_VEC_FN airc_vec airc_vec_of_bf16(airc_u16s x) { return (airc_vec)((airc_bits)airc_ints_of_u16(x) << 16); }

/* Drops `count` low bits. A carry out of a mantissa rightly raises its exponent. */
AIRC_VEC_FN airc_bits airc_bits_round_off(airc_bits bits, uint32_t count) {
  return (bits + ((1u << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

AIRC_VEC_FN airc_bits airc_bits_select(airc_mask mask, airc_bits a, airc_bits b) {
  return (airc_bits)airc_vec_select(mask, (airc_vec)a, (airc_vec)b);
}

/* In the low half of each lane. */
AIRC_VEC_FN airc_bits airc_bf16_bits(airc_vec x) {
  return airc_bits_select(x != x, (airc_bits)x >> 16 | 0x40, airc_bits_round_off((airc_bits)x, 16));
}

AIRC_VEC_FN airc_u16s airc_vec_to_bf16(airc_vec x) {
#if AIRC_LANES == 16 && defined(__AVX512BF16__) && defined(__AVX512DQ__)
  /* The instruction would flush subnormals. */
  if (__builtin_expect(__builtin_ia32_fpclassps512_mask(x, 0x20, -1) == 0, 1)) {
    airc_u16s rounded;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(x));
    return rounded;
  }
#elif defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC) && AIRC_LANES == 4
  airc_u16s rounded;
  __asm__("bfcvtn %0.4h, %1.4s" : "=w"(rounded) : "w"(x));
  return rounded;
#endif
  return airc_ints_to_u16((airc_ints)airc_bf16_bits(x));
}

/* Each lane of `even` and then that of `odd`, as two bf16 in a word. They are for products, so it may flush subnormals.
 */
AIRC_VEC_FN airc_ints airc_pair(airc_vec even, airc_vec odd) {
#if AIRC_LANES == 16 && defined(__AVX512BF16__) && defined(__AVX512BW__)
  const airc_ints lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  airc_ints apart, pairs;
  __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(apart) : "v"(even), "v"(odd));
  __asm__("vpermw %1, %2, %0" : "=v"(pairs) : "v"(apart), "v"(lanes | (lanes + 16) << 16));
  return pairs;
#else
  return (airc_ints)(airc_bf16_bits(even) | airc_bf16_bits(odd) << 16);
#endif
}

#if AIRC_LANES == 8 && defined(__F16C__)
AIRC_VEC_FN airc_vec airc_vec_of_f16(airc_u16s x) { return __builtin_ia32_vcvtph2ps256((airc_i16s)x); }
AIRC_VEC_FN airc_u16s airc_vec_to_f16(airc_vec x) { return (airc_u16s)__builtin_ia32_vcvtps2ph256(x, 0); }
#elif AIRC_LANES == 16 && defined(__AVX512F__)
AIRC_VEC_FN airc_vec airc_vec_of_f16(airc_u16s x) {
  const airc_vec unused = {0};
  return __builtin_ia32_vcvtph2ps512_mask((airc_i16s)x, unused, -1, 4);
}

AIRC_VEC_FN airc_u16s airc_vec_to_f16(airc_vec x) {
  const airc_i16s unused = {0};
  return (airc_u16s)__builtin_ia32_vcvtps2ph512_mask(x, 0, unused, -1);
}
#elif defined(__aarch64__)
typedef __fp16 airc_f16s __attribute__((vector_size(2 * AIRC_LANES)));
AIRC_VEC_FN airc_vec airc_vec_of_f16(airc_u16s x) { return __builtin_convertvector((airc_f16s)x, airc_vec); }
AIRC_VEC_FN airc_u16s airc_vec_to_f16(airc_vec x) { return (airc_u16s) __builtin_convertvector(x, airc_f16s); }
#else
/* The product moves the exponent's bias, and makes a subnormal normal. */
AIRC_VEC_FN airc_vec airc_vec_of_f16(airc_u16s x) {
  const airc_bits bits = (airc_bits)airc_ints_of_u16(x), moved = (bits & 0x7fffu) << 13;
  const airc_bits is_special = (airc_bits)(moved >= 0x7c00u << 13);
  return (airc_vec)((airc_bits)((airc_vec)moved * 0x1p112f) | (is_special & 0x7f800000u) | (bits & 0x8000u) << 16);
}

/* Beside 0.5, a float has the steps of a subnormal f16. */
AIRC_VEC_FN airc_u16s airc_vec_to_f16(airc_vec x) {
  const airc_vec a = airc_vec_at_most(airc_vec_abs(x), airc_vec_splat(0x1p16f));
  const airc_bits normal = airc_bits_round_off((airc_bits)a - ((127u - 15) << 23), 13);
  const airc_bits magnitude = airc_bits_select(a < 0x1p-14f, (airc_bits)(a + 0.5f) & 0x7ffu, normal);
  const airc_bits nan = (airc_bits)airc_ints_splat(0x7e00);
  return airc_ints_to_u16((airc_ints)(airc_bits_select(x != x, nan, magnitude) | ((airc_bits)x >> 16 & 0x8000u)));
}
#endif

#endif
