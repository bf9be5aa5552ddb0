/* Prints what the prelude's functions give, so that builds for different processors can be compared. */
#include <stdio.h>

#include "halves.h"
#include "masks.h"
/* These depend on what is above. */
#include "blocks.h"
#include "blocks_avx2.h"
#include "blocks_avx512.h"
#include "blocks_neon.h"
#include "blocks_pairs.h"

enum { rows = 7, block_bytes = 64 + 1024 };

static uint32_t next(void) {
  static uint32_t state = 1;
  state = state * 1664525u + 1013904223u;
  return state >> 8;
}

static void print_floats(const float* values, int count) {
  for (int i = 0; i < count; ++i) printf("%a\n", values[i] == values[i] ? values[i] : NAN);
}

/* The scales are powers of two, so that the sums are exact with or without FMA. `fill` is each weight's byte. */
static void multiply(int is_q4, int fill) {
  float rounded[rows * airc_rounded_floats], sums[rows * 32], row[32];
  uint8_t block[block_bytes];
  for (int i = 0; i < 64; ++i) block[i] = (uint8_t)(i % 2 ? 0x34 + 4 * (next() % 4) + 0x80 * (next() % 2) : 0);
  for (int i = 64; i < block_bytes; ++i) block[i] = (uint8_t)(fill ? fill : (int)(next() % 255) - 127);
  for (int r = 0; r < rows; ++r) {
    /* Halves, to meet ties; each extreme throughout; zeros; and a NaN and an infinity. */
    for (int i = 0; i < 32; ++i) row[i] = r == 1 ? -127 : r == 5 ? 127 : r == 2 ? 0 : (float)(next() % 509) / 2 - 127;
    if (r != 2) row[next() % 32] = r == 3 ? NAN : r == 4 ? -INFINITY : -127;
    airc_round_block(rounded + r * airc_rounded_floats, row);
  }
  for (int i = 0; i < rows * 32; ++i) sums[i] = (float)i;
  if (is_q4) airc_multiply_q4(sums, block, rounded, rows);
  if (!is_q4) airc_multiply_q8(sums, block, rounded, rows);
  print_floats(sums, rows * 32);
}

/* Each 16-bit float, the ties beside it, and their neighbours. The scalar conversions say what is right. */
static int narrows_rightly(void) {
  for (uint32_t high = 0; high < 1u << 20; high += AIRC_LANES) {
    for (uint32_t low = 0; low < 3; ++low) {
      airc_bits bits = {0};
      for (int i = 0; i < AIRC_LANES; ++i) bits[i] = ((high + (uint32_t)i) << 12) + low - 1;
      const airc_vec x = (airc_vec)bits;
      const airc_u16s f16 = airc_vec_to_f16(x), bf16 = airc_vec_to_bf16(x);
      const airc_ints pairs = airc_pair(x, airc_vec_splat(1));
      for (int i = 0; i < AIRC_LANES; ++i) {
        const int is_right = x[i] == x[i] ? f16[i] == airc_f32_to_f16(x[i]) : (f16[i] & 0x7fff) > 0x7c00;
        /* A pair may flush a subnormal. */
        if ((bits[i] & 0x7f800000) != 0 && (uint32_t)pairs[i] != (bf16[i] | 0x3f800000u)) return 0;
        if (!is_right || bf16[i] != airc_f32_to_bf16(x[i])) return 0;
      }
    }
  }
  return 1;
}

AIRC_DEFINE_INTEGERS(few_bytes, int8_t, uint8_t, AIRC_LANES)
AIRC_DEFINE_INTEGERS(few_shorts, uint16_t, uint16_t, AIRC_LANES)
AIRC_DEFINE_INTEGERS(many_bytes, uint8_t, uint8_t, 4 * AIRC_LANES)

#define PRINT_MASKED(vector, type)                                                                          \
  for (int count = 1; count < (int)(sizeof(vector) / sizeof(type)); ++count) {                              \
    type from[64], to[64] = {0};                                                                            \
    for (int i = 0; i < 64; ++i) from[i] = (type)next();                                                    \
    const vector x = airc_masked_load(vector, from, count);                                                 \
    airc_masked_store(vector, to + 1, vector##_max(x, vector##_splat(9)), count);                           \
    for (int i = 0; i < (int)(sizeof x / sizeof x[0]); ++i) printf("%g %g\n", (double)x[i], (double)to[i]); \
  }

static void print_integers(void) {
  airc_ints x = {0};
  for (int i = 0; i < AIRC_LANES; ++i) x[i] = (int32_t)next();
  const airc_ints cast[] = {airc_ints_of_u8(airc_ints_to_u8(x)), airc_ints_of_i8(airc_ints_to_i8(x)),
                            airc_ints_of_u16(airc_ints_to_u16(x)), airc_ints_of_i16(airc_ints_to_i16(x))};
  for (int i = 0; i < 4 * AIRC_LANES; ++i) printf("%d\n", cast[i % 4][i / 4]);
  PRINT_MASKED(airc_vec, float)
  PRINT_MASKED(few_bytes, int8_t)
  PRINT_MASKED(few_shorts, uint16_t)
  PRINT_MASKED(many_bytes, uint8_t)
}

int main(void) {
  if (!narrows_rightly()) return 1;
  print_integers();
  for (int i = 0; i < 40; ++i) multiply(i % 2, i == 0 ? 127 : i == 1 ? 255 : i == 2 ? 129 : 0);
  for (int first = 0; first < 65536; first += AIRC_LANES) {
    airc_u16s halves = {0};
    float floats[2 * AIRC_LANES];
    for (int i = 0; i < AIRC_LANES; ++i) halves[i] = (uint16_t)(first + i);
    airc_vec_store(floats, airc_vec_of_f16(halves));
    airc_vec_store(floats + AIRC_LANES, airc_vec_of_bf16(halves));
    print_floats(floats, 2 * AIRC_LANES);
  }
  return 0;
}
