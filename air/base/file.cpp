#include "air/base/file.h"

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

}  // namespace air
