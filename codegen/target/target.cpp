#include "codegen/target.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <array>

#include "air/base/diagnostic.h"
#include "air/base/text.h"

namespace air::codegen {
namespace {

constexpr int64_t KIB = 1024;
constexpr std::array<TARGET, 8> TARGETS = {{
    {"generic", false, 1, 16, 256 * KIB, "", ""},
    {"avx2", false, 8, 16, 512 * KIB, "-mavx2 -mfma -mf16c", "__AVX2__"},
    {"avx512bw", false, 16, 32, 1024 * KIB, "-mavx512f -mavx512bw -mavx512vl -mavx512dq -mfma -mf16c", "__AVX512BW__"},
    {"avx512", false, 16, 32, 1024 * KIB, "-mavx512f -mavx512bw -mavx512vl -mavx512dq -mavx512vnni -mfma -mf16c",
     "__AVX512VNNI__", false, true},
    {"armv8", false, 4, 32, 256 * KIB, "-march=armv8-a", "__ARM_NEON"},
    {"neon", false, 4, 32, 512 * KIB, "-march=armv8.2-a+dotprod", "__ARM_NEON"},
    {"cuda", true, 1, 0, 0, "", ""},
    {"cuda+cublas", true, 1, 0, 0, "", "", true},
}};

// Those that this processor runs, the fastest last.
std::vector<std::string_view> Usable_cpus() {
  std::vector<std::string_view> names = {"generic"};
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) names.emplace_back("avx2");
  if (__builtin_cpu_supports("avx512bw")) names.emplace_back("avx512bw");
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni")) names.emplace_back("avx512");
#elif defined(__aarch64__)
  names.emplace_back("armv8");
#if defined(__linux__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) names.emplace_back("neon");
#elif defined(__APPLE__) || defined(__ARM_FEATURE_DOTPROD)
  names.emplace_back("neon");  // Every Mac has the dot product.
#endif
#endif
  return names;
}

}  // namespace

const TARGET& Find_target(std::string_view name) {
  if (name == "native") name = Usable_cpus().back();
  for (const TARGET& target : TARGETS) {
    if (target.name == name) return target;
  }
  Fail("there is no target {}", Quote(name));
}

bool Runs_here(const TARGET& target) { return std::ranges::count(Usable_cpus(), target.name) != 0; }

std::vector<std::string_view> Cpu_names() {
  std::vector<std::string_view> names = {"native"};
  for (const TARGET& target : TARGETS) {
    if (!target.is_cuda) names.push_back(target.name);
  }
  return names;
}

}  // namespace air::codegen
