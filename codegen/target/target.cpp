#include "codegen/target.h"

#include <array>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "codegen/target/features.h"

namespace air::codegen {
namespace {

using namespace feature;

constexpr int64_t KIB = 1024;
constexpr uint64_t X86_256 = VECTORS | SSE2 | AVX2;
constexpr uint64_t X86_512 = X86_256 | AVX512BW;

#define AVX2_FLAGS "-mavx2 -mfma -mf16c"
#define AVX512_FLAGS(more) "-mavx512f -mavx512bw -mavx512vl -mavx512dq " more "-mfma -mf16c"

constexpr TARGET Gpu(std::string_view name, std::string_view architecture, int multiprocessors, int shared_kib,
                     int stages) {
  return {.name = name,
          .is_cuda = true,
          .lanes = 1,
          .registers = 0,
          .cache_bytes = 0,
          .c_flags = "",
          .feature_macro = "",
          .uses_blas = name.ends_with("+cublas"),
          .features = CUDA | SM_80,
          .architecture = architecture,
          .multiprocessors = multiprocessors,
          .shared_bytes = shared_kib * static_cast<int>(KIB),
          .stages = stages};
}

// Of the presets that a processor can run, the fastest is the last. Intel's processors read weights a third faster with
// prefetch instructions, and Zen 3 does if those make four streams. Zen 4, which gets avx512bf16, gains from neither.
// clang-format off
constexpr auto TARGETS = std::to_array<TARGET>({
  // name         CUDA   lanes, registers, cache; flags and their macro; cuBLAS, mixed dot, features, streams, prefetch
  {"generic",     false, 1,  16, 256 * KIB,  "", ""},
  {"sse2",        false, 4,  16, 256 * KIB,  "", "__SSE2__", false, false, VECTORS | SSE2},
  {"avx2",        false, 8,  16, 512 * KIB,  AVX2_FLAGS, "__AVX2__", false, false, X86_256, 4, 16 * KIB, 4},
  {"avxvnni",     false, 8,  16, 1024 * KIB, AVX2_FLAGS " -mavxvnni", "__AVXVNNI__",
                  false, true, X86_256 | AVXVNNI, 4, 4 * KIB},
  {"avx512bw",    false, 16, 32, 1024 * KIB, AVX512_FLAGS(""), "__AVX512BW__", false, false, X86_512, 4, 4 * KIB},
  {"avx512",      false, 16, 32, 1024 * KIB, AVX512_FLAGS("-mavx512vnni "), "__AVX512VNNI__",
                  false, true, X86_512 | AVX512VNNI, 4, 4 * KIB},
  {"avx512bf16",  false, 16, 32, 1024 * KIB, AVX512_FLAGS("-mavx512vnni -mavx512bf16 "), "__AVX512BF16__",
                  false, true, X86_512 | AVX512VNNI | AVX512BF16},
  {"amx",         false, 16, 32, 2048 * KIB, AVX512_FLAGS("-mavx512vnni -mavx512bf16 -mamx-tile -mamx-bf16 -mamx-int8 "),
                  "__AVX512BF16__", false, true, X86_512 | AVX512VNNI | AVX512BF16 | AMX, 4, 4 * KIB},
  {"armv8",       false, 4,  32, 256 * KIB,  "-march=armv8-a", "__ARM_NEON", false, false, VECTORS | NEON},
  {"neon",        false, 4,  32, 512 * KIB,  "-march=armv8.2-a+dotprod", "__ARM_NEON", false, false, VECTORS | NEON | NEON_DOT},
  {"i8mm",        false, 4,  32, 1024 * KIB, "-march=armv8.2-a+dotprod+i8mm+bf16", "__ARM_FEATURE_MATMUL_INT8",
                  false, true, VECTORS | NEON | NEON_DOT | I8MM},
  {"wasm",        false, 4,  16, 256 * KIB,  "--target=wasm32-wasi -msimd128", "__wasm_simd128__", false, false, VECTORS | WASM},
  {"cortex-m4",   false, 1,  16, 256 * KIB,  "-mcpu=cortex-m4 -mthumb", "__ARM_FEATURE_DSP", false, false, DSP},
  {"cortex-m7",   false, 1,  16, 256 * KIB,  "-mcpu=cortex-m7 -mthumb", "__ARM_FEATURE_DSP", false, false, DSP},
  {"cortex-m33",  false, 1,  16, 256 * KIB,  "-mcpu=cortex-m33 -mthumb", "__ARM_FEATURE_DSP", false, false, DSP},
  {"cortex-m55",  false, 1,  16, 256 * KIB,  "-mcpu=cortex-m55 -mthumb", "__ARM_FEATURE_MVE", false, false, DSP | HELIUM},
  // A block gets the 64 KiB that every GPU has, the 99 KiB of sm_86 and sm_89, or half a multiprocessor of sm_90.
  Gpu("cuda",         "sm_80", 108, 64,  3),
  Gpu("cuda+cublas",  "sm_80", 108, 64,  3),
  Gpu("sm_80",        "sm_80", 108, 99,  3),
  Gpu("sm_80+cublas", "sm_80", 108, 99,  3),
  Gpu("sm_90",        "sm_90", 132, 113, 5),
  Gpu("sm_90+cublas", "sm_90", 132, 113, 5),
});
// clang-format on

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

std::vector<std::string_view> Architecture_names() {
  std::vector<std::string_view> names;
  for (const TARGET& target : TARGETS) {
    if (target.name == target.architecture) names.push_back(target.name);
  }
  return names;
}

}  // namespace air::codegen
