#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace air {

// Immutable bytes, in memory or in a mapped file. Copies and slices share them and keep them alive.
class BLOB {
 public:
  BLOB() = default;
  explicit BLOB(std::vector<std::byte> bytes);
  static BLOB Map_file(const std::string& path);
  // They take no memory, however many they are.
  static BLOB Zeros(size_t size);

  std::span<const std::byte> Bytes() const { return _bytes; }
  std::string_view Text() const { return {reinterpret_cast<const char*>(_bytes.data()), _bytes.size()}; }
  size_t Size() const { return _bytes.size(); }
  BLOB Slice(size_t offset, size_t size) const;
  // Takes mapped bytes out of this process's resident memory. They are read again if they are used again.
  void Evict() const;

 private:
  std::shared_ptr<const void> _owner;
  std::span<const std::byte> _bytes;
  bool _is_mapped = false;
};

}  // namespace air
