/* The wrappers that airc's table of multiply-accumulate instructions names. Each adds to every lane of `sums` the dot
 * of that lane's four unsigned bytes in `u` and four signed bytes in `s`, exactly. Without its instruction, a wrapper
 * is the portable form. */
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

#if (AIRC_LANES == 8 && defined(__AVX2__)) || (AIRC_LANES == 16 && defined(__AVX512BW__))
typedef short airc_shorts __attribute__((vector_size(4 * AIRC_LANES)));
typedef unsigned short airc_words __attribute__((vector_size(4 * AIRC_LANES)));

AIRC_VEC_FN airc_ints airc_pmaddwd(airc_ints sums, airc_ints u, airc_ints s) {
  airc_ints even, odd;
  __asm__("vpmaddwd %2, %1, %0" : "=v"(even) : "v"((airc_shorts)u & 255), "v"((airc_shorts)((airc_words)s << 8) >> 8));
  __asm__("vpmaddwd %2, %1, %0" : "=v"(odd) : "v"((airc_words)u >> 8), "v"((airc_shorts)s >> 8));
  return airc_ints_add(sums, even + odd);
}

/* It saturates the sum of a pair, so `u` must be below 128. */
AIRC_VEC_FN airc_ints airc_pmaddubsw(airc_ints sums, airc_ints u, airc_ints s) {
  airc_ints pairs, quads;
  __asm__("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(u), "v"(s));
  __asm__("vpmaddwd %2, %1, %0" : "=v"(quads) : "v"(pairs), "v"(airc_ints_splat(0x10001)));
  return airc_ints_add(sums, quads);
}
#else
#define airc_pmaddwd airc_dot_bytes
#define airc_pmaddubsw airc_dot_bytes
#endif

#if AIRC_LANES == 16 && defined(__AVX512VNNI__)
AIRC_VEC_FN airc_ints airc_pdpbusd(airc_ints sums, airc_ints u, airc_ints s) {
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(u), "v"(s));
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

#endif
