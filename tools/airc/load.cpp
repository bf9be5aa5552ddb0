// The hidden command that gives the Python package a model's library, weights and manifest.
#include <sys/stat.h>

#include <chrono>
#include <filesystem>
#include <set>

#include "air/base/json.h"
#include "air/base/text.h"
#include "codegen/run/library_cache.h"
#include "codegen/run/process.h"
#include "codegen/run/zig.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

namespace fs = std::filesystem;

constexpr auto SHARED_LIBRARY = codegen::ARTEFACT::LIBRARY;
constexpr std::string_view ONLY_PLAIN =
    "{}: Python loads only a model for one processor, whose weights are not embedded";

codegen::CHECKSUMS Pack_weights(const codegen::UNIT& unit, const std::string& folder) {
  STAGING staging(folder);
  const fs::path file = fs::path(staging.Folder()) / unit.Weights_file(0);
  const codegen::PROGRESS_STEP step(PACKING, [&] {
    std::error_code absent;
    const uintmax_t written = fs::file_size(file, absent);
    return absent ? -1 : static_cast<double>(written) / static_cast<double>(unit.shards[0].weights_size);
  });
  codegen::CHECKSUMS checksums = codegen::Write_weights(unit, staging);
  staging.Commit();
  return checksums;
}

JSON Build_for_python(const RUN_OPTIONS& options) {
  const NAMED_TENSORS given = Read_tensors(options.inputs);
  const PROGRAM program = given.empty() ? Load_model(options.model) : Load_fitting(options.model, given);
  Lower_model(*program, options.model);
  const codegen::UNIT unit(*program, "model");
  if (unit.target.is_cuda || unit.mesh.Ranks() > 1 || unit.embeds_weights) Fail(ONLY_PLAIN, options.model.path);
  const codegen::CHECKSUMS checksums = Pack_weights(unit, options.folder);
  const auto build = codegen::BUILD_COMMAND::For(unit, options.threads > 1, SHARED_LIBRARY);
  return {{"library", codegen::Cached_build(codegen::Model_files(unit, checksums), build, SHARED_LIBRARY)},
          {"weights", fs::path(options.folder) / unit.Weights_file(0)},
          {"manifest", codegen::Manifest_text({&unit}, checksums)},
          {"remarks", Remarks()}};
}

// The manifest of a folder that `compile` has written.
std::optional<fs::path> Manifest_in(const std::string& folder) {
  std::error_code ignored;
  if (fs::exists(fs::path(folder) / "config.json", ignored)) return std::nullopt;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == ".json" && fs::exists(fs::path(entry).replace_extension(".h"), ignored))
      return entry;
  }
  return std::nullopt;
}

JSON Build_compiled_folder(const RUN_OPTIONS& options, const fs::path& file) {
  const auto beside = [&](const char* extension) { return fs::path(file).replace_extension(extension); };
  const auto text = [](const std::string& path) {
    return Within([&] { return path; }, [&] { return std::string(BLOB::Map_file(path).Text()); });
  };
  const PARSED_JSON manifest = Within([&] { return file.string(); }, [&] { return Parse_json(text(file)); });
  if (!manifest.is_object() || manifest.value("format", "") != "airc-manifest" ||
      manifest.value("name", "") != file.stem())
    Fail("{}: this is not the manifest that airc wrote under this name", file.string());
  if (!options.words.empty())
    throw USAGE_ERROR(fmt::format("a compiled folder takes no {}", Printable(options.words[0])));
  const codegen::TARGET& target = codegen::Find_target(manifest.value("target", ""));
  if (target.is_cuda || manifest.contains("mesh") || !fs::exists(beside(".weights")))
    Fail(ONLY_PLAIN, options.model.path);
  // A decoder of another release has its members elsewhere, which Python finds out from this.
  const std::string source = fmt::format("{}\nsize_t airc_context_size(void) {{ return sizeof({}_context); }}\n",
                                         text(beside(".c")), file.stem().string());
  const auto build = codegen::BUILD_COMMAND::For_c(target, options.threads > 1, SHARED_LIBRARY);
  return {{"library",
           codegen::Cached_build({{beside(".h").filename(), text(beside(".h"))}, {beside(".c").filename(), source}},
                                 build, SHARED_LIBRARY)},
          {"weights", beside(".weights")},
          {"manifest", text(file)}};
}

