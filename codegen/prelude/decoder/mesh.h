/* How work is cut among ranks. */
#ifndef AIRC_MESH_H_
#define AIRC_MESH_H_

#ifndef AIRC_FN
#include "../core/scalar.h"
#endif

/* A stage reads all its weights for each microbatch, and with fewer rows than this it would only wait for memory. */
#ifndef AIRC_MIN_MICROBATCH
#define AIRC_MIN_MICROBATCH 8
#endif

/* Where part `place` of `parts` starts, when `total` is cut at multiples of `unit`. */
AIRC_FN int64_t airc_cut(int64_t total, int64_t parts, int64_t unit, int64_t place) {
  const int64_t units = (total + unit - 1) / unit, over = units % parts;
  const int64_t start = unit * (place * (units / parts) + (place < over ? place : over));
  return start < total ? start : total;
}

/* How many of `rows` go through a pipeline together. With four pieces for each stage, a stage is idle for under a fifth
 * of the time. */
AIRC_FN int64_t airc_microbatch(int64_t rows, int64_t stages, int64_t limit) {
  const int64_t even = stages == 1 ? rows : (rows + 4 * stages - 1) / (4 * stages);
  const int64_t size = even > AIRC_MIN_MICROBATCH ? even : AIRC_MIN_MICROBATCH;
  return size < limit ? size : limit;
}

#endif
