/* Vectors of integers, beside those of vector.h. A byte takes a lane of 32 bits, and arithmetic wraps. */
#ifndef AIRC_INTEGERS_H_
#define AIRC_INTEGERS_H_

#if defined(__aarch64__) && defined(__ARM_NEON)
#include <arm_neon.h>
#endif

typedef int32_t airc_ints __attribute__((vector_size(4 * AIRC_LANES)));
typedef uint8_t airc_bytes __attribute__((vector_size(AIRC_LANES)));

AIRC_VEC_FN airc_ints airc_ints_splat(int32_t x) {
  const airc_ints zero = {0};
  return x + zero;
}

AIRC_VEC_FN airc_ints airc_ints_add(airc_ints a, airc_ints b) { return (airc_ints)((airc_bits)a + (airc_bits)b); }
AIRC_VEC_FN airc_ints airc_ints_sub(airc_ints a, airc_ints b) { return (airc_ints)((airc_bits)a - (airc_bits)b); }
AIRC_VEC_FN airc_ints airc_ints_mul(airc_ints a, airc_ints b) { return (airc_ints)((airc_bits)a * (airc_bits)b); }
AIRC_VEC_FN airc_ints airc_ints_and(airc_ints a, airc_ints b) { return a & b; }
AIRC_VEC_FN airc_ints airc_ints_or(airc_ints a, airc_ints b) { return a | b; }
/* The counts must be from 0 to 31. */
AIRC_VEC_FN airc_ints airc_ints_shl(airc_ints a, airc_ints count) {
  return (airc_ints)((airc_bits)a << (airc_bits)count);
}
AIRC_VEC_FN airc_ints airc_ints_shr(airc_ints a, airc_ints count) { return a >> count; }
AIRC_VEC_FN airc_ints airc_ints_min(airc_ints a, airc_ints b) { return b ^ ((a ^ b) & (a < b)); }
AIRC_VEC_FN airc_ints airc_ints_max(airc_ints a, airc_ints b) { return b ^ ((a ^ b) & (a > b)); }

AIRC_VEC_FN airc_ints airc_ints_to_i32(airc_ints x) { return x; }
AIRC_VEC_FN airc_ints airc_ints_to_u8(airc_ints x) { return x & 255; }
AIRC_VEC_FN airc_ints airc_ints_to_i8(airc_ints x) { return (airc_ints)((airc_bits)x << 24) >> 24; }
AIRC_VEC_FN airc_vec airc_ints_to_f32(airc_ints x) { return __builtin_convertvector(x, airc_vec); }

/* x must fit, or be NaN, which gives 0. */
AIRC_VEC_FN airc_ints airc_ints_of_vec(airc_vec x) {
  return __builtin_convertvector((airc_vec)((airc_mask)x & ~airc_vec_is_nan(x)), airc_ints);
}

AIRC_VEC_FN airc_ints airc_ints_load_i32(const int32_t* from) {
  airc_ints x;
  memcpy(&x, from, sizeof x);
  return x;
}

AIRC_VEC_FN airc_ints airc_ints_load_u8(const uint8_t* from) {
#if AIRC_LANES >= 8 && defined(__AVX2__) && (AIRC_LANES == 8 || defined(__AVX512F__)) && !defined(__clang__)
  airc_ints x; /* gcc would widen a few lanes at a time. */
  __asm__("vpmovzxbd %1, %0" : "=v"(x) : "m"(*(const uint8_t(*)[AIRC_LANES])from));
  return x;
#else
  airc_bytes bytes;
  memcpy(&bytes, from, sizeof bytes);
  return __builtin_convertvector(bytes, airc_ints);
#endif
}

AIRC_VEC_FN airc_ints airc_ints_load_i8(const int8_t* from) {
  return airc_ints_to_i8(airc_ints_load_u8((const uint8_t*)from));
}

AIRC_VEC_FN void airc_ints_store_i32(int32_t* to, airc_ints x) { memcpy(to, &x, sizeof x); }

AIRC_VEC_FN void airc_ints_store_u8(uint8_t* to, airc_ints x) {
#if AIRC_LANES == 8 && defined(__AVX2__) && !defined(__clang__) /* gcc would take the lanes out one by one. */
  typedef char airc_chars __attribute__((vector_size(32)));
  const airc_ints halves = (airc_ints)__builtin_ia32_pshufb256((airc_chars)x, (airc_chars)airc_ints_splat(0x0c080400));
  const airc_ints bytes = __builtin_shuffle(halves, __extension__(airc_ints){0, 4});
#else
  const airc_bytes bytes = __builtin_convertvector(x, airc_bytes);
#endif
  memcpy(to, &bytes, AIRC_LANES);
}

AIRC_VEC_FN void airc_ints_store_i8(int8_t* to, airc_ints x) { airc_ints_store_u8((uint8_t*)to, x); }

/* Adds to each lane the dot of the four unsigned bytes at `left` with the four signed bytes in that lane of `right`.
 * It is exact on every processor, so AVX2's vpmaddubsw, which saturates, is of no use. */
AIRC_VEC_FN airc_ints airc_ints_add_quads(airc_ints sums, const uint8_t* left, airc_ints right) {
  int32_t word;
  memcpy(&word, left, sizeof word);
  const airc_ints quads = airc_ints_splat(word);
#if AIRC_LANES == 16 && defined(__AVX512VNNI__)
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(quads), "v"(right));
  return sums;
#elif (AIRC_LANES == 8 && defined(__AVX2__)) || (AIRC_LANES == 16 && defined(__AVX512BW__))
  typedef short airc_shorts __attribute__((vector_size(4 * AIRC_LANES)));
  typedef unsigned short airc_words __attribute__((vector_size(4 * AIRC_LANES)));
  airc_ints even, odd;
  __asm__("vpmaddwd %2, %1, %0"
          : "=v"(even)
          : "v"((airc_shorts)quads & 255), "v"((airc_shorts)((airc_words)right << 8) >> 8));
  __asm__("vpmaddwd %2, %1, %0" : "=v"(odd) : "v"((airc_words)quads >> 8), "v"((airc_shorts)right >> 8));
  return airc_ints_add(sums, even + odd);
#elif AIRC_LANES == 4 && defined(__ARM_FEATURE_DOTPROD)
  /* Both sides must be unsigned, so the right one is moved up by 128. A row's vectors share the excess. */
  const airc_ints offset = (airc_ints)((airc_bits){0} + 0x80808080u);
  airc_ints excess = {0};
  __asm__("udot %0.4s, %1.16b, %2.16b" : "+w"(excess) : "w"(quads), "w"(offset));
  __asm__("udot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(quads), "w"(right ^ offset));
  return airc_ints_sub(sums, excess);
#elif AIRC_LANES == 4 && defined(__aarch64__) && defined(__ARM_NEON)
  /* Both sides are widened to 16 bits, where each product fits. */
  const int16x8_t row = vreinterpretq_s16_u16(vmovl_u8(vget_low_u8((uint8x16_t)quads)));
  const int32x4_t low = vpaddlq_s16(vmulq_s16(row, vmovl_s8(vget_low_s8((int8x16_t)right))));
  const int32x4_t high = vpaddlq_s16(vmulq_s16(row, vmovl_high_s8((int8x16_t)right)));
  return airc_ints_add(sums, (airc_ints)vpaddq_s32(low, high));
#else
  for (int shift = 0; shift < 32; shift += 8)
    sums = airc_ints_add(sums, airc_ints_to_u8(quads >> shift) * airc_ints_to_i8(right >> shift));
  return sums;
#endif
}

#endif
