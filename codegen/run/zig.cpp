#include "codegen/run/zig.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <regex>
#include <sstream>

#include "codegen/run/process.h"

namespace air::codegen {
namespace {

bool Is_on_path(const char* program) {
  std::istringstream folders(Environment("PATH", "/bin:/usr/bin"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (access((std::filesystem::path(folder) / program).c_str(), X_OK) == 0) return true;
  }
  return false;
}

}  // namespace

// A command is split at blanks, which a path may hold. So zig goes by its bare name.
std::string C_compiler() {
  if (std::string named = Environment("CC"); !named.empty()) return named;
  if (Is_on_path("cc")) return "cc";
  if (Is_on_path("zig")) return "zig cc";
  if (Is_on_path("python-zig")) return "python-zig cc";
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  if (error || access((folder / "python-zig").c_str(), X_OK) != 0) return "cc";
  setenv("PATH", (Environment("PATH", "/bin:/usr/bin") + ":" + folder.string()).c_str(), 1);
  return "python-zig cc";
}

bool Is_zig(const std::string& compiler) { return std::regex_search(compiler, std::regex(R"(\bzig(lang)?\s+cc\b)")); }

std::string_view Zig_options() {
#ifdef __GLIBC__
  // With a named ABI it takes its own headers, so the system need have none.
  return "-target native-linux-gnu -mcpu=baseline -g0";
#else
  return "-mcpu=baseline -g0";
#endif
}

std::string Zig_flags(const std::string& flags) {
  const std::string dotted = std::regex_replace(flags, std::regex(R"(-march=armv(\d)\.(\d)-a)"), "-march=armv$1_$2-a");
  return std::regex_replace(dotted, std::regex(R"(-march=armv(\w+)-a)"), "-mcpu=baseline+v$1a");
}

std::string_view Zig_preamble() {
  return R"(/* In zig's runtime library, __builtin_cpu_supports finds no feature at all. */
#ifdef __x86_64__
static __attribute__((target("no-avx"), noinline, unused)) int airc_cpuid_has(const char* name) {
  /* `word` counts from eax. `state` has the bits of XCR0 by which the system says that it saves the registers. */
  static const struct {
    const char* name;
    unsigned leaf, part, word, bit, state;
  } features[] = {
      {"avx", 1, 0, 2, 28, 6},           {"fma", 1, 0, 2, 12, 6},           {"f16c", 1, 0, 2, 29, 6},
      {"avx2", 7, 0, 1, 5, 6},           {"avxvnni", 7, 1, 0, 4, 6},        {"avx512f", 7, 0, 1, 16, 0xe6},
      {"avx512dq", 7, 0, 1, 17, 0xe6},   {"avx512bw", 7, 0, 1, 30, 0xe6},   {"avx512vl", 7, 0, 1, 31, 0xe6},
      {"avx512vnni", 7, 0, 2, 11, 0xe6}, {"avx512bf16", 7, 1, 0, 5, 0xe6},
  };
  enum { count = sizeof features / sizeof *features };
  /* Every call of the model asks, and cpuid takes microseconds in a virtual machine. */
  static unsigned known;
  unsigned found = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (found == 0) {
    unsigned w[4], last_leaf, state = 0;
#define AIRC_CPUID(leaf, part) __asm__("cpuid" : "=a"(w[0]), "=b"(w[1]), "=c"(w[2]), "=d"(w[3]) : "0"(leaf), "2"(part))
    AIRC_CPUID(0u, 0u);
    last_leaf = w[0];
    AIRC_CPUID(1u, 0u);
    if (w[2] >> 27 & 1) __asm__ volatile("xgetbv" : "=a"(state) : "c"(0) : "rdx");
    found = 1u << count;
    for (int i = 0; i < count; ++i) {
      if (features[i].leaf > last_leaf || (state & features[i].state) != features[i].state) continue;
      AIRC_CPUID(features[i].leaf, features[i].part);
      found |= (w[features[i].word] >> features[i].bit & 1) << i;
    }
#undef AIRC_CPUID
    __atomic_store_n(&known, found, __ATOMIC_RELAXED);
  }
  for (int i = 0; i < count; ++i) {
    if (__builtin_strcmp(name, features[i].name) == 0) return found >> i & 1;
  }
  return 0;
}
#define __builtin_cpu_init() (void)0
#define __builtin_cpu_supports(name) airc_cpuid_has(name)
#endif
)";
}

void Place_zig_caches(const std::string& cache, const std::string& scratch) {
  setenv("ZIG_GLOBAL_CACHE_DIR", (cache + "/zig").c_str(), 0);
  setenv("ZIG_LOCAL_CACHE_DIR", scratch.c_str(), 1);
}

}  // namespace air::codegen
