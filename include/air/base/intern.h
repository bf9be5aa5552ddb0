#pragma once

#include <memory_resource>
#include <span>
#include <vector>

#include "air/base/id.h"

namespace air {

uint64_t Hash_bytes(std::span<const std::byte> bytes, uint64_t seed = 0);

// An open-addressed index over records that are stored elsewhere.
class HASH_INDEX {
 public:
  // Returns the value with this hash that `equal` accepts. If there is none, enters `fresh` and returns it.
  template <typename EQUAL>
  uint32_t Find_or_add(uint64_t hash, uint32_t fresh, const EQUAL& equal) {
    if (4 * _size >= 3 * _slots.size()) Grow();
    const auto key = static_cast<uint32_t>(hash);
    for (size_t at = key;; ++at) {
      SLOT& slot = _slots[at & (_slots.size() - 1)];
      if (slot.value == UINT32_MAX) {
        slot = {key, fresh};
        ++_size;
        return fresh;
      }
      if (slot.key == key && equal(slot.value)) return slot.value;
    }
  }

 private:
  struct SLOT {
    uint32_t key = 0;
    uint32_t value = UINT32_MAX;
  };
  void Grow();

  std::vector<SLOT> _slots;
  size_t _size = 0;
};

// Numbers distinct byte strings in order of arrival. Stored bytes are 8-aligned and never move.
class BYTES_TAB {
 public:
  uint32_t Intern(std::span<const std::byte> bytes);
  std::span<const std::byte> operator[](uint32_t index) const { return _entries[index]; }

 private:
  std::pmr::monotonic_buffer_resource _memory;
  std::vector<std::span<const std::byte>> _entries;
  HASH_INDEX _index;
};

// Interns arrays of T, so that equal arrays have equal IDs.
template <typename KEY, typename T>
class INTERN_TAB {
  static_assert(std::has_unique_object_representations_v<T> && alignof(T) <= 8);

 public:
  KEY Intern(std::span<const T> items) { return KEY(_bytes.Intern(std::as_bytes(items))); }
  std::span<const T> operator[](KEY id) const {
    const auto bytes = _bytes[id.Value()];
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

 private:
  BYTES_TAB _bytes;
};

}  // namespace air
