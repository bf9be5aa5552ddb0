/* The functions of blocks.h in AVX2, with AVX-VNNI if there is that. */
#ifdef AIRC_AVX2_BLOCKS
#include <immintrin.h>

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

#ifdef __AVXVNNI__
/* Eight columns of the block stay in registers while the rows pass. A q8 weight is moved up by 128, which is 16 times a
 * q4 level's 8. Two chains of sums halve the wait for each. */
AIRC_BLOCK_FN void airc_multiply_bytes(float* sums, const uint8_t* block, const float* rounded, int64_t rows,
                                       int is_q4) {
  for (int vector = 0; vector < 4; ++vector) {
    const __m256 scales = _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)(block + 16 * vector)));
    __m256i levels[8];
    AIRC_EACH_OF(8, i) {
      const __m256i bytes = airc_load_quads(block, is_q4 ? i % 4 : i, vector);
      levels[i] = is_q4 ? _mm256_and_si256(i < 4 ? bytes : _mm256_srli_epi16(bytes, 4), _mm256_set1_epi8(15))
                        : _mm256_xor_si256(bytes, _mm256_set1_epi8(-128));
    }
    for (int64_t row = 0; row < rows; ++row) {
      const float* const own = rounded + airc_rounded_floats * row;
      __m256i dots[2] = {_mm256_slli_epi32(airc_splat_word(own + 9), is_q4 ? 0 : 4), _mm256_setzero_si256()};
      AIRC_EACH_OF(8, i) dots[i % 2] = _mm256_dpbusd_avx_epi32(dots[i % 2], levels[i], airc_splat_word(own + i));
      airc_add_scaled(sums + 32 * row + 8 * vector, _mm256_add_epi32(dots[0], dots[1]), scales, own);
    }
  }
}

AIRC_BLOCK_FN void airc_multiply_q8(float* sums, const uint8_t* block, const float* rounded, int64_t rows) {
  airc_multiply_bytes(sums, block, rounded, rows, 0);
}

AIRC_BLOCK_FN void airc_multiply_q4(float* sums, const uint8_t* block, const float* rounded, int64_t rows) {
  airc_multiply_bytes(sums, block, rounded, rows, 1);
}
#else
/* Eight columns of the block stay in registers while the rows pass. */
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
#endif

#endif
