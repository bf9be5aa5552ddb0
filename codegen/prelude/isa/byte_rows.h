/* The dots of one or four staged rows, which lie `depth` apart, with a column of bytes. Their sums lie `stride` apart,
 * and start from 0 unless `adds` is set. The table of instructions says what must divide the depth. The rows are
 * aligned to 8 bytes, and the column to 4 where 4 divides its depth. Where an instruction is lacking, its loop is
 * portable. */
#ifndef AIRC_BYTE_ROWS_H_
#define AIRC_BYTE_ROWS_H_

#ifndef AIRC_SCALAR_H_
#include "scalar.h"
#endif

#define AIRC_ROWS(name, type) \
  AIRC_FN void airc_##name(int32_t* sums, const type* rows, const int8_t* column, int depth, int stride, int adds)

/* They are unsigned, so that they may wrap. */
#define AIRC_FOUR_SUMS                                                              \
  uint32_t a = adds ? (uint32_t)sums[0] : 0, b = adds ? (uint32_t)sums[stride] : 0, \
           c = adds ? (uint32_t)sums[2 * stride] : 0, d = adds ? (uint32_t)sums[3 * stride] : 0
#define AIRC_STORE_FOUR_SUMS \
  sums[0] = (int32_t)a, sums[stride] = (int32_t)b, sums[2 * stride] = (int32_t)c, sums[3 * stride] = (int32_t)d

/* The weight of step k lies at `position`. */
#define AIRC_PORTABLE_ROWS(name, type, count, position)                                            \
  AIRC_ROWS(name, type) {                                                                          \
    for (int row = 0; row < (count); ++row) {                                                      \
      uint32_t sum = adds ? (uint32_t)sums[row * stride] : 0;                                      \
      for (int k = 0; k < depth; ++k) sum += (uint32_t)(rows[row * depth + k] * column[position]); \
      sums[row * stride] = (int32_t)sum;                                                           \
    }                                                                                              \
  }

#define AIRC_TERM(k) (uint32_t)(rows[k] * column[k])

AIRC_ROWS(mla_row, int16_t) {
  uint32_t sum = adds ? (uint32_t)*sums : 0;
  (void)stride;
  for (const int8_t* end = column + depth; column != end; column += 8, rows += 8) {
    sum = sum + AIRC_TERM(0) + AIRC_TERM(1) + AIRC_TERM(2) + AIRC_TERM(3);
    sum = sum + AIRC_TERM(4) + AIRC_TERM(5) + AIRC_TERM(6) + AIRC_TERM(7);
  }
  *sums = (int32_t)sum;
}

AIRC_ROWS(mla_rows, int16_t) {
  AIRC_FOUR_SUMS;
  for (const int8_t* end = column + depth; column != end; column += 2, rows += 2) {
    const int32_t first = column[0], second = column[1];
    a = a + (uint32_t)(rows[0] * first) + (uint32_t)(rows[1] * second);
    b = b + (uint32_t)(rows[depth] * first) + (uint32_t)(rows[depth + 1] * second);
    c = c + (uint32_t)(rows[2 * depth] * first) + (uint32_t)(rows[2 * depth + 1] * second);
    d = d + (uint32_t)(rows[3 * depth] * first) + (uint32_t)(rows[3 * depth + 1] * second);
  }
  AIRC_STORE_FOUR_SUMS;
}

#if defined(__ARM_FEATURE_DSP) && defined(__GNUC__) && !defined(__aarch64__)
/* Four weights in a register, times the four elements in two others. */
#define AIRC_SMLAD_QUAD(weights, low, high)      \
  "sxtb16 r12, " weights "\n smlad %[sum], " low \
  ", r12, %[sum]\n"                              \
  "sxtb16 r12, " weights ", ror #8\n smlad %[sum], " high ", r12, %[sum]\n"

