/* Writes the positions of the `count` least of `length` keys, in order. Of equal keys, the earlier comes first. It
 * keeps them in a heap where they are to end up, so it takes length * log(count) steps and no other memory. */
#ifndef AIRC_SORT_H_
#define AIRC_SORT_H_

#ifndef AIRC_FN
#include "scalar.h"
#endif

AIRC_FN int airc_ranks_after(const int64_t* keys, int64_t step, int64_t a, int64_t b) {
  return keys[a * step] > keys[b * step] || (keys[a * step] == keys[b * step] && a > b);
}

/* Puts `position` into the hole at `at`, or as far below it as it belongs. */
AIRC_FN void airc_sift(int64_t* heap, const int64_t* keys, int64_t size, int64_t step, int64_t key_step, int64_t at,
                       int64_t position) {
  for (int64_t child = 2 * at + 1; child < size; at = child, child = 2 * at + 1) {
    if (child + 1 < size && airc_ranks_after(keys, key_step, heap[(child + 1) * step], heap[child * step])) ++child;
    if (!airc_ranks_after(keys, key_step, heap[child * step], position)) break;
    heap[at * step] = heap[child * step];
  }
  heap[at * step] = position;
}

AIRC_FN void airc_sort_row(int64_t* order, const int64_t* keys, int64_t count, int64_t length, int64_t step,
                           int64_t key_step) {
  for (int64_t at = count; at-- > 0;) airc_sift(order, keys, count, step, key_step, at, at);
  for (int64_t next = count; next < length && count > 0; ++next) {
    if (airc_ranks_after(keys, key_step, order[0], next)) airc_sift(order, keys, count, step, key_step, 0, next);
  }
  for (int64_t size = count; size-- > 1;) {
    const int64_t last = order[size * step];
    order[size * step] = order[0];
    airc_sift(order, keys, size, step, key_step, 0, last);
  }
}

#endif
