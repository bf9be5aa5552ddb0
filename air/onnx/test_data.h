#pragma once

#include <filesystem>

#include "air/onnx/import.h"

// A folder of ONNX's test data: input_0.pb, output_0.pb and so on.
namespace air::onnx {

// A tensor, a sequence's items, or nothing for an optional without a value.
using TEST_VALUE = std::optional<std::vector<HOST_TENSOR>>;

struct TEST_DATA {
  TEST_DATA(const std::string& model, const std::filesystem::path& folder);

  std::map<std::string, HOST_TENSOR> inputs;  // Under the names that the import gives them.
  std::vector<std::pair<std::string, TEST_VALUE>> outputs;
};

// What a program gave for one of the model's outputs.
TEST_VALUE Gathered_output(const FUNC_SCOPE& entry, std::span<const HOST_TENSOR> results, std::string_view name);

}  // namespace air::onnx
