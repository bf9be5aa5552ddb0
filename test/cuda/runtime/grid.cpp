// Blocks run one after another. In a block, one warp runs until it meets a barrier of the block or ends, and only then
// does the next start, so that warps drift as far apart as CUDA lets them. Lanes do the same between a warp's barriers.
//
// A thread keeps a fiber only while it waits. Threads that never wait are plain calls on one fiber.
#include "grid.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#include "call.h"
#include "fiber.h"
#include "sanitizer.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

// Stray writes this far past a launch's shared memory are found without a sanitizer.
constexpr size_t SHARED_MARGIN = 4096;
alignas(128) unsigned char airc_shared[stand_in::MAX_SHARED_BYTES + SHARED_MARGIN];

namespace stand_in {
namespace {

// Why a thread stopped. A positive number is the line of a barrier of the block.
using STOP = int;
constexpr STOP ENDED = 0;
constexpr STOP AT_WARP_BARRIER = -1;
constexpr STOP AT_SHUFFLE = -2;

std::string Describe(STOP stop) {
  switch (stop) {
    case ENDED: return "has ended";
    case AT_WARP_BARRIER: return "waits at __syncwarp";
    case AT_SHUFFLE: return "waits at a shuffle or a matrix instruction";
    default: return "waits at __syncthreads on line " + std::to_string(stop);
  }
}

// Which thread runs, and which is next.
class TURNS {
 public:
  void Start(const GRID& grid) {
    _shared_bytes = grid.shared_bytes;
    _reversed = Order_is_reversed();
    _warps = (grid.threads + WARP_SIZE - 1) / WARP_SIZE;
    _block_turn = _warp_turn = _lane_turn = 0;
    gridDim = grid.blocks;
    blockDim = grid.threads;
    Enter_block();
    Enter_warp();
    Enter_lane();
  }

  // Moves threadIdx and blockIdx on from a thread that has stopped. False when the grid has ended.
  bool Advance(STOP stop) {
    Agree(_lane_turn, _first_lane, stop);
    if (++_lane_turn == _lanes) {
      _lane_turn = 0;
      if (stop < 0) {
        _warp_rounds++;
      } else if (!Advance_warp(stop)) {
        return false;
      }
    }
    Enter_lane();
    return true;
  }

  void Vote(bool vote) { _votes |= vote; }
  bool Outcome() const { return _outcome; }
  unsigned Lanes() const { return _lanes; }
  unsigned Warp_rounds() const { return _warp_rounds; }

 private:
  struct WITNESS {
    STOP stop;
    unsigned thread;
  };

  // Threads that wait for each other must all stop as the first of them did.
  static void Agree(unsigned turn, WITNESS& first, STOP stop) {
    if (turn == 0) first = {stop, threadIdx.x};
    if (stop != first.stop) Disagree(first, stop);
  }

  [[noreturn]] __attribute__((noinline)) static void Disagree(WITNESS first, STOP stop) {
    Fatal("not all threads reach a barrier: in block %u, thread %u %s, but thread %u %s", blockIdx.x, first.thread,
          Describe(first.stop).c_str(), threadIdx.x, Describe(stop).c_str());
  }

  bool Advance_warp(STOP stop) {
    Agree(_warp_turn, _first_warp, stop);
    if (++_warp_turn == _warps) {
      _warp_turn = 0;
      _outcome = std::exchange(_votes, false);
      if (stop == ENDED) {
        if (++_block_turn == gridDim.x) return false;
        Enter_block();
      }
    }
    Enter_warp();
    return true;
  }

  unsigned In_order(unsigned turn, unsigned count) const { return _reversed ? count - 1 - turn : turn; }

  void Enter_block() {
    blockIdx.x = In_order(_block_turn, gridDim.x);
    std::memset(airc_shared, 0xFF, _shared_bytes);
    Reset_ptx();
  }

  void Enter_warp() {
    _warp_start = In_order(_warp_turn, _warps) * WARP_SIZE;
    _lanes = std::min(WARP_SIZE, blockDim.x - _warp_start);
  }

