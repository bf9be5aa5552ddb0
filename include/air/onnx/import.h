#pragma once

#include <map>
#include <string>

#include "air/ir/text.h"
#include "air/tensor/host_tensor.h"

namespace air::onnx {

struct IMPORT_OPTIONS : SIZE_OPTIONS {
  // Turns inputs into constants.
  std::map<std::string, HOST_TENSOR> constants;
  // Values that an input takes as a constant only if a shape depends on it, or if it has a default to override.
  std::map<std::string, HOST_TENSOR> offered;
};

// Reads a model into a tensor-level program. Large weights stay in the mapped files.
PROGRAM Import(const std::string& path, const IMPORT_OPTIONS& options = {});

// The inputs that have no default, in the file's order.
std::vector<std::string> Input_names(const std::string& path);

// Reads a .pb file that holds one TensorProto.
HOST_TENSOR Parse_tensor_file(const BLOB& file, const std::string& path);

// In alphabetical order.
std::vector<std::string_view> Supported_operators();

}  // namespace air::onnx
