/* Vectors of integers, with lanes of 8, 16 or 32 bits. Arithmetic wraps. */
#ifndef AIRC_INTEGERS_H_
#define AIRC_INTEGERS_H_

#ifndef AIRC_FN
#include "../core/scalar.h"
#endif
#ifndef AIRC_VECTOR_H_
#include "vector.h"
#endif

/* `word` is the unsigned type of the same size as `type`. */
#define AIRC_DEFINE_INTEGERS(name, type, word, lanes)                                                \
  typedef type name __attribute__((vector_size(sizeof(type) * (lanes))));                            \
  typedef word name##_words __attribute__((vector_size(sizeof(name))));                              \
  AIRC_VEC_FN name name##_load(const type* from) {                                                   \
    name x;                                                                                          \
    memcpy(&x, from, sizeof x);                                                                      \
    return x;                                                                                        \
  }                                                                                                  \
  AIRC_VEC_FN void name##_store(type* to, name x) { memcpy(to, &x, sizeof x); }                      \
  AIRC_VEC_FN name name##_splat(type x) {                                                            \
    const name zero = {0};                                                                           \
    return x + zero;                                                                                 \
  }                                                                                                  \
  AIRC_VEC_FN name name##_add(name a, name b) { return (name)((name##_words)a + (name##_words)b); }  \
  AIRC_VEC_FN name name##_sub(name a, name b) { return (name)((name##_words)a - (name##_words)b); }  \
  AIRC_VEC_FN name name##_mul(name a, name b) { return (name)((name##_words)a * (name##_words)b); }  \
  AIRC_VEC_FN name name##_and(name a, name b) { return a & b; }                                      \
  AIRC_VEC_FN name name##_or(name a, name b) { return a | b; }                                       \
  AIRC_VEC_FN name name##_min(name a, name b) { return (a & (name)(a < b)) | (b & ~(name)(a < b)); } \
  AIRC_VEC_FN name name##_max(name a, name b) { return (a & (name)(a > b)) | (b & ~(name)(a > b)); }

AIRC_DEFINE_INTEGERS(airc_ints, int32_t, uint32_t, AIRC_LANES)

AIRC_VEC_FN airc_ints airc_ints_select(airc_mask mask, airc_ints a, airc_ints b) { return (mask & a) | (~mask & b); }

AIRC_VEC_FN airc_ints airc_ints_look_up(airc_ints words, uint64_t low, uint64_t high) {
#if (AIRC_LANES == 8 && defined(__AVX2__)) || (AIRC_LANES == 16 && defined(__AVX512BW__))
#if AIRC_LANES == 8
  const uint64_t __attribute__((vector_size(32))) table = {low, high, low, high};
#else
  const uint64_t __attribute__((vector_size(64))) table = {low, high, low, high, low, high, low, high};
#endif
  __asm__("vpshufb %2, %1, %0" : "=v"(words) : "v"(table), "v"(words));
#elif AIRC_LANES == 4 && defined(__aarch64__) && defined(__ARM_NEON)
  const uint64_t __attribute__((vector_size(16))) table = {low, high};
  __asm__("tbl %0.16b, {%1.16b}, %2.16b" : "=w"(words) : "w"(table), "w"(words));
#else
  for (int i = 0; i < AIRC_LANES; ++i) words[i] = airc_look_up(words[i], low, high);
#endif
  return words;
}

/* airc_dot_pairs gives each lane the dot of its two 16-bit halves in `a` and in `b`. Not every processor has it. */
typedef short airc_shorts __attribute__((vector_size(4 * AIRC_LANES)));
typedef unsigned short airc_words __attribute__((vector_size(4 * AIRC_LANES)));
#if (AIRC_LANES == 8 && defined(__AVX2__)) || (AIRC_LANES == 16 && defined(__AVX512BW__))
#define AIRC_DOT_PAIRS(dots, a, b) __asm__("vpmaddwd %2, %1, %0" : "=v"(dots) : "v"(a), "v"(b))
#elif AIRC_LANES == 4 && defined(__SSE2__)
#define AIRC_DOT_PAIRS(dots, a, b) dots = __builtin_ia32_pmaddwd128(a, b)
#elif AIRC_LANES == 4 && defined(__wasm_simd128__)
#define AIRC_DOT_PAIRS(dots, a, b) dots = __builtin_wasm_dot_s_i32x4_i16x8(a, b)
#endif
#ifdef AIRC_DOT_PAIRS
AIRC_VEC_FN airc_ints airc_dot_pairs(airc_shorts a, airc_shorts b) {
  airc_ints dots;
  AIRC_DOT_PAIRS(dots, a, b);
  return dots;
}

