/* Whether this processor has the instructions that the file was compiled with. The compiler may use them anywhere, so
 * each function of the interface asks before it does anything else. */
#ifndef AIRC_PROCESSOR_H_
#define AIRC_PROCESSOR_H_

#if defined(__x86_64__) && defined(__AVX2__) && defined(__GNUC__)
/* Marks such a function. Otherwise even its way out may have a vzeroupper. */
#define AIRC_GATE __attribute__((target("no-avx")))
#endif

enum {
  airc_compiled_features = AIRC_VECTORS
#ifdef AIRC_GATE
                           | AIRC_AVX2
#ifdef __AVXVNNI__
                           | AIRC_AVXVNNI
#endif
#ifdef __AVX512BW__
                           | AIRC_AVX512BW
#endif
#ifdef __AVX512VNNI__
                           | AIRC_AVX512VNNI
#endif
#ifdef __AVX512BF16__
                           | AIRC_AVX512BF16
#endif
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD) && defined(__linux__)
                           | AIRC_NEON_DOT
#if defined(__ARM_FEATURE_MATMUL_INT8) && defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
                           | AIRC_I8MM
#endif
#endif
};

#define airc_processor_fits() ((int)airc_compiled_features == AIRC_VECTORS || airc_has_features(airc_compiled_features))

#ifndef AIRC_GATE
#define AIRC_GATE
#endif

#endif
