/* Asks the processor for its instructions. The compiler asks the same way for --cpu native. */
#ifndef AIRC_CPU_FEATURES_H_
#define AIRC_CPU_FEATURES_H_

#ifndef AIRC_TILE_PERMISSION_H_
#include "tile_permission.h"
#endif
#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

enum {
  AIRC_VECTORS = 1 << 0,
  AIRC_AVX2 = 1 << 1,
  AIRC_AVX512BW = 1 << 2,
  AIRC_AVX512VNNI = 1 << 3,
  AIRC_NEON = 1 << 4,
  AIRC_NEON_DOT = 1 << 5,
  AIRC_AVXVNNI = 1 << 8,
  AIRC_AVX512BF16 = 1 << 9,
  AIRC_AMX = 1 << 10,
  AIRC_I8MM = 1 << 11,
  AIRC_SSE2 = 1 << 14
};

#if defined(__x86_64__) && defined(__GNUC__)
/* What asks must not itself use AVX, whatever the file is compiled with. */
#define AIRC_ASKS static __attribute__((target("no-avx"), noinline, unused))

typedef struct airc_leaf {
  unsigned a, b, c, d;
} airc_leaf;

AIRC_ASKS airc_leaf airc_cpuid(unsigned leaf, unsigned part) {
  airc_leaf words = {leaf, 0, part, 0};
  __asm__("cpuid" : "+a"(words.a), "=b"(words.b), "+c"(words.c), "=d"(words.d));
  return words;
}

/* This takes microseconds in a virtual machine. */
AIRC_ASKS int airc_ask_cpuid(void) {
  const unsigned fma_and_saving = 1U << 12 | 1U << 27;
  unsigned saved = 0; /* The registers that the system saves. */
  if (airc_cpuid(0, 0).a < 7 || (~airc_cpuid(1, 0).c & fma_and_saving) != 0) return AIRC_SSE2;
  __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "rdx");
  const airc_leaf first = airc_cpuid(7, 0);
  const unsigned second = first.a >= 1 ? airc_cpuid(7, 1).a : 0;
  if ((saved & 6) != 6 || (first.b & 1U << 5) == 0) return AIRC_SSE2;
  const int narrow = AIRC_SSE2 | AIRC_AVX2 | ((second & 1U << 4) != 0 ? AIRC_AVXVNNI : 0);
  if ((saved & 0xe0) != 0xe0 || (first.b & 1U << 30) == 0) return narrow;
  return narrow | AIRC_AVX512BW | ((first.c & 1U << 11) != 0 ? AIRC_AVX512VNNI : 0) |
         ((second & 1U << 5) != 0 ? AIRC_AVX512BF16 : 0);
}

/* The C compiler's runtime remembers the answers. zig's finds no feature at all, and before version 18 clang does not
 * know AVX-VNNI. AIRC_REMEMBER_CPU spares those the repeated question, at the cost of one mutable global. */
AIRC_ASKS int airc_x86_features(int needed) {
#ifdef AIRC_REMEMBER_CPU
  static int known;
  int found = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (found == 0) __atomic_store_n(&known, found = airc_ask_cpuid(), __ATOMIC_RELAXED);
#else
  int found = AIRC_SSE2;
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("sse2")) return airc_ask_cpuid();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found |= AIRC_AVX2;
  if (__builtin_cpu_supports("avx512bw")) found |= AIRC_AVX512BW;
  if (__builtin_cpu_supports("avx512vnni")) found |= AIRC_AVX512VNNI;
#if __GNUC__ >= 11 || (defined(__clang__) && __clang_major__ >= 18)
  if (__builtin_cpu_supports("avx512bf16")) found |= AIRC_AVX512BF16;
  if (__builtin_cpu_supports("avxvnni")) found |= AIRC_AVXVNNI;
#else
  if ((needed & ~found & (AIRC_AVXVNNI | AIRC_AVX512BF16)) != 0 && (found & AIRC_AVX2) != 0) return airc_ask_cpuid();
#endif
#endif
  (void)needed;
  return found;
}
#elif defined(__GNUC__)
#define AIRC_ASKS static __attribute__((noinline, unused))
#else
#define AIRC_ASKS static inline
#endif

/* Whether it has all of these. A question that takes long is asked only if the answer matters. */
AIRC_ASKS int airc_has_features(int needed) {
  int found = AIRC_VECTORS;
#if defined(__x86_64__) && defined(__GNUC__)
  found |= airc_x86_features(needed);
  if ((needed & ~found) == AIRC_AMX && airc_request_tiles() != 0) found |= AIRC_AMX;
#elif defined(__aarch64__)
  found |= AIRC_NEON;
#if defined(__linux__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) found |= AIRC_NEON_DOT;
  if ((~getauxval(AT_HWCAP2) & (HWCAP2_I8MM | HWCAP2_BF16)) == 0) found |= AIRC_I8MM;
#elif defined(__APPLE__) || defined(__ARM_FEATURE_DOTPROD)
  found |= AIRC_NEON_DOT; /* Every Mac has the dot product. */
#endif
#endif
  return (needed & ~found) == 0;
}

#endif