  void Enter_lane() { threadIdx.x = _warp_start + In_order(_lane_turn, _lanes); }

  size_t _shared_bytes;
  bool _reversed, _votes, _outcome;
  unsigned _block_turn, _warp_turn, _lane_turn;
  unsigned _warps, _warp_start, _lanes, _warp_rounds;
  WITNESS _first_lane, _first_warp;
};

TURNS turns;
const GRID* running_grid = nullptr;
FIBER host_fiber;
FIBER* running_fiber = &host_fiber;
FIBER* waiting_fibers[MAX_THREADS];
FIBER* idle_fibers[MAX_THREADS];
unsigned idle_count = 0;

void Resume(FIBER* next) {
  if (next != running_fiber) std::exchange(running_fiber, next)->Switch_to(*next);
}

[[noreturn]] void Run_threads() {
  for (;;) {
    running_grid->kernel.call(running_grid->kernel.function, running_grid->arguments);
    FIBER* next = turns.Advance(ENDED) ? std::exchange(waiting_fibers[threadIdx.x], nullptr) : &host_fiber;
    if (!next) continue;
    idle_fibers[idle_count++] = running_fiber;
    Resume(next);
  }
}

FIBER* Idle_fiber() { return idle_count ? idle_fibers[--idle_count] : new FIBER(Run_threads); }

void Wait(STOP stop) {
  if (!running_grid) Fatal("host code %s", Describe(stop).c_str());
  waiting_fibers[threadIdx.x] = running_fiber;
  turns.Advance(stop);
  FIBER* next = std::exchange(waiting_fibers[threadIdx.x], nullptr);
  Resume(next ? next : Idle_fiber());
}

void Require_whole_warp(unsigned mask) {
  if (mask != 0xffffffff) Fatal("only whole warps are supported, but the mask is %#x", mask);
}

}  // namespace

void Run_grid(const GRID& grid) {
  unsigned char* margin = airc_shared + grid.shared_bytes;
  std::memset(margin, 0xFF, SHARED_MARGIN);
  Poison(margin, sizeof airc_shared - grid.shared_bytes);
  running_grid = &grid;
  turns.Start(grid);
  Resume(Idle_fiber());
  running_grid = nullptr;
  Unpoison(airc_shared, sizeof airc_shared);
  if (std::count(margin, margin + SHARED_MARGIN, 0xFF) != SHARED_MARGIN) {
    Fatal("a kernel wrote past its %zu bytes of shared memory", grid.shared_bytes);
  }
}

bool Is_shared(const void* start, size_t bytes) {
  const size_t offset = reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(airc_shared);
  return offset <= running_grid->shared_bytes && bytes <= running_grid->shared_bytes - offset;
}

int Sync_block(int vote, int line) {
  turns.Vote(vote != 0);
  Wait(line);
  return turns.Outcome();
}

void Sync_warp(unsigned mask) {
  Require_whole_warp(mask);
  Wait(AT_WARP_BARRIER);
}

// There are two, since a lane makes its next offer before later lanes have read this one.
OFFERS& Next_offers() {
  static OFFERS offers[2];
  return offers[turns.Warp_rounds() % 2];
}

void Meet_warp() { Wait(AT_SHUFFLE); }

void Shuffle(unsigned mask, void* value, size_t bytes, unsigned source) {
  const auto copy = [bytes](void* to, const void* from) {
    bytes == 4 ? std::memcpy(to, from, 4) : std::memcpy(to, from, 8);
  };
  Require_whole_warp(mask);
  if (source >= turns.Lanes()) Fatal("thread %u shuffles with lane %u, which does not exist", threadIdx.x, source);
  OFFERS& offers = Next_offers();
  copy(offers.of_lane[threadIdx.x % WARP_SIZE], value);
  Meet_warp();
  copy(value, offers.of_lane[source]);
}

size_t Shared_address(const void* pointer) {
  if (!Is_shared(pointer, 0)) Fatal("a pointer is taken for one to shared memory, but is not");
  return static_cast<const unsigned char*>(pointer) - airc_shared;
}

}  // namespace stand_in
