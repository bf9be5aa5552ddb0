/* What kernels on a CPU need beside arithmetic. */
#ifndef AIRC_THREADS_H_
#define AIRC_THREADS_H_

/* Kernels stay out of line: they compile faster so, and a profiler can tell them apart. */
#ifdef __GNUC__
#define AIRC_KERNEL static __attribute__((noinline))
#else
#define AIRC_KERNEL static
#endif

/* A single thread must not wait: it may be inside a parallel region of the caller's. */
#ifdef _OPENMP
#define AIRC_BARRIER(threads) \
  if ((threads) > 1) {        \
    _Pragma("omp barrier")    \
  }
#else
#define AIRC_BARRIER(threads)
#endif

#endif
