#pragma once

#include <string>
#include <vector>

#include "air/ir/text.h"
#include "air/tag/flow.h"

// The reader of TensorFlow Lite's files. Its integer results are TFLite Micro's, bit for bit.
namespace air::tflite {

struct IMPORT_OPTIONS {
  // Other shapes for the inputs than the file has.
  std::map<std::string, std::vector<int64_t>> shapes = {};
  // If there are any, only these modules are read, as tag::Select matches them.
  std::vector<std::string> modules = {};
  // As the ONNX reader takes them: weights that are to have gradients, and weights or modules that are to be trained.
  std::vector<std::string> variables = {};
  std::vector<std::string> trained = {};
};

// Whether the file has the format's identifier, or its name ends in .tflite.
bool Is_tflite(const std::string& path);

// Reads a model into a tensor-level program.
PROGRAM Import(const std::string& path, const IMPORT_OPTIONS& options = {});

// It needs no operator to be supported.
tag::DATA_FLOW Read_flow(const std::string& path);

// In alphabetical order.
std::vector<std::string_view> Supported_operators();

}  // namespace air::tflite
