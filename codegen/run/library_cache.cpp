#include "codegen/run/library_cache.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "air/base/diagnostic.h"
#include "air/base/file.h"
#include "air/base/text.h"
#include "codegen/emit/unit.h"

namespace air::codegen {
namespace {

namespace fs = std::filesystem;

std::string Environment(const char* name, std::string_view absent = "") {
  const char* value = std::getenv(name);
  return std::string(value != nullptr && *value != '\0' ? value : absent);
}

fs::path Cache_folder() {
  if (const std::string own = Environment("AIRC_CACHE"); !own.empty()) return fs::absolute(own);
  if (const fs::path xdg = Environment("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "airc";
  const std::string home = Environment("HOME");
  if (home.empty()) Fail("there is no folder for compiled models; set AIRC_CACHE");
  return fs::path(home) / ".cache" / "airc";
}

// No shell is involved, so a path is only ever a path.
void Run_compiler(std::vector<std::string> command, const std::string& log) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  errno = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  const std::string reason = errno == 0 ? "" : System_error();
  posix_spawn_file_actions_destroy(&actions);
  if (!reason.empty()) Fail("cannot run the C compiler {}: {}; set CC", Quote(command[0]), reason);

  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) Fail("cannot wait for the C compiler: {}", System_error());
  }
  constexpr size_t MAX_LOG = 2000;
  if (status != 0)
    Fail("the C compiler {} failed:\n{}", Quote(command[0]), BLOB::Map_file(log).Text().substr(0, MAX_LOG));
}

std::string Cached_library(const std::vector<SOURCE_FILE>& files, const TARGET& target, bool uses_threads) {
  const std::string options = fmt::format("{} -O2 {} {} {} -fPIC -shared", Environment("CC", "cc"),
                                          Environment("CFLAGS"), Kernel_flags(target), uses_threads ? "-fopenmp" : "");
  const std::string key = options + Join(files, "", [](const SOURCE_FILE& file) { return file.text; });
  const auto bytes = std::as_bytes(std::span(key));
  const std::string name = fmt::format("{:016x}{:016x}.so", Hash_bytes(bytes, 1), Hash_bytes(bytes, 2));
  const fs::path folder = Cache_folder();
  if (fs::exists(folder / name)) return folder / name;

  std::error_code ignored;  // STAGING reports a folder that cannot be written.
  fs::create_directories(folder, ignored);
  STAGING sources(folder);
  STAGING library(folder);
  for (const SOURCE_FILE& file : files) sources.Write(file.name, file.text);
  std::vector<std::string> command;
  std::istringstream words(options);
  for (std::string word; words >> word;) command.push_back(word);
  command.insert(command.end(), {sources.Folder() + "/" + files.back().name, "-o", library.Add(name), "-lm"});
  Run_compiler(std::move(command), sources.Add("log"));
  library.Commit();
  return folder / name;
}

}  // namespace

LIBRARY::LIBRARY(const std::vector<SOURCE_FILE>& files, const TARGET& target, bool uses_threads) {
  if (target.is_cuda) Fail("airc does not run CUDA itself; use `airc compile --target cuda` and then make");
  if (!Runs_here(target)) Fail("this processor cannot run {} code; use --cpu native", target.name);
  _handle = dlopen(Cached_library(files, target, uses_threads).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (_handle == nullptr) Fail("cannot load the compiled model: {}", dlerror());
}

void* LIBRARY::Symbol(const char* name) const {
  void* symbol = dlsym(_handle, name);
  if (symbol == nullptr) Fail("the compiled model has no {}", name);
  return symbol;
}

}  // namespace air::codegen
