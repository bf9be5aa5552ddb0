/* Prints what the prelude's functions give, so that builds for different processors can be compared. */
#include <stdio.h>

#include "blocks.h"
#include "blocks_avx2.h"
#include "blocks_avx512.h"
#include "blocks_neon.h"
#include "vector.h"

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

int main(void) {
  for (int i = 0; i < 40; ++i) multiply(i % 2, i == 0 ? 127 : i == 1 ? 255 : i == 2 ? 129 : 0);
  for (int first = 0; first < 65536; first += AIRC_LANES) {
    uint16_t halves[AIRC_LANES];
    float floats[2 * AIRC_LANES];
    for (int i = 0; i < AIRC_LANES; ++i) halves[i] = (uint16_t)(first + i);
    airc_vec_store(floats, airc_vec_load_f16(halves));
    airc_vec_store(floats + AIRC_LANES, airc_vec_load_bf16(halves));
    print_floats(floats, 2 * AIRC_LANES);
  }
  return 0;
}
