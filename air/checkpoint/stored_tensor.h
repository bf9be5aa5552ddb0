#pragma once

#include <map>

#include "air/ir/encoding.h"
#include "air/tensor/host_tensor.h"

namespace air::checkpoint {

struct STORED_TENSOR {
  // Along the first axis.
  STORED_TENSOR Rows(int64_t first, int64_t count) const;
  // In its `shape`, with any blocks decoded. Fails unless it holds floats.
  HOST_TENSOR Floats() const;
  // The same, but that it may be the transposed matrix, or bytes with a row of blocks for each of its rows.
  HOST_TENSOR As_stored() const;
  static STORED_TENSOR Of(const HOST_TENSOR& floats);

  std::string dtype;  // As the format names it: "BF16".
  std::vector<int64_t> shape;
  BLOB bytes;
  ENCODING blocks = ENCODING::NONE;  // Else the bytes are ggml's blocks for this format.
  bool is_transposed = false;        // The bytes have the last two axes in the other order.
};
using STORED_TENSORS = std::map<std::string, STORED_TENSOR>;

// Fails if the file is only what Git LFS puts in place of one.
void Refuse_lfs_pointer(const BLOB& file);

}  // namespace air::checkpoint
