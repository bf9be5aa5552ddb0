#pragma once

#include "air/base/json.h"
#include "air/onnx/import.h"

// What a model's file says of itself, without importing it.
namespace air::onnx {

// Its `inputs`, those with `defaults`, its `outputs` and its `metadata`. Fails if airc lacks one of its operators.
JSON Declaration_json(const std::string& path);

// The model, its sidecar and its external data.
std::vector<std::string> Files_of(const std::string& path, const TAG_OPTIONS& options);

}  // namespace air::onnx
