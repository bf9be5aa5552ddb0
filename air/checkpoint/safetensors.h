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

// Reads `named`, which is config.json's transformers_weights, or if that is empty model.safetensors or its index. Of an
// index, it reads exactly the shards that it names.
STORED_TENSORS Read_weights(const std::string& folder, const std::string& named);

}  // namespace air::checkpoint
