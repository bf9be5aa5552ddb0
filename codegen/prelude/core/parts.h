/* This file can be compiled whole, or in N parts that each have a share of the kernels: once for each I from 0 to N -
 * 1, with -DAIRC_PARTS=N -DAIRC_PART=I. Part 0 has all else. Parts past AIRC_MOST_PARTS are empty. */
#ifndef AIRC_PARTS
#define AIRC_PARTS 1
#define AIRC_PART 0
#endif
#define AIRC_USED_PARTS (AIRC_PARTS < AIRC_MOST_PARTS ? AIRC_PARTS : AIRC_MOST_PARTS)
#define AIRC_IN_PART(rank) ((rank) % AIRC_USED_PARTS == AIRC_PART)

#if AIRC_USED_PARTS == 1
#define AIRC_LINKAGE static
#elif defined(__GNUC__) && !defined(_WIN32)
#define AIRC_LINKAGE __attribute__((visibility("hidden")))
#else
#define AIRC_LINKAGE
#endif

/* Kernels and the pieces of a long sequence stay out of line: they compile faster so, and a profiler can tell them
 * apart. */
#ifdef __GNUC__
#define AIRC_NOINLINE __attribute__((noinline))
#else
#define AIRC_NOINLINE
#endif
#define AIRC_APART static AIRC_NOINLINE

#define AIRC_PASS_ON(call)                 \
  do {                                     \
    const model_status status = (call);    \
    if (status != MODEL_OK) return status; \
  } while (0)