AIRC_ROWS(smlad_row, int16_t) {
  int32_t sum = adds ? *sums : 0;
  (void)stride;
  __asm__(
      "1: ldm %[column]!, {r4, r5, r8, r10}\n"
      "ldm %[rows]!, {r0-r3}\n" AIRC_SMLAD_QUAD("r4", "r0", "r1")
          AIRC_SMLAD_QUAD("r5", "r2", "r3") "ldm %[rows]!, {r0-r3}\n" AIRC_SMLAD_QUAD("r8", "r0", "r1")
              AIRC_SMLAD_QUAD("r10", "r2", "r3") "subs %[depth], %[depth], #16\n bne 1b"
      : [sum] "+r"(sum), [rows] "+r"(rows), [column] "+r"(column), [depth] "+r"(depth)
      :
      : "r0", "r1", "r2", "r3", "r4", "r5", "r8", "r10", "r12", "cc", "memory");
  *sums = sum;
}

typedef uint32_t __attribute__((may_alias)) airc_four_bytes;
typedef uint64_t __attribute__((may_alias)) airc_four_shorts;

AIRC_FN uint32_t airc_smlad_quad(uint32_t sum, const int16_t* row, uint32_t low, uint32_t high) {
  __asm__("smlad %0, %Q1, %2, %0\n smlad %0, %R1, %3, %0"
          : "+&r"(sum)
          : "r"(*(const airc_four_shorts*)(const void*)row), "r"(low), "r"(high));
  return sum;
}

AIRC_ROWS(smlad_rows, int16_t) {
  AIRC_FOUR_SUMS;
#pragma GCC unroll 4
  for (int k = 0; k < depth; k += 4) {
    uint32_t low, high = *(const airc_four_bytes*)(const void*)(column + k);
    __asm__("sxtb16 %0, %1\n sxtb16 %1, %1, ror #8" : "=&r"(low), "+r"(high));
    a = airc_smlad_quad(a, rows + k, low, high);
    b = airc_smlad_quad(b, rows + depth + k, low, high);
    c = airc_smlad_quad(c, rows + 2 * depth + k, low, high);
    d = airc_smlad_quad(d, rows + 3 * depth + k, low, high);
  }
  AIRC_STORE_FOUR_SUMS;
}
#else
AIRC_PORTABLE_ROWS(smlad_row, int16_t, 1, (k & ~3) | (k & 1) << 1 | (k & 2) >> 1)
AIRC_PORTABLE_ROWS(smlad_rows, int16_t, 4, (k & ~3) | (k & 1) << 1 | (k & 2) >> 1)
#endif

#if defined(__ARM_FEATURE_MVE) && defined(AIRC_HELIUM_H_)
/* gcc would copy the rows to the stack ahead of the columns' loop, and compute each address anew. */
AIRC_HELIUM_FN int8x16_t airc_next_bytes(const int8_t** from) {
  int8x16_t bytes;
  __asm__ volatile("vldrb.8 %q0, [%1], #16" : "=w"(bytes), "+r"(*from) : : "memory");
  return bytes;
}

#define AIRC_VMLADAVA(sum, row) sum = (uint32_t)vmladavaq_s8((int32_t)sum, airc_next_bytes(&row), weights)

AIRC_ROWS(vmladava_row, int8_t) {
  uint32_t sum = adds ? (uint32_t)*sums : 0;
  (void)stride;
#pragma GCC unroll 8
  for (int k = 0; k < depth; k += 16) {
    const int8x16_t weights = airc_next_bytes(&column);
    AIRC_VMLADAVA(sum, rows);
  }
  *sums = (int32_t)sum;
}

AIRC_ROWS(vmladava_rows, int8_t) {
  AIRC_FOUR_SUMS;
  const int8_t *second = rows + depth, *third = second + depth, *fourth = third + depth;
#pragma GCC unroll 4
  for (int k = 0; k < depth; k += 16) {
    const int8x16_t weights = airc_next_bytes(&column);
    AIRC_VMLADAVA(a, rows), AIRC_VMLADAVA(b, second), AIRC_VMLADAVA(c, third), AIRC_VMLADAVA(d, fourth);
  }
  AIRC_STORE_FOUR_SUMS;
}
#else
AIRC_PORTABLE_ROWS(vmladava_row, int8_t, 1, k)
AIRC_PORTABLE_ROWS(vmladava_rows, int8_t, 4, k)
#endif

#endif