// Any write moves a file's time of change, which no program can set back. But a second write within one tick of the
// clock may not, so there is nothing to go by for a file that is that new.
std::optional<std::string> Identity_of(const fs::path& file) {
  using namespace std::chrono_literals;
  struct stat status = {};
  if (stat(file.c_str(), &status) != 0) return std::nullopt;
  const auto changed = std::chrono::seconds(status.st_ctim.tv_sec) + std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  const auto tick = status.st_ctim.tv_nsec == 0 ? 2000ms : 20ms;
  if (std::chrono::system_clock::now().time_since_epoch() - changed < tick) return std::nullopt;
  return fmt::format("{} {} {} {} {} {}.{}\n", Quote(file.string()), status.st_dev, status.st_ino, status.st_size,
                     changed.count(), status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

// All that a checkpoint's library and weights depend on.
std::optional<std::string> Checkpoint_key(const RUN_OPTIONS& options) {
  if (!Is_checkpoint(options.model)) return std::nullopt;
  std::set<fs::path> files = {"/proc/self/exe"};
  std::error_code error;
  for (const std::string& path : {options.model.path, options.model.decoder.lora}) {
    if (checkpoint::Is_gguf(path)) {
      for (const std::string& part : checkpoint::Files_of(path)) files.insert(part);
    } else if (!path.empty()) {
      // An index may name shards in subfolders.
      constexpr auto LINKS_TOO = fs::directory_options::follow_directory_symlink;
      for (fs::recursive_directory_iterator at(path, LINKS_TOO, error), end; !error && at != end; at.increment(error)) {
        if (!at->is_directory(error)) files.insert(*at);
        if (at->path().filename().string().starts_with('.') || at->path() == codegen::Cache_folder())
          at.disable_recursion_pending();
      }
    }
    if (error) return std::nullopt;
  }
  std::string key = fmt::format("{} {} {} {} {}\n", Quoted_list(options.words), options.threads > 1,
                                codegen::Find_target("native").name, Quote(codegen::C_compiler()),
                                Quote(codegen::Environment("CFLAGS")));
  for (const fs::path& file : files) {
    const auto identity = Identity_of(file);
    if (!identity) return std::nullopt;
    key += *identity;
  }
  return key;
}

// A checkpoint has three entries: its library, its weights, and what the command said.
std::optional<JSON> Find_checkpoint(const std::string& key) {
  constexpr size_t CHECKSUM_DIGITS = 16;
  const codegen::PROGRESS_STEP step("checking the cached weights");
  const auto path = codegen::Find_cached(codegen::Cache_name(key));
  if (!path) return std::nullopt;
  const BLOB entry = BLOB::Map_file(*path);
  JSON answer = JSON::parse(entry.Text().substr(0, entry.Size() - CHECKSUM_DIGITS));
  for (const char* part : {"library", "weights"}) {
    const auto found = codegen::Find_cached(fs::path(answer[part].get<std::string>()).filename());
    if (!found) return std::nullopt;
    answer[part] = *found;
  }
  for (const JSON& remark : answer["remarks"]) codegen::Print_remark(remark.get<std::string>());
  return answer;
}

void Store_checkpoint(const std::string& key, JSON answer) {
  const codegen::PROGRESS_STEP step("caching the weights");
  try {
    const auto weights = codegen::Store_cached(codegen::Cache_name(key + "weights"), BLOB::Map_file(answer["weights"]));
    if (!weights) return Note("the weights are larger than $AIRC_CACHE_MB, so each start packs them again");
    answer["weights"] = *weights;
    const std::string text = Json_text(answer);
    const auto bytes = std::as_bytes(std::span(text));
    codegen::Store_cached(codegen::Cache_name(key), BLOB({bytes.begin(), bytes.end()}));
  } catch (const DIAGNOSTIC& error) {
    Note(fmt::format("the weights are not kept for the next start: {}", error.what()));
  }
}

JSON Load_answer(const RUN_OPTIONS& options) {
  if (const auto manifest = Manifest_in(options.model.path)) return Build_compiled_folder(options, *manifest);
  const auto key = Checkpoint_key(options);
  if (const auto found = key ? Find_checkpoint(*key) : std::nullopt) return *found;
  JSON answer = Build_for_python(options);
  if (key && key == Checkpoint_key(options)) Store_checkpoint(*key, answer);
  return answer;
}

}  // namespace

// Prints the paths of the library and of the weights, and the manifest, apart by zero bytes.
int Load(const RUN_OPTIONS& options) {
  const JSON answer = Load_answer(options);
  for (const char* part : {"library", "weights", "manifest"}) fmt::print("{}{}", answer[part].get<std::string>(), '\0');
  return 0;
}

}  // namespace air::driver
