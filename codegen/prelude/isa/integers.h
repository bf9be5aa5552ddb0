/* Vectors of integers, beside those of vector.h. A byte takes a lane of 32 bits, and arithmetic wraps. */
#ifndef AIRC_INTEGERS_H_
#define AIRC_INTEGERS_H_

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

#endif
