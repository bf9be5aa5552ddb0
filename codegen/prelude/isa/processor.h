/* Whether this processor has the instructions that the file was compiled with. The compiler may use them anywhere, so
 * each function of the interface asks before it does anything else. */
#ifndef AIRC_PROCESSOR_H_
#define AIRC_PROCESSOR_H_

#if defined(__x86_64__) && defined(__AVX2__) && defined(__GNUC__) && !defined(__CUDACC__)
/* Marks such a function. Otherwise even its way out may have a vzeroupper. */
#define AIRC_GATE __attribute__((target("no-avx")))

static AIRC_GATE __attribute__((noinline)) int airc_processor_fits(void) {
  __builtin_cpu_init();
#if defined(__AVXVNNI__) && defined(__clang__) && __clang_major__ < 18
  unsigned leaf = 7, part = 1; /* Its __builtin_cpu_supports does not know the name. */
  __asm__("cpuid" : "+a"(leaf), "+c"(part) : : "rbx", "rdx");
  if ((leaf & 1u << 4) == 0) return 0;
#elif defined(__AVXVNNI__)
  if (!__builtin_cpu_supports("avxvnni")) return 0;
#endif
  return __builtin_cpu_supports("avx2")
#ifdef __FMA__
         && __builtin_cpu_supports("fma")
#endif
#ifdef __AVX512F__
         && __builtin_cpu_supports("avx512f")
#endif
#ifdef __AVX512BW__
         && __builtin_cpu_supports("avx512bw")
#endif
#ifdef __AVX512VNNI__
         && __builtin_cpu_supports("avx512vnni")
#endif
#ifdef __AVX512BF16__
         && __builtin_cpu_supports("avx512bf16")
#endif
      ;
}
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD) && defined(__linux__) && !defined(__CUDACC__)
#include <sys/auxv.h>
static __attribute__((noinline)) int airc_processor_fits(void) {
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0
#ifdef __ARM_FEATURE_MATMUL_INT8
         && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0
#endif
#ifdef __ARM_FEATURE_BF16_VECTOR_ARITHMETIC
         && (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0
#endif
      ;
}
#else
#define airc_processor_fits() 1
#endif

#ifndef AIRC_GATE
#define AIRC_GATE
#endif

#endif
