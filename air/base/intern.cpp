#include "air/base/intern.h"

#include <xxhash.h>

#include <algorithm>
#include <utility>

namespace air {

uint64_t Hash_bytes(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

void HASH_INDEX::Grow() {
  const std::vector<SLOT> old = std::exchange(_slots, std::vector<SLOT>(std::max<size_t>(32, 2 * _slots.size())));
  const size_t mask = _slots.size() - 1;
  for (const SLOT& slot : old) {
    if (slot.value == UINT32_MAX) continue;
    size_t at = slot.key & mask;
    while (_slots[at].value != UINT32_MAX) at = (at + 1) & mask;
    _slots[at] = slot;
  }
}

uint32_t BYTES_TAB::Intern(std::span<const std::byte> bytes) {
  const auto fresh = static_cast<uint32_t>(_entries.size());
  const uint32_t index = _index.Find_or_add(Hash_bytes(bytes), fresh,
                                            [&](uint32_t other) { return std::ranges::equal(_entries[other], bytes); });
  if (index == fresh) {
    auto* copy = static_cast<std::byte*>(_memory.allocate(std::max<size_t>(bytes.size(), 1), 8));
    std::ranges::copy(bytes, copy);
    _entries.emplace_back(copy, bytes.size());
  }
  return index;
}

}  // namespace air
