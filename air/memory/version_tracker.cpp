#include "air/dag/version_tracker.h"

#include <utility>

#include "air/base/diagnostic.h"

namespace air::dag {
namespace {

constexpr uint32_t High(uint64_t word) { return static_cast<uint32_t>(word >> 32U); }
constexpr uint32_t Low(uint64_t word) { return static_cast<uint32_t>(word); }
constexpr uint64_t Word(uint32_t high, uint32_t low) { return uint64_t{high} << 32U | low; }

}  // namespace

VERSION_TRACKER::~VERSION_TRACKER() {
  for (const std::atomic<BLOCK*>& block : _blocks) delete block.load();
}

VERSION_TRACKER::SLOT* VERSION_TRACKER::Find(uint32_t slot) const {
  if (slot / BLOCK_SIZE >= _blocks.size()) return nullptr;
  BLOCK* block = _blocks[slot / BLOCK_SIZE].load();
  return block == nullptr ? nullptr : &(*block)[slot % BLOCK_SIZE];
}

uint32_t VERSION_TRACKER::Take_slot() {
  for (uint64_t top = _free.load(); Low(top) != UINT32_MAX;) {
    if (_free.compare_exchange_weak(top, Word(High(top) + 1, Find(Low(top))->next_free.load()))) return Low(top);
  }
  uint32_t slot = _used.load();
  do {
    if (slot / BLOCK_SIZE >= _blocks.size()) Fail("more than {} tensors are tracked at once", slot);
  } while (!_used.compare_exchange_weak(slot, slot + 1));
  if (Find(slot) == nullptr) {
    BLOCK* none = nullptr;
    auto* block = new BLOCK();
    if (!_blocks[slot / BLOCK_SIZE].compare_exchange_strong(none, block)) delete block;
  }
  return slot;
}

TRACKED_TENSOR VERSION_TRACKER::Register_tensor() {
  const uint32_t index = Take_slot();
  SLOT& slot = *Find(index);
  slot.owners.store(1);
  return {*this, {index, High(slot.state.load())}};
}

TRACKED_TENSOR VERSION_TRACKER::Register_view(const TRACKED_TENSOR& base) {
  if (base._tracker != this) Fail("the base of a view is not tracked here");
  Find(base._id.slot)->owners.fetch_add(1);
  return {*this, base._id};
}

void VERSION_TRACKER::Unregister_tensor(TRACKED_TENSOR& tensor) {
  if (tensor._tracker != this) return;
  tensor._tracker = nullptr;
  const TENSOR_ID id = std::exchange(tensor._id, {});
  SLOT& slot = *Find(id.slot);
  if (slot.owners.fetch_sub(1) != 1) return;
  slot.state.store(Word(id.generation + 1, 0));
  uint64_t top = _free.load();
  do {
    slot.next_free.store(Low(top));
  } while (!_free.compare_exchange_weak(top, Word(High(top) + 1, id.slot)));
}

uint32_t VERSION_TRACKER::Bump_version(TENSOR_ID tensor) {
  SLOT* slot = Find(tensor.slot);
  if (slot == nullptr) return 0;
  for (uint64_t state = slot->state.load(); High(state) == tensor.generation;) {
    if (slot->state.compare_exchange_weak(state, Word(tensor.generation, Low(state) + 1))) return Low(state) + 1;
  }
  return 0;
}

uint32_t VERSION_TRACKER::Get_version(TENSOR_ID tensor) const {
  const SLOT* slot = Find(tensor.slot);
  const uint64_t state = slot == nullptr ? 0 : slot->state.load();
  return High(state) == tensor.generation ? Low(state) : 0;
}

void VERSION_TRACKER::Check_version(TENSOR_ID tensor, uint32_t expected, std::string_view operation) const {
  const SLOT* slot = Find(tensor.slot);
  const uint64_t state = slot == nullptr ? 0 : slot->state.load();
  if (slot == nullptr || High(state) != tensor.generation)
    Fail("{} reads a tensor that is no longer tracked", operation);
  if (Low(state) != expected) Fail("{} expects version {}, but finds version {}", operation, expected, Low(state));
}

TRACKED_TENSOR::TRACKED_TENSOR(TRACKED_TENSOR&& other) noexcept
    : _tracker(std::exchange(other._tracker, nullptr)), _id(std::exchange(other._id, {})) {}

TRACKED_TENSOR& TRACKED_TENSOR::operator=(TRACKED_TENSOR&& other) noexcept {
  TRACKED_TENSOR taken(std::move(other));
  std::swap(_tracker, taken._tracker);
  std::swap(_id, taken._id);
  return *this;
}

TRACKED_TENSOR::~TRACKED_TENSOR() {
  if (_tracker != nullptr) _tracker->Unregister_tensor(*this);
}

}  // namespace air::dag
