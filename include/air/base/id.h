#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace air {

// A typed index into an ARENA<T>. The default value refers to nothing.
template <typename T>
class ID {
 public:
  constexpr ID() = default;
  constexpr explicit ID(size_t value) : _value(static_cast<uint32_t>(value)) {}

  constexpr uint32_t Value() const { return _value; }
  constexpr explicit operator bool() const { return _value != UINT32_MAX; }
  constexpr auto operator<=>(const ID&) const = default;

 private:
  uint32_t _value = UINT32_MAX;
};

// Dense storage that only grows, a block at a time, so that a large arena has no slack. Add may invalidate references.
template <typename T>
class ARENA {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  ID<T> Add(const T& record) {
    if (_size % BLOCK_SIZE == 0) _blocks.emplace_back().reserve(_size == 0 ? 16 : BLOCK_SIZE);
    _blocks.back().push_back(record);
    return ID<T>(_size++);
  }
  T& operator[](ID<T> id) { return _blocks[id.Value() / BLOCK_SIZE][id.Value() % BLOCK_SIZE]; }
  const T& operator[](ID<T> id) const { return _blocks[id.Value() / BLOCK_SIZE][id.Value() % BLOCK_SIZE]; }
  size_t Size() const { return _size; }

 private:
  static constexpr size_t BLOCK_SIZE = 4096;

  std::vector<std::vector<T>> _blocks;
  size_t _size = 0;
};

// A dense side table. Keys that were never written hold T{}.
template <typename KEY, typename T>
class ID_MAP {
 public:
  T& operator[](KEY id) {
    if (id.Value() >= _cells.size()) _cells.resize(size_t{id.Value()} + 1);
    return _cells[id.Value()].value;
  }
  const T& operator[](KEY id) const { return id.Value() < _cells.size() ? _cells[id.Value()].value : _absent; }

 private:
  struct CELL {  // Keeps std::vector<bool> away.
    T value{};
  };
  std::vector<CELL> _cells;
  T _absent{};
};

}  // namespace air
