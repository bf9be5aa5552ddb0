/* The weights file. It is little-endian, its size is a multiple of 64, and it opens with this header:
 *
 *    0  "AIRCWTS\0"
 *    8  uint32 version
 *   12  uint32 zero
 *   16  uint64 size of the whole file
 *   24  uint64 checksum of the bytes after the header
 *   32  zeros, up to 64
 */
#ifndef AIRC_WEIGHTS_H_
#define AIRC_WEIGHTS_H_

#ifndef AIRC_FN
#include "scalar.h"
#endif

#define AIRC_WEIGHTS_HEADER_SIZE 64
#define AIRC_WEIGHTS_VERSION 1
#define AIRC_CHECKSUM_SEED UINT64_C(0x6a09e667f3bcc908) /* the fraction of sqrt(2) */

/* Folds `size` bytes, a multiple of 8, into a state that starts as AIRC_CHECKSUM_SEED. Every step is invertible, so
 * damage to one word always shows. It is no defence against forgery. */
AIRC_FN uint64_t airc_checksum(uint64_t state, const void* data, size_t size) {
  const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15); /* the fraction of the golden ratio */
  for (size_t i = 0; i < size / 8; ++i) {
    uint64_t word;
    memcpy(&word, (const unsigned char*)data + 8 * i, 8);
    word = (word ^ (word >> 32)) * odd; /* a product alone would not spread a sign bit */
    state = (((state << 27) | (state >> 37)) + word) * odd;
  }
  return state;
}

AIRC_FN void airc_write_weights_header(unsigned char* header, uint64_t size, uint64_t checksum) {
  memset(header, 0, AIRC_WEIGHTS_HEADER_SIZE);
  memcpy(header, "AIRCWTS", 8);
  header[8] = AIRC_WEIGHTS_VERSION;
  for (int i = 0; i < 8; ++i) {
    header[16 + i] = (unsigned char)(size >> (8 * i));
    header[24 + i] = (unsigned char)(checksum >> (8 * i));
  }
}

/* Whether this is the expected file, judged by its size and header alone. */
AIRC_FN int airc_weights_match(const void* weights, size_t size, uint64_t expected_size, uint64_t expected_checksum) {
  unsigned char expected[AIRC_WEIGHTS_HEADER_SIZE];
  int difference = 0;
  if (weights == NULL || size != expected_size || size < sizeof expected) return 0;
  airc_write_weights_header(expected, expected_size, expected_checksum);
  /* CUDA has no memcmp on the device. */
  for (size_t i = 0; i < sizeof expected; ++i) difference |= expected[i] ^ ((const unsigned char*)weights)[i];
  return difference == 0;
}

#endif
