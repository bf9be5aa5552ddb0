#include "codegen/target.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include <array>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "codegen/target/features.h"

namespace air::codegen {
namespace {

using namespace feature;

constexpr int64_t KIB = 1024;
constexpr uint64_t X86_256 = VECTORS | AVX2;
constexpr uint64_t X86_512 = X86_256 | AVX512BW;

// Of the presets that a processor can run, the fastest is the last.
// clang-format off
constexpr auto TARGETS = std::to_array<TARGET>({
  // name         CUDA   lanes, registers, cache; flags and their macro; cuBLAS, mixed dot, features
  {"generic",     false, 1,  16, 256 * KIB,  "", ""},
  {"avx2",        false, 8,  16, 512 * KIB,  "-mavx2 -mfma -mf16c", "__AVX2__", false, false, X86_256},
  {"avx512bw",    false, 16, 32, 1024 * KIB, "-mavx512f -mavx512bw -mavx512vl -mavx512dq -mfma -mf16c", "__AVX512BW__",
                  false, false, X86_512},
  {"avx512",      false, 16, 32, 1024 * KIB, "-mavx512f -mavx512bw -mavx512vl -mavx512dq -mavx512vnni -mfma -mf16c",
                  "__AVX512VNNI__", false, true, X86_512 | AVX512VNNI},
  {"armv8",       false, 4,  32, 256 * KIB,  "-march=armv8-a", "__ARM_NEON", false, false, VECTORS | NEON},
  {"neon",        false, 4,  32, 512 * KIB,  "-march=armv8.2-a+dotprod", "__ARM_NEON", false, false, VECTORS | NEON | NEON_DOT},
  {"cuda",        true,  1,  0,  0,          "", "", false, false, CUDA | SM_80},
  {"cuda+cublas", true,  1,  0,  0,          "", "", true,  false, CUDA | SM_80},
});
// clang-format on

uint64_t Host_features() {
  uint64_t features = VECTORS;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) features |= AVX2;
  if (__builtin_cpu_supports("avx512bw")) features |= AVX512BW;
  if (__builtin_cpu_supports("avx512vnni")) features |= AVX512VNNI;
#elif defined(__aarch64__)
  features |= NEON;
#if defined(__linux__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) features |= NEON_DOT;
#elif defined(__APPLE__) || defined(__ARM_FEATURE_DOTPROD)
  features |= NEON_DOT;  // Every Mac has the dot product.
#endif
#endif
  return features;
}

}  // namespace

const TARGET& Find_target(std::string_view name) {
  for (size_t i = TARGETS.size(); i-- > 0;) {
    if (name == "native" ? Has_all(Host_features(), TARGETS[i].features) : TARGETS[i].name == name) return TARGETS[i];
  }
  Fail("there is no target {}", Quote(name));
}

// By name, since a caller's own TARGET may leave its features out.
bool Runs_here(const TARGET& target) {
  for (const TARGET& preset : TARGETS) {
    if (preset.name == target.name) return Has_all(Host_features(), preset.features);
  }
  return false;
}

std::vector<std::string_view> Cpu_names() {
  std::vector<std::string_view> names = {"native"};
  for (const TARGET& target : TARGETS) {
    if (!target.is_cuda) names.push_back(target.name);
  }
  return names;
}

}  // namespace air::codegen
