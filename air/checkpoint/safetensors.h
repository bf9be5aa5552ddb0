#pragma once

#include "air/checkpoint/stored_tensor.h"

namespace air::checkpoint {

STORED_TENSORS Parse_safetensors(const BLOB& file);

// Reads `named`, which is config.json's transformers_weights, or if that is empty model.safetensors or its index. Of an
// index, it reads exactly the shards that it names.
STORED_TENSORS Read_weights(const std::string& folder, const std::string& named);

}  // namespace air::checkpoint
