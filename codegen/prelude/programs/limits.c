/* Loops that reach a machine's peak of multiply-adds and its read bandwidth, for the caller to time. */
#include <stddef.h>
#ifdef AIRC_PTHREADS
#include <pthread.h>
#endif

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

enum { STEPS = 5000000, STREAMS = 4 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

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

/* One thread's share. Without data it multiplies and adds. */
typedef struct task {
  const vector* data;
  size_t count;
} task;

static void* work(void* own) {
  const task* const share = own;
  if (share->data == NULL) {
    multiply_add();
  } else {
    read_all(share->data, share->count);
  }
  return NULL;
}

static void on_threads(const vector* data, size_t share, int threads) {
  task tasks[threads];
  for (int i = 0; i < threads; ++i) tasks[i] = (task){data == NULL ? NULL : data + (size_t)i * share, share};
#ifdef AIRC_PTHREADS
  pthread_t others[threads];
  int started = 0;
  while (started + 1 < threads && pthread_create(&others[started], NULL, work, &tasks[started]) == 0) ++started;
  for (int i = started; i < threads; ++i) work(&tasks[i]);
  while (started > 0) pthread_join(others[--started], NULL);
#else
#ifdef _OPENMP
#pragma omp parallel for num_threads(threads)
#endif
  for (int i = 0; i < threads; ++i) work(&tasks[i]);
#endif
}

/* Returns the FLOPs that it has done. */
double airc_multiply_add(int threads) {
  on_threads(NULL, 0, threads);
  return 2.0 * LANES * SUMS * STEPS * threads;
}

/* `data` is aligned to 64 bytes. */
void airc_read(const void* data, size_t bytes, int threads) {
  on_threads(data, bytes / sizeof(vector) / (size_t)threads, threads);
}
