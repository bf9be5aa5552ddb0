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
  return "-target native-linux-gnu -mcpu=baseline -g0 -DAIRC_REMEMBER_CPU";
#else
  return "-mcpu=baseline -g0 -DAIRC_REMEMBER_CPU";
#endif
}

std::string Zig_flags(const std::string& flags) {
  const std::string dotted = std::regex_replace(flags, std::regex(R"(-march=armv(\d)\.(\d)-a)"), "-march=armv$1_$2-a");
  return std::regex_replace(dotted, std::regex(R"(-march=armv(\w+)-a)"), "-mcpu=baseline+v$1a");
}

void Place_zig_caches(const std::string& cache, const std::string& scratch) {
  setenv("ZIG_GLOBAL_CACHE_DIR", (cache + "/zig").c_str(), 0);
  setenv("ZIG_LOCAL_CACHE_DIR", scratch.c_str(), 1);
}

}  // namespace air::codegen
