#pragma once

#include "air/base/json.h"
#include "air/checkpoint/stored_tensor.h"

namespace air::checkpoint {

// The container, versions 2 and 3. Shapes are in PyTorch's order.
struct GGUF_FILE {
  PARSED_JSON metadata = PARSED_JSON::object();
  STORED_TENSORS tensors;
};

GGUF_FILE Parse_gguf(const BLOB& file);
// Of a split model, any part stands for all.
GGUF_FILE Read_gguf(const std::string& path);
// The file, or all the parts that its name tells of.
std::vector<std::string> Gguf_parts(const std::string& path);

}  // namespace air::checkpoint
