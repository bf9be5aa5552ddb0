// Runs the threads of one launch.
#pragma once

#include <cuda_runtime.h>

namespace stand_in {

constexpr unsigned WARP_SIZE = 32;
constexpr unsigned MAX_THREADS = 1024;
constexpr size_t USUAL_SHARED_BYTES = 48 * 1024;
constexpr size_t MAX_SHARED_BYTES = 227 * 1024;  // For a kernel that has been allowed them.

struct GRID {
  KERNEL kernel;
  void** arguments;
  unsigned blocks;
  unsigned threads;
  size_t shared_bytes;
};

void Run_grid(const GRID& grid);

// Whether the bytes are within the shared memory that the running launch asked for.
bool Is_shared(const void* start, size_t bytes);

// Each lane of a warp writes its offer, meets the others, and can then read theirs until they next meet.
struct OFFERS {
  alignas(16) unsigned char of_lane[WARP_SIZE][96];
};
OFFERS& Next_offers();
void Meet_warp();

// Before each block. It drops the asynchronous copies that no thread has waited for.
void Reset_ptx();

}  // namespace stand_in
