#include "air/base/file.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "air/base/diagnostic.h"

namespace air {
namespace {

namespace fs = std::filesystem;

// The nearest folder that exists is on the destination's file system, so the moves are renames.
SCRATCH_FOLDER Scratch_near(const std::string& destination) {
  try {
    fs::path parent = fs::absolute(destination);
    while (!fs::exists(parent)) parent = parent.parent_path();
    return SCRATCH_FOLDER(parent);
  } catch (const std::system_error& error) {
    Fail("cannot write to {}: {}", destination, error.code().message());
  }
}

bool Is_under(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

bool Is_hub_repository(const std::string& name) {
  return name.starts_with("models--") || name.starts_with("datasets--") || name.starts_with("spaces--");
}

// Whether a Hugging Face cache holds both. In a cache, REPOSITORY/snapshots/COMMIT/NAME links to REPOSITORY/blobs/HASH,
// which for a large file links on to blobs/XX/HASH. A cache may be any folder, so its other entries do not count.
bool Are_in_one_hub_cache(const fs::path& folder, const fs::path& file) {
  for (fs::path at = folder; at.has_relative_path(); at = at.parent_path()) {
    const fs::path parent = at.parent_path();
    const std::string name = at.filename();
    const bool is_in_repository = (name == "snapshots" || name == "blobs") && Is_hub_repository(parent.filename());
    const bool is_in_shared_store = at == folder && name.size() == 2 && parent.filename() == "blobs";
    if (!is_in_repository && !is_in_shared_store) continue;
    const std::string entry = *file.lexically_relative(parent.parent_path()).begin();
    if (entry == "blobs" || Is_hub_repository(entry)) return true;
  }
  return false;
}

}  // namespace

std::string System_error() { return std::generic_category().message(errno); }

OUTPUT_FILE::OUTPUT_FILE(std::string path)
    : _path(std::move(path)), _file(std::fopen(_path.c_str(), "wbe"), std::fclose) {
  Check(_file != nullptr);
}

void OUTPUT_FILE::Write(std::span<const std::byte> bytes) {
  Check(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), _file.get()) == bytes.size());
}

void OUTPUT_FILE::Rewind() { Check(std::fseek(_file.get(), 0, SEEK_SET) == 0); }

void OUTPUT_FILE::Close() { Check(std::fclose(_file.release()) == 0); }

void OUTPUT_FILE::Check(bool succeeded) const {
  if (!succeeded) Fail("cannot write {}: {}", _path, System_error());
}

STAGING::STAGING(std::string destination)
    : _destination(destination.empty() ? "." : std::move(destination)), _folder(Scratch_near(_destination)) {}

std::string STAGING::Add(const std::string& name) {
  _names.push_back(name);
  return fs::path(Folder()) / name;
}

void STAGING::Write(const std::string& name, std::string_view text) {
  OUTPUT_FILE file(Add(name));
  file.Write(text);
  file.Close();
}

void STAGING::Commit() {
  const fs::path destination = _destination;
  std::error_code error;
  for (const std::string& name : _names) {
    if (fs::is_directory(destination / name, error))
      Fail("cannot write {}: it is a folder", (destination / name).string());
  }
  // Ctrl-C waits, or old and new files would stand side by side.
  const SIGNAL_BLOCK block;
  fs::create_directories(destination, error);
  for (const std::string& name : _names) {
    if (!error) fs::rename(fs::path(Folder()) / name, destination / name, error);
  }
  if (error) Fail("cannot write to {}: {}", _destination, error.message());
}

void Write_file(const std::string& path, std::string_view text) {
  const fs::path file = path;
  STAGING staging(file.parent_path());
  staging.Write(file.filename(), text);
  staging.Commit();
}

BLOB Map_companion(const std::string& referrer, const std::string& location) {
  const auto resolved = [](const fs::path& path) {
    std::error_code error;
    fs::path result = fs::weakly_canonical(path, error);
    if (error) Fail("cannot open the file: {}", error.message());
    return result;
  };
  const fs::path model = fs::absolute(referrer);
  const fs::path named = location;
  const fs::path file = resolved(model.parent_path() / named);
  // Only the cache's own links may lead elsewhere in it: a model must not name another's files.
  const bool climbs = std::find(named.begin(), named.end(), "..") != named.end();
  const auto admits = [&](const fs::path& folder) {
    return Is_under(file, folder) || (!climbs && Are_in_one_hub_cache(folder, file));
  };
  if (named.is_absolute() || !(admits(resolved(model.parent_path())) || admits(resolved(model).parent_path())))
    Fail("the path is absolute or leads outside the model's folder");
  return BLOB::Map_file(file);
}

}  // namespace air
