#include "air/base/file.h"

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "air/base/diagnostic.h"

namespace air {
namespace {

namespace fs = std::filesystem;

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

STAGING::STAGING(std::string destination) : _destination(destination.empty() ? "." : std::move(destination)) {
  // The nearest folder that exists is on the destination's file system, so the moves are renames.
  fs::path parent = fs::absolute(_destination);
  std::error_code error;
  while (!fs::exists(parent, error) && !error) parent = parent.parent_path();
  if (error) Fail("cannot write to {}: {}", _destination, error.message());
  _folder = parent / ".airc-XXXXXX";
  if (mkdtemp(_folder.data()) == nullptr) Fail("cannot write to {}: {}", _destination, System_error());
}

STAGING::~STAGING() {
  std::error_code ignored;
  fs::remove_all(_folder, ignored);
}

std::string STAGING::Add(const std::string& name) {
  _names.push_back(name);
  return fs::path(_folder) / name;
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
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  fs::create_directories(destination, error);
  for (const std::string& name : _names) {
    if (!error) fs::rename(fs::path(_folder) / name, destination / name, error);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error) Fail("cannot write to {}: {}", _destination, error.message());
}

void Write_file(const std::string& path, std::string_view text) {
  const fs::path file = path;
  STAGING staging(file.parent_path());
  staging.Write(file.filename(), text);
  staging.Commit();
}

}  // namespace air
