/* The functions of blocks.h in AVX-512. Its products take one side unsigned, so each weight is moved up by 128. A q4
 * level counts 16 times, which makes its 8 a 128 too, and its scale is divided by 16. */
#ifdef AIRC_AVX512_BLOCKS
#include <immintrin.h>

AIRC_BLOCK_FN void airc_round_block(float* to, const float* from) {
  const __m512 x[2] = {_mm512_loadu_ps(from), _mm512_loadu_ps(from + 16)};
  const __m512i peaks =
      _mm512_max_epi32(_mm512_castps_si512(_mm512_abs_ps(x[0])), _mm512_castps_si512(_mm512_abs_ps(x[1])));
  const int32_t peak = _mm512_reduce_max_epi32(peaks);
  float largest;
  memcpy(&largest, &peak, sizeof largest);
  const __m512 inverse = _mm512_set1_ps(largest > 1e-30f ? 127 / largest : 0);
  __m512i levels[2];
  AIRC_EACH_OF(2, i) {
    levels[i] = _mm512_cvtps_epi32(_mm512_mul_ps(x[i], inverse));
    _mm_storeu_si128((__m128i*)(to + 4 * i), _mm512_cvtepi32_epi8(levels[i]));
  }
  /* The shift also drops the bit that a NaN converts to, so the sum cannot overflow. */
  const int32_t bias = -_mm512_reduce_add_epi32(_mm512_slli_epi32(_mm512_add_epi32(levels[0], levels[1]), 7));
  to[8] = largest / 127 + largest * 0;
  memcpy(to + 9, &bias, sizeof bias);
}

AIRC_BLOCK_FN __m512i airc_splat_word(const float* from) {
  int32_t word;
  memcpy(&word, from, sizeof word);
  return _mm512_set1_epi32(word);
}

#ifdef __AVX512VNNI__
/* A whole block, in 18 registers. */
typedef struct airc_unpacked {
  __m512i quads[8][2];
  __m512 scales[2];
} airc_unpacked;

AIRC_BLOCK_FN void airc_multiply_rows(float* sums, const airc_unpacked* block, const float* rounded, int rows) {
  __m512i dots[4][2];
  AIRC_EACH_OF(rows, row) dots[row][0] = dots[row][1] = airc_splat_word(rounded + airc_rounded_floats * row + 9);
  AIRC_EACH_OF(8, quad) AIRC_EACH_OF(rows, row) {
    const __m512i levels = airc_splat_word(rounded + airc_rounded_floats * row + quad);
    AIRC_EACH_OF(2, half) dots[row][half] = _mm512_dpbusd_epi32(dots[row][half], block->quads[quad][half], levels);
  }
  AIRC_EACH_OF(rows, row) {
    const __m512 scale = _mm512_set1_ps(rounded[airc_rounded_floats * row + 8]);
    AIRC_EACH_OF(2, half) {
      float* const own = sums + 32 * row + 16 * half;
      const __m512 both = _mm512_mul_ps(block->scales[half], scale);
      _mm512_storeu_ps(own, _mm512_fmadd_ps(_mm512_cvtepi32_ps(dots[row][half]), both, _mm512_loadu_ps(own)));
    }
  }
}

/* The block is unpacked once and stays in registers while the rows pass, four at a time to hide the latency. */
AIRC_BLOCK_FN void airc_multiply_bytes(float* sums, const uint8_t* block, const float* rounded, int64_t rows,
                                       int is_q4) {
  airc_unpacked unpacked;
  AIRC_EACH_OF(2, half) {
    const __m512 scales = _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i*)(block + 32 * half)));
    unpacked.scales[half] = is_q4 ? _mm512_mul_ps(scales, _mm512_set1_ps(0.0625f)) : scales;
  }
  const int stored_quads = is_q4 ? 4 : 8;
  AIRC_EACH_OF(stored_quads, quad) AIRC_EACH_OF(2, half) {
    const __m512i bytes = _mm512_loadu_si512(block + airc_scale_bytes + 128 * quad + 64 * half);
    if (is_q4) {
      unpacked.quads[quad][half] = _mm512_and_si512(_mm512_slli_epi32(bytes, 4), _mm512_set1_epi8(-16));
      unpacked.quads[quad + 4][half] = _mm512_and_si512(bytes, _mm512_set1_epi8(-16));
    } else {
      unpacked.quads[quad][half] = _mm512_xor_si512(bytes, _mm512_set1_epi8(-128));
    }
  }
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4)
    airc_multiply_rows(sums + 32 * row, &unpacked, rounded + airc_rounded_floats * row, 4);
  for (; row < rows; ++row) airc_multiply_rows(sums + 32 * row, &unpacked, rounded + airc_rounded_floats * row, 1);
}
#else
/* vpmaddubsw would saturate on whole bytes. The products of nibbles fit 16 bits even when all eight are summed. Sixteen
 * columns of the block stay in registers while the rows pass. */
AIRC_BLOCK_FN void airc_multiply_bytes(float* sums, const uint8_t* block, const float* rounded, int64_t rows,
                                       int is_q4) {
  const __m512i nibble = _mm512_set1_epi8(15);
  for (int half = 0; half < 2; ++half) {
    const __m512 stored = _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i*)(block + 32 * half)));
    const __m512 scales = is_q4 ? _mm512_mul_ps(stored, _mm512_set1_ps(0.0625f)) : stored;
    __m512i high[8], low[8];
    AIRC_EACH_OF(8, quad) {
      __m512i bytes = _mm512_loadu_si512(block + airc_scale_bytes + 128 * (is_q4 ? quad % 4 : quad) + 64 * half);
      if (!is_q4) bytes = _mm512_xor_si512(bytes, _mm512_set1_epi8(-128));
      low[quad] = _mm512_and_si512(bytes, nibble);
      high[quad] = is_q4 && quad < 4 ? low[quad] : _mm512_and_si512(_mm512_srli_epi16(bytes, 4), nibble);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const float* const own = rounded + airc_rounded_floats * row;
      __m512i highs = _mm512_setzero_si512(), lows = highs;
      AIRC_EACH_OF(8, quad) {
        const __m512i levels = airc_splat_word(own + quad);
        highs = _mm512_add_epi16(highs, _mm512_maddubs_epi16(high[quad], levels));
        if (!is_q4) lows = _mm512_add_epi16(lows, _mm512_maddubs_epi16(low[quad], levels));
      }
      __m512i dots = _mm512_add_epi32(_mm512_madd_epi16(highs, _mm512_set1_epi16(16)), airc_splat_word(own + 9));
      if (!is_q4) dots = _mm512_add_epi32(dots, _mm512_madd_epi16(lows, _mm512_set1_epi16(1)));
      float* const to = sums + 32 * row + 16 * half;
      const __m512 both = _mm512_mul_ps(scales, _mm512_set1_ps(own[8]));
      _mm512_storeu_ps(to, _mm512_fmadd_ps(_mm512_cvtepi32_ps(dots), both, _mm512_loadu_ps(to)));
    }
  }
}
#endif

AIRC_BLOCK_FN void airc_multiply_q8(float* sums, const uint8_t* block, const float* rounded, int64_t rows) {
  airc_multiply_bytes(sums, block, rounded, rows, 0);
}

AIRC_BLOCK_FN void airc_multiply_q4(float* sums, const uint8_t* block, const float* rounded, int64_t rows) {
  airc_multiply_bytes(sums, block, rounded, rows, 1);
}

#endif
