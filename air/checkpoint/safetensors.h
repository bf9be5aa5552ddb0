#pragma once

#include <map>

#include "air/tensor/host_tensor.h"

namespace air::checkpoint {

struct STORED_TENSOR {
  std::string dtype;  // As the format names it: "BF16".
  std::vector<int64_t> shape;
  BLOB bytes;
};
using STORED_TENSORS = std::map<std::string, STORED_TENSOR>;

STORED_TENSORS Parse_safetensors(const BLOB& file);

// model.safetensors, or exactly the shards that model.safetensors.index.json names.
STORED_TENSORS Read_weights(const std::string& folder);

}  // namespace air::checkpoint
