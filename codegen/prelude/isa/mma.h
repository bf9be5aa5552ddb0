/* The wrappers that airc's table of multiply-accumulate instructions names. Unless it says otherwise, each adds to
 * every lane of `sums` the dot of that lane's four unsigned bytes in `u` and four signed bytes in `s`, exactly. Without
 * its instruction, a wrapper is the portable form. */
#ifndef AIRC_MMA_H_
#define AIRC_MMA_H_

#ifndef AIRC_INTEGERS_H_
#include "integers.h"
#endif

#if AIRC_LANES == 4 && defined(__aarch64__) && defined(__ARM_NEON)
#include <arm_neon.h>
#endif

AIRC_VEC_FN airc_ints airc_splat_quad(const void* from) {
  int32_t word;
  memcpy(&word, from, sizeof word);
  return airc_ints_splat(word);
}

AIRC_VEC_FN airc_ints airc_dot_bytes(airc_ints sums, airc_ints u, airc_ints s) {
  for (int shift = 0; shift < 32; shift += 8)
    sums = airc_ints_add(sums, (u >> shift & 255) * ((airc_ints)((airc_bits)s << (24 - shift)) >> 24));
  return sums;
}

#ifdef AIRC_DOT_PAIRS
AIRC_VEC_FN airc_ints airc_pmaddwd(airc_ints sums, airc_ints u, airc_ints s) {
  const airc_ints even = airc_dot_pairs((airc_shorts)u & 255, airc_even_bytes(s));
  return airc_ints_add(sums, even + airc_dot_pairs((airc_shorts)((airc_words)u >> 8), airc_odd_bytes(s)));
}
#else
#define airc_pmaddwd airc_dot_bytes
#endif

#if (AIRC_LANES == 8 && defined(__AVX2__)) || (AIRC_LANES == 16 && defined(__AVX512BW__))
/* It saturates the sum of a pair, so `u` must be below 128, or `s` from -64 to 64. */
AIRC_VEC_FN airc_ints airc_pmaddubsw(airc_ints sums, airc_ints u, airc_ints s) {
  airc_shorts pairs;
  __asm__("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(u), "v"(s));
  return airc_ints_add(sums, airc_dot_pairs(pairs, (airc_shorts)airc_ints_splat(0x10001)));
}
#else
#define airc_pmaddubsw airc_dot_bytes
#endif

#if AIRC_LANES == 16 && defined(__AVX512VNNI__)
AIRC_VEC_FN airc_ints airc_pdpbusd(airc_ints sums, airc_ints u, airc_ints s) {
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(u), "v"(s));
  return sums;
}
#elif AIRC_LANES == 8 && defined(__AVXVNNI__)
AIRC_VEC_FN airc_ints airc_pdpbusd(airc_ints sums, airc_ints u, airc_ints s) {
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(u), "x"(s));
  return sums;
}
#else
#define airc_pdpbusd airc_pmaddwd
#endif

#if AIRC_LANES == 4 && defined(__aarch64__) && defined(__ARM_NEON)
/* Both sides are widened to 16 bits, where each product fits. */
AIRC_VEC_FN airc_ints airc_saddlp(airc_ints sums, airc_ints u, airc_ints s) {
  const int16x8_t low = vmulq_s16((int16x8_t)vmovl_u8(vget_low_u8((uint8x16_t)u)), vmovl_s8(vget_low_s8((int8x16_t)s)));
  const int16x8_t high = vmulq_s16((int16x8_t)vmovl_high_u8((uint8x16_t)u), vmovl_high_s8((int8x16_t)s));
  return airc_ints_add(sums, (airc_ints)vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)));
}
#else
#define airc_saddlp airc_dot_bytes
#endif

#if AIRC_LANES == 4 && defined(__ARM_FEATURE_DOTPROD)
/* Both sides must be unsigned, so `s` is moved up by 128. The products that share `u` share the excess. */
AIRC_VEC_FN airc_ints airc_udot(airc_ints sums, airc_ints u, airc_ints s) {
  const airc_ints offset = (airc_ints)((airc_bits){0} + 0x80808080u);
  airc_ints excess = {0};
  __asm__("udot %0.4s, %1.16b, %2.16b" : "+w"(excess) : "w"(u), "w"(offset));
  __asm__("udot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(u), "w"(s ^ offset));
  return airc_ints_sub(sums, excess);
}

/* It takes both sides as signed, so `u` must be below 128. */
AIRC_VEC_FN airc_ints airc_sdot(airc_ints sums, airc_ints u, airc_ints s) {
  __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(u), "w"(s));
  return sums;
}
#else
#define airc_udot airc_saddlp
#define airc_sdot airc_saddlp
#endif

/* Each word of `a` and `b` is two bf16. */
AIRC_VEC_FN airc_vec airc_dpbf16ps(airc_vec sums, airc_ints a, airc_ints b) {
#if AIRC_LANES == 16 && defined(__AVX512BF16__)
  __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
#else
  sums += (airc_vec)((airc_bits)a & 0xffff0000u) * (airc_vec)((airc_bits)b & 0xffff0000u);
  return sums + (airc_vec)((airc_bits)a << 16) * (airc_vec)((airc_bits)b << 16);
#endif
}

/* Arm's matrix instructions. The sums are 2 x 2. The left operand has two words of each of two rows, and the right two
 * of each of two columns. */
#if AIRC_LANES == 4
/* Staged rows lie 64 bytes apart. */
AIRC_VEC_FN airc_ints airc_two_rows(const void* from) {
  typedef int64_t airc_longs __attribute__((vector_size(16)));
  int64_t first, second;
  memcpy(&first, from, sizeof first);
  memcpy(&second, (const char*)from + 64, sizeof second);
  return (airc_ints)(airc_longs){first, second};
}

#define AIRC_TWO_BY_TWO(dot, sums, a, b)                                                                         \
  dot(dot(sums, airc_permute(a, a, 0, 0, 2, 2), airc_permute(b, b, 0, 2, 0, 2)), airc_permute(a, a, 1, 1, 3, 3), \
      airc_permute(b, b, 1, 3, 1, 3))

#ifdef __ARM_FEATURE_MATMUL_INT8
AIRC_VEC_FN airc_ints airc_usdot(airc_ints sums, airc_ints u, airc_ints s) {
  __asm__("usdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(u), "w"(s));
  return sums;
}

AIRC_VEC_FN airc_ints airc_usmmla(airc_ints sums, airc_ints u, airc_ints s) {
  __asm__("usmmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(u), "w"(s));
  return sums;
}
#else
#define airc_usdot airc_udot
AIRC_VEC_FN airc_ints airc_usmmla(airc_ints sums, airc_ints u, airc_ints s) {
  return AIRC_TWO_BY_TWO(airc_udot, sums, u, s);
}
#endif

AIRC_VEC_FN airc_vec airc_bfmmla(airc_vec sums, airc_ints a, airc_ints b) {
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
  __asm__("bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(a), "w"(b));
  return sums;
#else
  return AIRC_TWO_BY_TWO(airc_dpbf16ps, sums, a, b);
#endif
}
#endif

#endif
