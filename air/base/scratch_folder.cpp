#include "air/base/scratch_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <utility>

namespace air {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view SCRATCH_PREFIX = ".airc-";
constexpr const char* LOCK_NAME = ".airc-lock";

std::string Host_name() {
  utsname system = {};
  uname(&system);
  return system.nodename;
}

bool Is_a_week_old(const struct stat& status) { return std::time(nullptr) - status.st_mtime > time_t{7} * 24 * 3600; }

bool Is_abandoned(const fs::path& folder) {
  const int lock = open((folder / LOCK_NAME).c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  struct stat status = {};
  if (lock < 0) {
    // An owner was killed before it made its lock. A folder with files in it may be the user's.
    std::error_code error;
    return stat(folder.c_str(), &status) == 0 && Is_a_week_old(status) && fs::is_empty(folder, error);
  }
  std::array<char, 256> host = {};
  // An owner writes its host once it has the lock, so this never takes the lock from one that is starting.
  const bool is_local = read(lock, host.data(), host.size() - 1) > 0 && host.data() == Host_name();
  // Another host's lock may not show here, and some file systems have no locks. Then only time can tell.
  const bool is_old = fstat(lock, &status) == 0 && Is_a_week_old(status);
  const bool is_abandoned =
      (is_local || is_old) && (flock(lock, LOCK_EX | LOCK_NB) == 0 || (is_old && errno != EWOULDBLOCK));
  close(lock);
  return is_abandoned;
}

#ifdef __linux__
// readdir would allocate, which a signal handler must not.
void Remove_tree(int parent, const char* name) {
  const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) return;
  alignas(dirent64) std::array<char, 4096> entries = {};
  const auto read_entries = [&] { return syscall(SYS_getdents64, folder, entries.data(), entries.size()); };
  for (auto size = read_entries(); size > 0; size = read_entries()) {
    for (const char* at = entries.data(); at < entries.data() + size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(at);
      at += entry->d_reclen;
      const std::string_view own = entry->d_name;
      if (own == "." || own == ".." || own == LOCK_NAME) continue;
      if (unlinkat(folder, entry->d_name, 0) != 0) Remove_tree(folder, entry->d_name);
    }
  }
  // Last, so that a later run finishes a removal that was cut short.
  unlinkat(folder, LOCK_NAME, 0);
  close(folder);
  unlinkat(parent, name, AT_REMOVEDIR);
}
#endif

}  // namespace

SCRATCH_FOLDER::SCRATCH_FOLDER(const std::string& parent)
    : _path(fs::path(parent) / (std::string(SCRATCH_PREFIX) + "XXXXXX")) {
  Sweep(parent);
  const SIGNAL_BLOCK block;
  if (mkdtemp(_path.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  _lock = open((fs::path(_path) / LOCK_NAME).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  const std::string host = Host_name();
  if (_lock < 0 || (flock(_lock, LOCK_EX) == 0 && write(_lock, host.data(), host.size()) < 0)) {
    const int reason = errno;
    Release();
    throw std::system_error(reason, std::generic_category());
  }
  _on_interrupt.emplace([this] { Release(); });
}

SCRATCH_FOLDER::~SCRATCH_FOLDER() {
  const SIGNAL_BLOCK block;
  Release();
  _on_interrupt.reset();
}

void SCRATCH_FOLDER::Release() {
  // NFS keeps a file that is open, and with it the folder.
  if (_lock >= 0) close(std::exchange(_lock, -1));
  Remove(_path.c_str());
}

bool SCRATCH_FOLDER::Is_one(const std::string& path) {
  std::error_code error;
  return fs::path(path).filename().string().starts_with(SCRATCH_PREFIX) &&
         fs::exists(fs::path(path) / LOCK_NAME, error);
}

void SCRATCH_FOLDER::Remove(const char* path) {
#ifdef __linux__
  Remove_tree(AT_FDCWD, path);
#else
  std::error_code ignored;
  fs::remove_all(path, ignored);
#endif
}

void SCRATCH_FOLDER::Sweep(const std::string& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; !error && entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    struct stat status = {};
    if (path.filename().string().starts_with(SCRATCH_PREFIX) && lstat(path.c_str(), &status) == 0 &&
        S_ISDIR(status.st_mode) && status.st_uid == geteuid() && Is_abandoned(path))
      Remove(path.c_str());
  }
}

}  // namespace air
