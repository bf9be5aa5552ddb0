/* The write counters of a --checked build. Each thread keeps its own copy, so all of them stop at the same launch. */
#ifndef AIRC_VERSIONS_H_
#define AIRC_VERSIONS_H_

#include <stdint.h>

/* The bytes of a buffer in the workspace; an output has none there. */
typedef struct airc_storage {
  int64_t offset, bytes;
  uint32_t version;
} airc_storage;

AIRC_FN void airc_track(airc_storage* storage, int64_t offset, int64_t bytes) {
  storage->offset = offset;
  storage->bytes = bytes;
}

/* Counts a write to one storage against every other that shares a byte with it. */
AIRC_APART void airc_bump_neighbours(airc_storage* storages, int count, int written) {
  const airc_storage own = storages[written];
  for (int i = 0; i < count; ++i) {
    airc_storage* other = &storages[i];
    const int overlaps = other->offset < own.offset + own.bytes && own.offset < other->offset + other->bytes;
    if (i != written && overlaps && own.bytes > 0 && other->bytes > 0) ++other->version;
  }
}

#endif
