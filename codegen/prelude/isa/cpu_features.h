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

/* Whether it has all of these. A question that takes long is asked only if the answer matters. */
static inline int airc_has_features(int needed) {
  int found = AIRC_VECTORS;
#if defined(__x86_64__) && defined(__GNUC__)
  __builtin_cpu_init();
  found |= AIRC_SSE2;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found |= AIRC_AVX2;
  if (__builtin_cpu_supports("avx512bw")) found |= AIRC_AVX512BW;
  if (__builtin_cpu_supports("avx512vnni")) found |= AIRC_AVX512VNNI;
  if (__builtin_cpu_supports("avx512bf16")) found |= AIRC_AVX512BF16;
#if defined(__clang__) && __clang_major__ < 18
  if ((needed & ~found) == AIRC_AVXVNNI && (found & AIRC_AVX2) != 0) {
    unsigned leaf = 7, part = 1; /* Its __builtin_cpu_supports does not know the name. */
    __asm__("cpuid" : "+a"(leaf), "+c"(part) : : "rbx", "rdx");
    if ((leaf & 1U << 4) != 0) found |= AIRC_AVXVNNI;
  }
#else
  if (__builtin_cpu_supports("avxvnni")) found |= AIRC_AVXVNNI;
#endif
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