/* The first and the second of each two signed bytes. */
AIRC_VEC_FN airc_shorts airc_even_bytes(airc_ints x) { return (airc_shorts)((airc_words)x << 8) >> 8; }
AIRC_VEC_FN airc_shorts airc_odd_bytes(airc_ints x) { return (airc_shorts)x >> 8; }
#endif

/* The counts must be from 0 to 31. */
AIRC_VEC_FN airc_ints airc_ints_shl(airc_ints a, airc_ints count) {
  return (airc_ints)((airc_bits)a << (airc_bits)count);
}
AIRC_VEC_FN airc_ints airc_ints_shr(airc_ints a, airc_ints count) { return a >> count; }

AIRC_VEC_FN airc_ints airc_ints_mul_high(airc_ints a, airc_ints b) {
#if !defined(__clang__) && AIRC_LANES == 8 && defined(__AVX2__)
  typedef long long airc_longs __attribute__((vector_size(32)));
  const airc_longs even = __builtin_ia32_pmuldq256(a, b) + 0x80000000;
  const airc_longs odd = __builtin_ia32_pmuldq256(AIRC_SWAP_LANES(a, 1), AIRC_SWAP_LANES(b, 1)) + 0x80000000;
  return airc_permute((airc_ints)even, (airc_ints)odd, 1, 9, 3, 11, 5, 13, 7, 15);
#else
  typedef int64_t airc_longs __attribute__((vector_size(8 * AIRC_LANES)));
  const airc_longs product = __builtin_convertvector(a, airc_longs) * __builtin_convertvector(b, airc_longs);
  return __builtin_convertvector((product + 0x80000000) >> 32, airc_ints);
#endif
}

AIRC_VEC_FN airc_vec airc_ints_to_f32(airc_ints x) { return __builtin_convertvector(x, airc_vec); }

/* x must fit, or be NaN, which gives 0. */
AIRC_VEC_FN airc_ints airc_ints_of_f32(airc_vec x) {
  return __builtin_convertvector((airc_vec)((airc_mask)x & ~airc_vec_is_nan(x)), airc_ints);
}

/* gcc would convert a few lanes at a time. */
#if !defined(__clang__) && ((AIRC_LANES == 8 && defined(__AVX2__)) || (AIRC_LANES == 16 && defined(__AVX512F__)))
#define AIRC_WIDEN(wide, x, instruction) __asm__(instruction " %1, %0" : "=v"(wide) : "vm"(x))
#else
#define AIRC_WIDEN(wide, x, instruction) wide = __builtin_convertvector(x, airc_ints)
#endif

#if !defined(__clang__) && AIRC_LANES == 8 && defined(__AVX2__)
/* The low `size` bytes of each lane, side by side. */
AIRC_VEC_FN airc_ints airc_low_bytes(airc_ints x, size_t size) {
  typedef char airc_chars __attribute__((vector_size(32)));
  const airc_ints bytes = airc_ints_splat(0x0c080400), pairs = {0x05040100, 0x0d0c0908, 0, 0, 0x05040100, 0x0d0c0908};
  const airc_ints words = {0, 4}, long_words = {0, 1, 4, 5};
  x = (airc_ints)__builtin_ia32_pshufb256((airc_chars)x, (airc_chars)(size == 1 ? bytes : pairs));
  return __builtin_shuffle(x, size == 1 ? words : long_words);
}
#define AIRC_NARROW(narrow, x) (x = airc_low_bytes(x, sizeof narrow[0]), memcpy(&narrow, &x, sizeof narrow))
#else
#define AIRC_NARROW(narrow, x) narrow = __builtin_convertvector(x, __typeof__(narrow))
#endif

/* Between i32 and a vector of as many narrower lanes. */
#define AIRC_DEFINE_CASTS(dtype, type, instruction)                                     \
  typedef type airc_##dtype##s __attribute__((vector_size(sizeof(type) * AIRC_LANES))); \
  AIRC_VEC_FN airc_ints airc_ints_of_##dtype(airc_##dtype##s x) {                       \
    airc_ints wide;                                                                     \
    AIRC_WIDEN(wide, x, instruction);                                                   \
    return wide;                                                                        \
  }                                                                                     \
  AIRC_VEC_FN airc_##dtype##s airc_ints_to_##dtype(airc_ints x) {                       \
    airc_##dtype##s narrow;                                                             \
    AIRC_NARROW(narrow, x);                                                             \
    return narrow;                                                                      \
  }

AIRC_DEFINE_CASTS(u8, uint8_t, "vpmovzxbd")
AIRC_DEFINE_CASTS(i8, int8_t, "vpmovsxbd")
AIRC_DEFINE_CASTS(u16, uint16_t, "vpmovzxwd")
AIRC_DEFINE_CASTS(i16, int16_t, "vpmovsxwd")

#endif
