/* A block's threads sort one row together. */
typedef struct __align__(16) airc_ranked {
  int64_t key, position;
}
airc_ranked;

/* A bitonic network whose comparators all point the same way, so that it takes any length. */
AIRC_DEVICE_FN void airc_bitonic_sort(airc_ranked* items, int64_t length) {
  for (int64_t size = 2; size / 2 < length; size *= 2) {
    for (int64_t gap = size / 2; gap > 0; gap /= 2) {
      __syncthreads();
      for (int64_t pair = threadIdx.x;; pair += blockDim.x) {
        const int64_t low = 2 * pair - (pair & (gap - 1)), high = gap == size / 2 ? low ^ (size - 1) : low + gap;
        if (low >= length) break;
        if (high >= length) continue;
        const airc_ranked a = items[low], b = items[high];
        if (a.key < b.key || (a.key == b.key && a.position < b.position)) continue;
        items[low] = b;
        items[high] = a;
      }
    }
  }
  __syncthreads();
}

/* Writes the positions of the `count` least of `length` keys, in order. Of equal keys, the earlier comes first. `work`
 * has room for `room` pairs of words: all the keys, or more than `count`. Each round sorts the least so far together
 * with the next keys. */
AIRC_DEVICE_FN void airc_sort_in_block(int64_t* order, const int64_t* keys, int64_t* work, int64_t count,
                                       int64_t length, int64_t room, int64_t step, int64_t key_step) {
  airc_ranked* const items = (airc_ranked*)work;
  for (int64_t next = 0; next < length;) {
    const int64_t kept = airc_min_i64(next, count), added = airc_min_i64(room - kept, length - next);
    for (int64_t i = threadIdx.x; i < added; i += blockDim.x) items[kept + i] = {keys[(next + i) * key_step], next + i};
    airc_bitonic_sort(items, kept + added);
    next += added;
  }
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) order[i * step] = items[i].position;
}
