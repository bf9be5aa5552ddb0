#include "codegen/target/features.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "codegen/prelude/isa/tile_permission.h"

namespace air::codegen::feature {
namespace {

uint64_t Ask_processor() {
  uint64_t features = VECTORS;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) features |= AVX2;
  if (__builtin_cpu_supports("avx512bw")) features |= AVX512BW;
  if (__builtin_cpu_supports("avx512vnni")) features |= AVX512VNNI;
  if (__builtin_cpu_supports("avx512bf16")) features |= AVX512BF16;
  // Before version 18, clang's __builtin_cpu_supports does not know it.
  unsigned leaf = 0;
  unsigned unused = 0;
  if (__get_cpuid_count(7, 1, &leaf, &unused, &unused, &unused) != 0 && (leaf & bit_AVXVNNI) != 0) features |= AVXVNNI;
  if (airc_request_tiles() != 0) features |= AMX;
#elif defined(__aarch64__)
  features |= NEON;
#if defined(__linux__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) features |= NEON_DOT;
  if (Has_all(getauxval(AT_HWCAP2), HWCAP2_I8MM | HWCAP2_BF16)) features |= I8MM;
#elif defined(__APPLE__) || defined(__ARM_FEATURE_DOTPROD)
  features |= NEON_DOT;  // Every Mac has the dot product.
#endif
#endif
  return features;
}

}  // namespace

uint64_t Host_features() {
  static const uint64_t features = Ask_processor();
  return features;
}

}  // namespace air::codegen::feature
