#include "air/base/blob.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "air/base/diagnostic.h"
#include "air/base/file.h"

namespace air {

BLOB::BLOB(std::vector<std::byte> bytes) {
  const auto owner = std::make_shared<std::vector<std::byte>>(std::move(bytes));
  _bytes = *owner;
  _owner = owner;
}

BLOB BLOB::Map_file(const std::string& path) {
  // O_NONBLOCK: opening a pipe that nobody writes to must not hang.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) Fail("cannot open the file: {}", System_error());
  const std::unique_ptr<const int, void (*)(const int*)> closer(&file, [](const int* open) { close(*open); });
  struct stat status {};
  if (fstat(file, &status) != 0) Fail("cannot read the file: {}", System_error());
  if (S_ISDIR(status.st_mode)) Fail("this is a folder, not a file");
  if (!S_ISREG(status.st_mode)) Fail("this is not a regular file");

  BLOB blob;
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return blob;
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (data == MAP_FAILED) Fail("cannot map the file: {}", System_error());
  blob._owner = std::shared_ptr<void>(data, [size](void* mapped) { munmap(mapped, size); });
  blob._bytes = {static_cast<const std::byte*>(data), size};
  blob._is_mapped = true;
  return blob;
}

BLOB BLOB::Zeros(size_t size) {
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) Fail("cannot map {} bytes: {}", size, System_error());
  BLOB blob;
  blob._owner = std::shared_ptr<void>(data, [size](void* mapped) { munmap(mapped, size); });
  blob._bytes = {static_cast<const std::byte*>(data), size};
  return blob;
}

void BLOB::Evict() const {
  if (!_is_mapped) return;
  const size_t lead = reinterpret_cast<uintptr_t>(_bytes.data()) % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(const_cast<std::byte*>(_bytes.data() - lead), Size() + lead, MADV_DONTNEED);
}

BLOB BLOB::Slice(size_t offset, size_t size) const {
  if (offset > Size() || size > Size() - offset) {
    Fail("{} bytes at offset {} lie past the end ({} bytes); is the file truncated?", size, offset, Size());
  }
  BLOB slice = *this;
  slice._bytes = _bytes.subspan(offset, size);
  return slice;
}

}  // namespace air
