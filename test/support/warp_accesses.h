#pragma once

#include "air/ir/views.h"

namespace air::test {

// What a GPU's memory would see of one launch, worked out from its loop IR for the warps of a few blocks.
//
// Integers that a kernel reads from global memory, such as tokens and positions, are all taken to be `data`.
struct WARP_ACCESSES {
  static WARP_ACCESSES Of(const LAUNCH& launch, std::span<const int64_t> dims, int64_t data = 0);

  double Sector_use() const { return fetched_bytes == 0 ? 1 : used_bytes / fetched_bytes; }

  // Of the accesses to shared memory inside loops: the most words that one bank must serve at once. 1 is no conflict.
  int64_t worst_conflict = 1;
  // Summed over a warp's requests to global memory: the distinct bytes of each, and those of its 32-byte sectors.
  double used_bytes = 0, fetched_bytes = 0;
};

}  // namespace air::test
