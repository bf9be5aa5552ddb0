/* Loads and stores of a vector's first `count` lanes, which are at least one. No other memory is touched. A load fills
 * the other lanes with copies of the first, so they meet no value that the active ones do not. */
#ifndef AIRC_MASKS_H_
#define AIRC_MASKS_H_

#ifndef AIRC_VECTOR_H_
#include "vector.h"
#endif

#define airc_masked_load(type, from, count)                                             \
  __extension__({                                                                       \
    type airc_part = type##_splat(*(from));                                             \
    airc_move_lanes(&airc_part, from, sizeof airc_part, sizeof airc_part[0], count, 1); \
    airc_part;                                                                          \
  })

#define airc_masked_store(type, to, x, count)                                         \
  __extension__({                                                                     \
    const type airc_part = x;                                                         \
    airc_move_lanes(to, &airc_part, sizeof airc_part, sizeof airc_part[0], count, 0); \
  })

/* The vector has `bytes` bytes. It is `to` if `loads`, and else `from`. */
AIRC_VEC_FN void airc_move_lanes(void* to, const void* from, size_t bytes, size_t size, int64_t count, int loads) {
#if AIRC_LANES == 16 && defined(__AVX512BW__) && defined(__AVX512VL__)
  const uint64_t mask = ((uint64_t)1 << (size * (size_t)count)) - 1;
#define AIRC_MOVE(bits)                                                  \
  if (bytes == (bits) / 8) {                                             \
    char __attribute__((vector_size((bits) / 8))) x;                     \
    memcpy(&x, loads ? to : from, sizeof x);                             \
    if (loads) x = __builtin_ia32_loaddquqi##bits##_mask(from, x, mask); \
    if (loads) memcpy(to, &x, sizeof x);                                 \
    if (!loads) __builtin_ia32_storedquqi##bits##_mask(to, x, mask);     \
    return;                                                              \
  }
  AIRC_MOVE(512)
  AIRC_MOVE(256)
  AIRC_MOVE(128)
#elif AIRC_LANES == 8 && defined(__AVX2__)
  /* AMD's masked stores are slow, so a store of a known size takes plain ones. */
  if (size == 4 && (loads || !__builtin_constant_p(count))) {
    const airc_mask lanes = {0, 1, 2, 3, 4, 5, 6, 7}, mask = lanes < (int32_t)count;
    airc_vec x;
    memcpy(&x, loads ? to : from, sizeof x);
    if (loads) x = airc_vec_select(mask, __builtin_ia32_maskloadps256(from, mask), x);
    if (loads) memcpy(to, &x, sizeof x);
    if (!loads) __builtin_ia32_maskstoreps256(to, mask, x);
    return;
  }
#endif
  (void)loads;
  /* In pieces of known sizes, since a call would cost the kernel its registers. */
  size_t done = 0;
#pragma GCC unroll 6
  for (size_t piece = 32; piece > 0; piece /= 2) {
    if (piece >= bytes || piece < size || (size * (size_t)count & piece) == 0) continue;
    memcpy((char*)to + done, (const char*)from + done, piece);
    done += piece;
  }
}

#endif
