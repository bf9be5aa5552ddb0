/* Integer products with q8 and q4 weights.
 *
 * A block of weights is 32 columns by 32 steps of depth: an f16 scale for each column, and then bytes as
 * [8][32 columns][4 steps]. q4 has [4][32][4]: each level plus 8, with steps 16 to 31 in the high nibbles. So one
 * 32-bit lane holds four steps of one column, and no sum runs across lanes. */
#ifndef AIRC_BLOCKS_H_
#define AIRC_BLOCKS_H_

#ifndef AIRC_FN
#include "scalar.h"
#endif

/* 32 activations, as levels from -127 to 127 times a scale. Kernels keep these in arrays of floats, so they are only
 * ever copied in and out. */
typedef struct airc_rounded {
  int8_t levels[32];
  float scale;
  int32_t bias; /* -8 times the sum of the levels, which undoes what q4 adds */
} airc_rounded;

enum { airc_rounded_floats = 10, airc_scale_bytes = 64 };

#if defined(__AVX2__) && defined(__FMA__) && defined(__F16C__) && !defined(AIRC_PLAIN_BLOCKS)
#include <immintrin.h>

#define AIRC_BLOCK_FN static inline __attribute__((always_inline, unused))
#define AIRC_EACH_OF(count, i) _Pragma("GCC unroll 8") for (int i = 0; i < (count); ++i)

/* A NaN or an infinity makes the scale NaN. */
AIRC_BLOCK_FN void airc_round_block(float* to, const float* from) {
  __m256 x[4];
  __m256i peak = _mm256_setzero_si256(), levels[4];
  AIRC_EACH_OF(4, i) {
    x[i] = _mm256_loadu_ps(from + 8 * i);
    peak = _mm256_max_epi32(peak, _mm256_and_si256(_mm256_castps_si256(x[i]), _mm256_set1_epi32(0x7fffffff)));
  }
  peak = _mm256_max_epi32(peak, _mm256_permute2x128_si256(peak, peak, 1));
  peak = _mm256_max_epi32(peak, _mm256_shuffle_epi32(peak, 0x4e));
  peak = _mm256_max_epi32(peak, _mm256_shuffle_epi32(peak, 0xb1));
  const float largest = _mm256_cvtss_f32(_mm256_castsi256_ps(peak));
  const __m256 inverse = _mm256_set1_ps(largest > 1e-30f ? 127 / largest : 0);
  AIRC_EACH_OF(4, i) levels[i] = _mm256_cvtps_epi32(_mm256_mul_ps(x[i], inverse));
  __m256i sum = _mm256_add_epi32(_mm256_add_epi32(levels[0], levels[1]), _mm256_add_epi32(levels[2], levels[3]));
  sum = _mm256_add_epi32(sum, _mm256_permute2x128_si256(sum, sum, 1));
  sum = _mm256_add_epi32(sum, _mm256_shuffle_epi32(sum, 0x4e));
  sum = _mm256_add_epi32(sum, _mm256_shuffle_epi32(sum, 0xb1));
  const __m256i bytes =
      _mm256_packs_epi16(_mm256_packs_epi32(levels[0], levels[1]), _mm256_packs_epi32(levels[2], levels[3]));
  const uint32_t bias = 0u - 8u * (uint32_t)_mm_cvtsi128_si32(_mm256_castsi256_si128(sum));
  _mm256_storeu_si256((__m256i*)to, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  to[8] = largest / 127 + largest * 0;
  memcpy(to + 9, &bias, sizeof bias);
}

AIRC_BLOCK_FN __m256i airc_splat_word(const float* from) {
  int32_t word;
  memcpy(&word, from, sizeof word);
  return _mm256_set1_epi32(word);
}

AIRC_BLOCK_FN __m256i airc_load_quads(const uint8_t* block, int quad, int vector) {
  return _mm256_loadu_si256((const __m256i*)(block + airc_scale_bytes + 128 * quad + 32 * vector));
}

AIRC_BLOCK_FN void airc_add_scaled(float* sums, __m256i dots, __m256 scales, const float* rounded) {
  const __m256 both = _mm256_mul_ps(scales, _mm256_set1_ps(rounded[8]));
  _mm256_storeu_ps(sums, _mm256_fmadd_ps(_mm256_cvtepi32_ps(dots), both, _mm256_loadu_ps(sums)));
}

/* Each adds the products of a block and `rows` airc_rounded to sums[rows][32]. Eight columns of the block stay in
 * registers while the rows pass. */
AIRC_BLOCK_FN void airc_multiply_q8(float* sums, const uint8_t* block, const float* rounded, int64_t rows) {
  for (int vector = 0; vector < 4; ++vector) {
    const __m256 scales = _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)(block + 16 * vector)));
    __m256i magnitudes[8];
    AIRC_EACH_OF(8, i) magnitudes[i] = _mm256_abs_epi8(airc_load_quads(block, i, vector));
    for (int64_t row = 0; row < rows; ++row) {
      const float* const own = rounded + airc_rounded_floats * row;
      __m256i dots = _mm256_setzero_si256();
      /* One side of the product must be unsigned, so the weight's sign moves to the other. */
      AIRC_EACH_OF(8, i) {
        const __m256i signs = _mm256_sign_epi8(airc_splat_word(own + i), airc_load_quads(block, i, vector));
        dots =
            _mm256_add_epi32(dots, _mm256_madd_epi16(_mm256_maddubs_epi16(magnitudes[i], signs), _mm256_set1_epi16(1)));
      }
      airc_add_scaled(sums + 32 * row + 8 * vector, dots, scales, own);
    }
  }
}

AIRC_BLOCK_FN void airc_multiply_q4(float* sums, const uint8_t* block, const float* rounded, int64_t rows) {
  for (int vector = 0; vector < 4; ++vector) {
    const __m256 scales = _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)(block + 16 * vector)));
    __m256i levels[8];
    AIRC_EACH_OF(4, i) {
      const __m256i bytes = airc_load_quads(block, i, vector);
      levels[i] = _mm256_and_si256(bytes, _mm256_set1_epi8(15));
      levels[i + 4] = _mm256_and_si256(_mm256_srli_epi16(bytes, 4), _mm256_set1_epi8(15));
    }
    for (int64_t row = 0; row < rows; ++row) {
      const float* const own = rounded + airc_rounded_floats * row;
      __m256i pairs = _mm256_setzero_si256(); /* at most 16 * 15 * 127, which 16 bits hold */
      AIRC_EACH_OF(8, i) pairs = _mm256_add_epi16(pairs, _mm256_maddubs_epi16(levels[i], airc_splat_word(own + i)));
      const __m256i dots = _mm256_add_epi32(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)), airc_splat_word(own + 9));
      airc_add_scaled(sums + 32 * row + 8 * vector, dots, scales, own);
    }
  }
}

#else

AIRC_FN void airc_round_block(float* to, const float* from) {
  airc_rounded rounded;
  float largest = 0;
  for (int i = 0; i < 32; ++i) largest = airc_max_f32(largest, fabsf(from[i]));
  const int is_usable = largest > 1e-30f && largest < INFINITY;
  const float inverse = is_usable ? 127 / largest : 0;
  rounded.scale = largest / 127 + largest * 0;
  rounded.bias = 0;
  for (int i = 0; i < 32; ++i) {
    rounded.levels[i] = (int8_t)(is_usable ? nearbyintf(from[i] * inverse) : 0);
    rounded.bias -= 8 * rounded.levels[i];
  }
  memcpy(to, &rounded, sizeof rounded);
}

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
