/* What kernels on a CPU need beside arithmetic. */
#ifndef AIRC_THREADS_H_
#define AIRC_THREADS_H_

#define AIRC_KERNEL AIRC_LINKAGE AIRC_NOINLINE

/* The barrier needs gcc's atomics, and a system that schedules threads. Otherwise only OpenMP can supply a team. */
#if defined(__GNUC__) && (defined(__unix__) || defined(__APPLE__) || defined(_WIN32)) && !defined(__wasm__)
#define AIRC_OWN_BARRIER
#endif
#if defined(AIRC_OWN_BARRIER) || defined(_OPENMP)
#define AIRC_THREADS
#endif

/* Without threads a kernel needs no division to find its share, wherever its caller is compiled. */
#ifdef AIRC_THREADS
#define AIRC_TEAM(thread, threads) (void)0
#else
#define AIRC_TEAM(thread, threads) (void)((thread) = 0), (void)((threads) = 1)
#endif

/* Where the threads of one run meet. */
typedef struct airc_barrier {
  int arrived, round;
} airc_barrier;

#ifdef AIRC_OWN_BARRIER
#ifdef _WIN32
__declspec(dllimport) int __stdcall SwitchToThread(void); /* <windows.h> would bring thousands of macros. */
#define airc_yield SwitchToThread
#elif defined(__linux__) && defined(__x86_64__)
/* sched_yield, without the C library. A build without threads may have nothing but libm. */
static inline void airc_yield(void) {
  long number = 24;
  __asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11", "memory");
}
#elif defined(__linux__) && defined(__aarch64__)
static inline void airc_yield(void) { __asm__ volatile("mov x8, 124\n svc 0" : : : "x0", "x8", "memory"); }
#else
#include <sched.h>
#define airc_yield sched_yield
#endif

/* OpenMP's own barrier costs several times as much, and spins for a millisecond while the thread that it waits for may
 * have no core. This one soon offers its core to others. */
static __attribute__((noinline, unused)) void airc_meet(airc_barrier* barrier, int threads) {
  const int round = __atomic_load_n(&barrier->round, __ATOMIC_RELAXED);
  if (__atomic_add_fetch(&barrier->arrived, 1, __ATOMIC_ACQ_REL) == threads) {
    __atomic_store_n(&barrier->arrived, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&barrier->round, !round, __ATOMIC_RELEASE);
    return;
  }
  for (int spins = 256; __atomic_load_n(&barrier->round, __ATOMIC_ACQUIRE) == round;) {
    if (spins == 0) {
      airc_yield();
      continue;
    }
    --spins;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
  }
}

#define AIRC_BARRIER(barrier, threads) \
  if ((threads) > 1) airc_meet(barrier, (int)(threads));
#elif defined(_OPENMP)
/* A single thread must not wait: it may be inside a parallel region of the caller's. */
#define AIRC_BARRIER(barrier, threads)  \
  if ((void)(barrier), (threads) > 1) { \
    _Pragma("omp barrier")              \
  }
#else
#define AIRC_BARRIER(barrier, threads) (void)(barrier);
#endif

#endif
