/* Integer products with q8 and q4 weights.
 *
 * A block of weights is 32 columns by 32 steps of depth: an f16 scale for each column, and then bytes as
 * [8][32 columns][4 steps]. q4 has [4][32][4]: each level plus 8, with steps 16 to 31 in the high nibbles. So one
 * 32-bit lane holds four steps of one column, and no sum runs across lanes.
 *
 * This file has the plain form of three functions, and picks the form that the compiler's flags allow. The others are
 * in the blocks_*.h that follow it. All give the same integers.
 *
 *   airc_round_block(to, from)                    rounds 32 floats; a NaN or an infinity makes the scale NaN
 *   airc_multiply_q8(sums, block, rounded, rows)  adds a block times `rows` airc_rounded to sums[rows][32]
 *   airc_multiply_q4(sums, block, rounded, rows)  the same for q4 */
#ifndef AIRC_BLOCKS_H_
#define AIRC_BLOCKS_H_

#ifndef AIRC_FN
#include "../core/scalar.h"
#endif

/* 32 activations, as levels from -127 to 127 times a scale. Kernels keep these in arrays of floats, so they are only
 * ever copied in and out. */
typedef struct airc_rounded {
  int8_t levels[32];
  float scale;
  int32_t bias; /* a multiple of the levels' sum, which undoes what a form adds to make the weights unsigned */
} airc_rounded;

enum { airc_rounded_floats = 10, airc_scale_bytes = 64 };

#define AIRC_BLOCK_FN static inline __attribute__((always_inline, unused))
/* Told a factor, clang unrolls before it inlines and learns the count, and then the arrays stay in memory. */
#ifdef __clang__
#define AIRC_EACH_OF(count, i) _Pragma("clang loop unroll(full)") for (int i = 0; i < (count); ++i)
#else
#define AIRC_EACH_OF(count, i) _Pragma("GCC unroll 8") for (int i = 0; i < (count); ++i)
#endif

#if !defined(AIRC_PLAIN_BLOCKS) && defined(__AVX512BW__)
#define AIRC_AVX512_BLOCKS
#elif !defined(AIRC_PLAIN_BLOCKS) && defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define AIRC_AVX2_BLOCKS
#elif !defined(AIRC_PLAIN_BLOCKS) && defined(__aarch64__) && defined(__ARM_NEON)
#define AIRC_NEON_BLOCKS
#else

AIRC_FN void airc_round_block(float* to, const float* from) {
  airc_rounded rounded;
  float largest = 0;
  for (int i = 0; i < 32; ++i) largest = airc_max_f32(largest, fabsf(from[i]));
  const int is_usable = largest > 1e-30f && largest < INFINITY;
  const float inverse = is_usable ? 127 / largest : 0;
  rounded.scale = largest / 127 + largest * 0;
  rounded.bias = 0;
  for (int i = 0; i < 32; ++i) rounded.levels[i] = (int8_t)(is_usable ? nearbyintf(from[i] * inverse) : 0);
  memcpy(to, &rounded, sizeof rounded);
}

#if !defined(AIRC_PLAIN_BLOCKS) && defined(AIRC_DOT_PAIRS)
#define AIRC_PAIR_BLOCKS
#else
AIRC_FN void airc_multiply_bytes(float* sums, const uint8_t* block, const float* rounded, int64_t rows, int is_q4) {
  for (int column = 0; column < 32; ++column) {
    uint16_t scale;
    int16_t levels[32];
    memcpy(&scale, block + 2 * column, sizeof scale);
    for (int k = 0; k < 32; ++k) {
      const uint8_t byte = block[airc_scale_bytes + (is_q4 ? k % 16 : k) / 4 * 128 + 4 * column + k % 4];
      levels[k] = (int16_t)(is_q4 ? (k < 16 ? byte & 15 : byte >> 4) - 8 : (byte ^ 128) - 128);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const float* const own = rounded + airc_rounded_floats * row;
      int32_t dot = 0;
      for (int k = 0; k < 32; ++k) dot += levels[k] * ((const signed char*)own)[k];
      sums[32 * row + column] += (float)dot * (airc_f16_to_f32(scale) * own[8]);
    }
  }
}

AIRC_FN void airc_multiply_q8(float* sums, const uint8_t* block, const float* rounded, int64_t rows) {
  airc_multiply_bytes(sums, block, rounded, rows, 0);
}

AIRC_FN void airc_multiply_q4(float* sums, const uint8_t* block, const float* rounded, int64_t rows) {
  airc_multiply_bytes(sums, block, rounded, rows, 1);
}
#endif

#endif

#endif
