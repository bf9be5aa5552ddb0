/* The functions of blocks.h in NEON. Its products take both sides signed, so there is no bias. A q4 level goes to the
 * high nibble, where flipping a bit takes its 8 away, and its scale is divided by 16. */
#ifdef AIRC_NEON_BLOCKS
#include <arm_neon.h>

AIRC_BLOCK_FN void airc_round_block(float* to, const float* from) {
  float32x4_t x[8], peaks = vdupq_n_f32(0);
  AIRC_EACH_OF(8, i) {
    x[i] = vld1q_f32(from + 4 * i);
    peaks = vmaxq_f32(peaks, vabsq_f32(x[i]));
  }
  const float largest = vmaxvq_f32(peaks);
  const float inverse = largest > 1e-30f ? 127 / largest : 0;
  AIRC_EACH_OF(4, i) {
    const int32x4_t low = vcvtnq_s32_f32(vmulq_n_f32(x[2 * i], inverse));
    const int32x4_t high = vcvtnq_s32_f32(vmulq_n_f32(x[2 * i + 1], inverse));
    vst1_s8((int8_t*)to + 8 * i, vmovn_s16(vmovn_high_s32(vmovn_s32(low), high)));
  }
  to[8] = largest / 127 + largest * 0;
  to[9] = 0;
}

/* The dots of four columns with a row. Each of the 8 vectors of `quads` has four steps of each column. */
AIRC_BLOCK_FN int32x4_t airc_dot_quads(const int8x16_t* quads, const int8x16_t* levels) {
#ifdef __ARM_FEATURE_DOTPROD
  int32x4_t dots = vdupq_n_s32(0);
  AIRC_EACH_OF(2, i) {
    dots = vdotq_laneq_s32(dots, quads[4 * i], levels[i], 0);
    dots = vdotq_laneq_s32(dots, quads[4 * i + 1], levels[i], 1);
    dots = vdotq_laneq_s32(dots, quads[4 * i + 2], levels[i], 2);
    dots = vdotq_laneq_s32(dots, quads[4 * i + 3], levels[i], 3);
  }
  return dots;
#else
  /* A row's levels are at least -127, so the sum of two products fits in 16 bits. */
  int32x4_t low = vdupq_n_s32(0), high = low;
  AIRC_EACH_OF(4, pair) {
    const int32x4_t row = vreinterpretq_s32_s8(levels[pair / 2]);
    const int8x16_t a = vreinterpretq_s8_s32(pair % 2 ? vdupq_laneq_s32(row, 2) : vdupq_laneq_s32(row, 0));
    const int8x16_t b = vreinterpretq_s8_s32(pair % 2 ? vdupq_laneq_s32(row, 3) : vdupq_laneq_s32(row, 1));
    const int8x16_t first = quads[2 * pair], second = quads[2 * pair + 1];
    low = vpadalq_s16(low, vmlal_s8(vmull_s8(vget_low_s8(first), vget_low_s8(a)), vget_low_s8(second), vget_low_s8(b)));
    high = vpadalq_s16(high, vmlal_high_s8(vmull_high_s8(first, a), second, b));
  }
  return vpaddq_s32(low, high);
#endif
}

/* Eight columns of the block stay in 18 registers while the rows pass. A row is two more, whose lanes are its quads. */
AIRC_BLOCK_FN void airc_multiply_bytes(float* sums, const uint8_t* block, const float* rounded, int64_t rows,
                                       int is_q4) {
  const int stored_quads = is_q4 ? 4 : 8;
  for (int first = 0; first < 32; first += 8) {
    int8x16_t quads[2][8];
    float32x4_t scales[2];
    AIRC_EACH_OF(2, half) {
      const int column = first + 4 * half;
      scales[half] = vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(block + 2 * column)));
      if (is_q4) scales[half] = vmulq_n_f32(scales[half], 0.0625f);
      AIRC_EACH_OF(stored_quads, quad) {
        const int8x16_t bytes = vld1q_s8((const int8_t*)block + airc_scale_bytes + 128 * quad + 4 * column);
        const int8x16_t nibbles = veorq_s8(bytes, vdupq_n_s8(-128 + 8));
        quads[half][quad] = is_q4 ? vshlq_n_s8(nibbles, 4) : bytes;
        if (is_q4) quads[half][quad + 4] = vandq_s8(nibbles, vdupq_n_s8(-16));
      }
    }
    for (int64_t row = 0; row < rows; ++row) {
      const float* const own = rounded + airc_rounded_floats * row;
      const int8x16_t levels[2] = {vld1q_s8((const int8_t*)own), vld1q_s8((const int8_t*)own + 16)};
      AIRC_EACH_OF(2, half) {
        float* const sum = sums + 32 * row + first + 4 * half;
        const int32x4_t dots = airc_dot_quads(quads[half], levels);
        vst1q_f32(sum, vfmaq_f32(vld1q_f32(sum), vcvtq_f32_s32(dots), vmulq_n_f32(scales[half], own[8])));
      }
    }
  }
}

AIRC_BLOCK_FN void airc_multiply_q8(float* sums, const uint8_t* block, const float* rounded, int64_t rows) {
  airc_multiply_bytes(sums, block, rounded, rows, 0);
}

AIRC_BLOCK_FN void airc_multiply_q4(float* sums, const uint8_t* block, const float* rounded, int64_t rows) {
  airc_multiply_bytes(sums, block, rounded, rows, 1);
}

#endif
