#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace air::dag {

// Names a tracked tensor. A slot is used again under a new generation, so an old ID never names a new tensor.
struct TENSOR_ID {
  uint32_t slot = UINT32_MAX;
  uint32_t generation = 0;
};

class TRACKED_TENSOR;

// Counts the writes to tensors, apart from the tensors themselves, so that a reader can tell that what it saw has since
// been overwritten. Every call is an array look-up and an atomic operation: any thread may make any of them.
class VERSION_TRACKER {
 public:
  VERSION_TRACKER() = default;
  VERSION_TRACKER(const VERSION_TRACKER&) = delete;
  VERSION_TRACKER& operator=(const VERSION_TRACKER&) = delete;
  // Its tensors must be gone by then.
  ~VERSION_TRACKER();

  // At version 0. Fails past 2^24 tensors at once.
  [[nodiscard]] TRACKED_TENSOR Register_tensor();
  // Shares the base's version, and keeps it tracked for as long as the view is.
  [[nodiscard]] TRACKED_TENSOR Register_view(const TRACKED_TENSOR& base);
  // What the tensor's destructor does. Does nothing the second time.
  void Unregister_tensor(TRACKED_TENSOR& tensor);

  // Notes a write, and returns the new version. A tensor that is not tracked stays at 0.
  uint32_t Bump_version(TENSOR_ID tensor);
  uint32_t Get_version(TENSOR_ID tensor) const;
  // Fails, naming the operation and both versions, unless the tensor is tracked and at that version.
  void Check_version(TENSOR_ID tensor, uint32_t expected, std::string_view operation = "an operation") const;

 private:
  static constexpr uint32_t BLOCK_SIZE = 4096;

  struct SLOT {
    std::atomic<uint64_t> state;  // The generation above the version.
    std::atomic<uint32_t> owners;
    std::atomic<uint32_t> next_free;
  };
  using BLOCK = std::array<SLOT, BLOCK_SIZE>;

  SLOT* Find(uint32_t slot) const;
  uint32_t Take_slot();

  std::array<std::atomic<BLOCK*>, BLOCK_SIZE> _blocks{};
  std::atomic<uint32_t> _used = 0;
  std::atomic<uint64_t> _free = UINT32_MAX;  // A stack's top, below a count of its changes that defeats ABA.
};

// Owns a registration.
class TRACKED_TENSOR {
 public:
  TRACKED_TENSOR() = default;
  TRACKED_TENSOR(TRACKED_TENSOR&& other) noexcept;
  TRACKED_TENSOR& operator=(TRACKED_TENSOR&& other) noexcept;
  ~TRACKED_TENSOR();

  TENSOR_ID Id() const { return _id; }

 private:
  friend class VERSION_TRACKER;
  TRACKED_TENSOR(VERSION_TRACKER& tracker, TENSOR_ID id) : _tracker(&tracker), _id(id) {}

  VERSION_TRACKER* _tracker = nullptr;
  TENSOR_ID _id;
};

}  // namespace air::dag
