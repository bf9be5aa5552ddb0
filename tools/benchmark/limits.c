/* Prints this machine's FMA peak and read bandwidth as JSON, for OMP_NUM_THREADS threads. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

/* Enough independent sums to hide an FMA's latency, and few enough to stay in registers. */
#if defined(__aarch64__)
#define SUMS 24
#else
#define SUMS 12
#endif

enum { STEPS = 10000000, TRIALS = 8, STREAMS = 4 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

static const size_t buffer_bytes = (size_t)1 << 30; /* Far larger than any cache. */

/* Volatile, so that the compiler can neither compute the loops nor drop them. */
static volatile float factor = 0.5f;

static void keep(vector value) {
  volatile vector sink = value;
  (void)sink;
}

static void multiply_add(void) {
  const vector scale = (vector){0} + factor;
  vector sums[SUMS];
#pragma GCC unroll 24
  for (int i = 0; i < SUMS; ++i) sums[i] = (vector){0} + factor;
  for (int step = 0; step < STEPS; ++step) {
#pragma GCC unroll 24
    for (int i = 0; i < SUMS; ++i) sums[i] = sums[i] * scale + scale;
  }
#pragma GCC unroll 24
  for (int i = 0; i < SUMS; ++i) keep(sums[i]);
}

/* Several streams at once read faster than one. */
static void read_all(const vector* data, size_t count) {
  const size_t length = count / STREAMS;
  vector sums[STREAMS] = {{0}};
  for (size_t at = 0; at < length; ++at) {
#pragma GCC unroll 4
    for (int i = 0; i < STREAMS; ++i) sums[i] += data[i * length + at];
  }
#pragma GCC unroll 4
  for (int i = 0; i < STREAMS; ++i) keep(sums[i]);
}

int main(void) {
  const int threads = omp_get_max_threads();
  const size_t share = buffer_bytes / sizeof(vector) / threads;
  vector* buffer = aligned_alloc(sizeof(vector), buffer_bytes);
  if (!buffer) {
    perror("limits");
    return 1;
  }
#pragma omp parallel
  memset(buffer + omp_get_thread_num() * share, 0x3c, share * sizeof(vector));

  double fma_seconds = 1e9, read_seconds = 1e9;
  for (int trial = 0; trial < TRIALS; ++trial) {
    const double start = omp_get_wtime();
#pragma omp parallel
    multiply_add();
    const double middle = omp_get_wtime();
#pragma omp parallel
    read_all(buffer + omp_get_thread_num() * share, share);
    const double end = omp_get_wtime();
    if (middle - start < fma_seconds) fma_seconds = middle - start;
    if (end - middle < read_seconds) read_seconds = end - middle;
  }
  printf("{\"flops_per_s\": %g, \"bytes_per_s\": %g}\n", 2.0 * LANES * SUMS * STEPS * threads / fma_seconds,
         (double)buffer_bytes / read_seconds);
  free(buffer);
  return 0;
}
