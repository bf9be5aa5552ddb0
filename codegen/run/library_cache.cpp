#include "codegen/run/library_cache.h"

#include <dlfcn.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <regex>

#include "air/base/diagnostic.h"
#include "air/base/file.h"
#include "air/base/text.h"
#include "codegen/run/mpi_job.h"
#include "codegen/run/process.h"
#include "codegen/run/progress.h"
#include "codegen/run/zig.h"

namespace air::codegen {
namespace {

// A last -fno-fast-math also reaches the options in a response file or a wrapper script. These are the ones that it
// does not undo, or not without a warning. After -Xcompiler, they may stand in a list with commas.
std::string Replace_host_options(const std::string& command) {
  const std::regex level("([ ,=])-Ofast(?=$|[ ,])");
  const std::regex others(
      "([ ,=])-(ffast-math|funsafe-math-optimizations|ffp-model=\\w+|ffp-contract=[-\\w]+|fsingle-precision-constant|"
      "fallow-store-data-races|mfpmath=387)(?=$|[ ,])");
  return std::regex_replace(std::regex_replace(command, level, "$1-O3"), others, "$1-fno-fast-math");
}

std::string With_blanks(const std::string& command) { return std::regex_replace(command, std::regex("\\s+"), " "); }

// These two keep fast-math out of airc's own builds, whatever the user's flags hold. Each takes and returns a compiler
// with its options, apart by blanks.
std::string Without_fast_math(const std::string& command) {
  return Replace_host_options(With_blanks(command)) + " -fno-fast-math";
}

std::string Nvcc_without_fast_math(const std::string& command) {
  // nvcc has no option that undoes --use_fast_math.
  const std::regex device_options(" --?(use_fast_math|(ftz|prec-div|prec-sqrt)[= ]\\w+)(?=$| )");
  return Replace_host_options(std::regex_replace(With_blanks(command), device_options, "")) +
         " -Xcompiler -fno-fast-math";
}

namespace fs = std::filesystem;

fs::path Cache_path() {
  if (const std::string own = Environment("AIRC_CACHE"); !own.empty()) return fs::absolute(own);
  if (const fs::path xdg = Environment("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "airc";
  const std::string home = Environment("HOME");
  if (home.empty()) Fail("there is no folder for compiled models; set AIRC_CACHE");
  return fs::path(home) / ".cache" / "airc";
}

uintmax_t Cache_limit() {
  const std::string text = Environment("AIRC_CACHE_MB", "1024");
  uint32_t megabytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), megabytes);
  if (error != std::errc() || end != text.data() + text.size())
    Fail("AIRC_CACHE_MB is {}, not a whole number", Quote(text));
  return uintmax_t{megabytes} << 20U;
}

// Removes the entries that were used longest ago, and old scratch folders that have no lock to go by. Another run may
// be about to load a recent entry, and may remove any at the same time. Files that are not airc's stay.
void Trim(const fs::path& folder, uintmax_t incoming = 0) {
  constexpr size_t HASH_DIGITS = 32;
  const auto now = fs::file_time_type::clock::now();
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    const auto used = entry.last_write_time(error);
    if (!error && name.starts_with(".airc-") && now - used > std::chrono::days(7) &&
        !SCRATCH_FOLDER::Is_one(entry.path()))
      fs::remove_all(entry.path(), error);
    const std::string stem = name.ends_with(".so") ? entry.path().stem().string() : name;
    if (stem.size() != HASH_DIGITS || stem.find_first_not_of("0123456789abcdef") != std::string::npos) continue;
    const uintmax_t size = entry.file_size(error);
    if (!error) entries.emplace_back(used, size, entry.path());
  }
  std::ranges::sort(entries, std::greater());
  const uintmax_t limit = Cache_limit();
  uintmax_t total = incoming;
  for (const auto& [used, size, path] : entries) {
    total += size;
    if (total > limit && now - used > std::chrono::minutes(1)) fs::remove(path, error);
  }
}

// An entry ends in this, which the loader ignores. Loading a damaged one could crash, or compute anything.
std::string Checksum_text(std::string_view content, std::string_view name) {
  return fmt::format("{:016x}",
                     Hash_bytes(std::as_bytes(std::span(content)), Hash_bytes(std::as_bytes(std::span(name)))));
}

void Append_checksum(const fs::path& path) {
  const std::string checksum = Checksum_text(BLOB::Map_file(path).Text(), path.filename().string());
  if (!(std::ofstream(path, std::ios::binary | std::ios::app) << checksum << std::flush))
    Fail("cannot write {}: {}", path.string(), System_error());
}

bool Is_intact(const fs::path& path) {
  constexpr size_t DIGITS = 16;
  if (access(path.c_str(), R_OK) != 0) return false;
  try {
    const BLOB entry = BLOB::Map_file(path);
    const std::string_view text = entry.Text();
    return text.size() > DIGITS &&
           text.ends_with(Checksum_text(text.substr(0, text.size() - DIGITS), path.filename().string()));
  } catch (const DIAGNOSTIC&) {
    return false;
  }
}

void Check_can_execute_in([[maybe_unused]] const fs::path& folder) {
#ifdef ST_NOEXEC
  struct statvfs mount = {};
  if (statvfs(folder.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0) {
    Fail(
        "the cache {} is on a file system mounted noexec, so no compiled model can run from it; set AIRC_CACHE to "
        "another folder",
        folder.string());
  }
#endif
}

// A library that was linked with fast-math turns on flush-to-zero as it loads.
void* Open_library(const std::string& path) {
  std::fenv_t environment;
  std::fegetenv(&environment);
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  std::fesetenv(&environment);
  return handle;
}

BUILD_COMMAND For_cuda(const UNIT& unit, ARTEFACT artefact) {
  const bool is_library = artefact == ARTEFACT::LIBRARY;
  const std::string host =
      is_library ? "-Xcompiler -fPIC" : fmt::format("-ccbin {} -DOMPI_SKIP_MPICXX", Environment("MPICXX", "mpicxx"));
  const std::string command = Environment("NVCC", "nvcc") + " -O2 " +
                              Environment("NVCCFLAGS", fmt::format("-arch={}", unit.target.architecture).c_str());
  return {fmt::format("{} {}", Nvcc_without_fast_math(command), host),
          (is_library ? "-shared" : "") + Cuda_libraries(unit), "the CUDA compiler",
          "install the CUDA toolkit, or set NVCC"};
}

void Build(const std::vector<SOURCE_FILE>& files, const BUILD_COMMAND& build, STAGING& sources,
           const std::string& output) {
  const PROGRESS_STEP step("running " + build.compiler_name);
  const COMMAND options = Words(build.options);
  if (Is_zig(build.options)) Place_zig_caches(Cache_folder(), sources.Folder() + "/zig");
  COMMAND link = options;
  std::vector<COMMAND> parts;
  for (const SOURCE_FILE& file : files) {
    if (!file.name.ends_with(".c") && !file.name.ends_with(".cu")) continue;
    const std::string path = sources.Folder() + "/" + file.name;
    const bool is_divided = build.parts > 1 && file.name.starts_with("model.");
    if (!is_divided) link.push_back(path);
    for (size_t i = 0; is_divided && i < build.parts; ++i) {
      link.push_back(sources.Add(fmt::format("part{}.o", i)));
      COMMAND& part = parts.emplace_back(options);
      part.insert(part.end(), {fmt::format("-DAIRC_PARTS={}", build.parts), fmt::format("-DAIRC_PART={}", i), "-c",
                               path, "-o", link.back()});
    }
  }
  link.insert(link.end(), {"-o", output});
  for (std::string& option : Words(build.link_options)) link.push_back(std::move(option));
  const std::string log = sources.Add("log");
  constexpr size_t MAX_LOG = 2000;
  for (const std::vector<COMMAND>& stage : {parts, {link}}) {
    if (stage.empty()) continue;
    if (const auto failure = Run_processes(stage, log, PROCESS_KIND::TOOL, build.compiler_name, build.remedy)) {
      const std::string said(BLOB::Map_file(log).Text().substr(0, MAX_LOG));
      Fail("{} {} {}{}{}", build.compiler_name, Quote(link[0]), *failure, said.empty() ? "" : ":\n", said);
    }
  }
  if (!fs::exists(output)) Fail("{} {} wrote no output", build.compiler_name, Quote(link[0]));
}

}  // namespace

std::string Cache_folder() {
  std::error_code ignored;  // STAGING reports a folder that cannot be written.
  fs::create_directories(Cache_path(), ignored);
  return Cache_path();
}

BUILD_COMMAND BUILD_COMMAND::For_c(const TARGET& target, bool uses_threads, ARTEFACT artefact) {
  const bool is_foreign = !Runs_here(target);
  if (is_foreign && Environment("CFLAGS").find("-DAIRC_ANY_CPU") == std::string::npos) {
    Fail("this processor cannot run {} code; use --cpu native, or put -DAIRC_ANY_CPU in CFLAGS to run it slowly",
         target.name);
  }
  const bool is_library = artefact == ARTEFACT::LIBRARY;
  const std::string compiler = is_library ? C_compiler() : Environment("MPICC", "mpicc");
  const bool is_zig = Is_zig(compiler);
  const std::string command = is_zig ? fmt::format("{} {}", compiler, Zig_options()) : compiler;
  const std::string flags = Kernel_flags(is_foreign ? Find_target("native") : target);
  const char* const threads = is_zig ? "-DAIRC_PTHREADS -pthread" : "-fopenmp";
  return {fmt::format("{} {} {} {}", Without_fast_math(command + " -O2 " + Environment("CFLAGS")),
                      is_zig ? Zig_flags(flags) : flags, uses_threads ? threads : "", is_library ? "-fPIC" : ""),
          is_library ? "-shared -lm" : "-lm", "the C compiler",
          is_library ? "set CC, or run `pip install ziglang`" : "install Open MPI, or set MPICC"};
}

BUILD_COMMAND BUILD_COMMAND::For(const UNIT& unit, bool uses_threads, ARTEFACT artefact) {
  BUILD_COMMAND build = unit.target.is_cuda ? For_cuda(unit, artefact) : For_c(unit.target, uses_threads, artefact);
  build.parts = std::min(unit.Most_parts(), static_cast<size_t>(Usable_cores()));
  return build;
}

std::vector<SOURCE_FILE> Model_files(const UNIT& unit, const CHECKSUMS& checksums, std::span<const std::byte> weights,
                                     std::string_view more) {
  std::vector<SOURCE_FILE> files = {{"model.h", Header_text({&unit})}};
  if (unit.embeds_weights && !unit.Spells_weights())
    files.push_back({unit.Weights_file(0), {reinterpret_cast<const char*>(weights.data()), weights.size()}});
  files.push_back({"model" + std::string(unit.dialect.source_suffix),
                   Source_text({&unit}, checksums, Embedded_text(unit, weights).append(more))});
  return files;
}

std::string Cache_name(std::string_view key) {
  const auto bytes = std::as_bytes(std::span(key));
  return fmt::format("{:016x}{:016x}", Hash_bytes(bytes, 1), Hash_bytes(bytes, 2));
}

std::optional<std::string> Find_cached(const std::string& name) {
  const fs::path path = Cache_path() / name;
  std::error_code read_only;
  fs::last_write_time(path, fs::file_time_type::clock::now(), read_only);
  return Is_intact(path) ? std::optional<std::string>(path) : std::nullopt;
}

std::optional<std::string> Store_cached(const std::string& name, const BLOB& bytes) {
  if (bytes.Size() > Cache_limit()) return std::nullopt;
  const fs::path folder = Cache_folder();
  Trim(folder, bytes.Size());
  STAGING stored(folder);
  OUTPUT_FILE file(stored.Add(name));
  file.Write(bytes.Bytes());
  file.Write(Checksum_text(bytes.Text(), name));
  file.Close();
  stored.Commit();
  return folder / name;
}

std::string Cached_build(const std::vector<SOURCE_FILE>& files, const BUILD_COMMAND& build, ARTEFACT artefact) {
  const bool is_library = artefact == ARTEFACT::LIBRARY;
  const std::string key =
      build.options + build.link_options + Join(files, "", [](const SOURCE_FILE& file) { return file.text; });
  const std::string name = Cache_name(key) + (is_library ? ".so" : "");
  const fs::path folder = Cache_folder();
  Check_can_execute_in(folder);
  SCRATCH_FOLDER::Sweep(folder);
  if (Find_cached(name) && (is_library || access((folder / name).c_str(), X_OK) == 0)) return folder / name;
  std::error_code read_only;
  // Any other damaged entry is replaced in one step, since another run may just have repaired it.
  if (fs::is_directory(folder / name, read_only)) fs::remove_all(folder / name, read_only);
  Trim(folder);

  STAGING sources(folder);
  STAGING built(folder);
  for (const SOURCE_FILE& file : files) sources.Write(file.name, file.text);
  const std::string output = built.Add(name);
  Build(files, build, sources, output);
  Append_checksum(output);
  built.Commit();
  return folder / name;
}

LIBRARY::LIBRARY(const std::vector<SOURCE_FILE>& files, const BUILD_COMMAND& build)
    : _handle(Open_library(Cached_build(files, build, ARTEFACT::LIBRARY))) {
  if (_handle == nullptr) Fail("cannot load the compiled model: {}", dlerror());
}

void* LIBRARY::Symbol(const char* name) const {
  void* symbol = dlsym(_handle, name);
  if (symbol == nullptr) Fail("the compiled model has no {}", name);
  return symbol;
}

}  // namespace air::codegen
