#pragma once

#include <map>
#include <optional>
#include <string>

#include "air/ir/text.h"
#include "air/tag/flow.h"
#include "air/tensor/host_tensor.h"

namespace air::onnx {

struct TAG_OPTIONS {
  // A JSON file of tags. If empty: STEM_hierarchy.json or STEM_htp_metadata.json beside the model, if there is one.
  std::string sidecar = {};
  // Told of what is odd and does not stop the work, such as a sidecar that names nodes which the model lacks.
  std::function<void(const std::string&)> warn = {};
};

struct IMPORT_OPTIONS : SIZE_OPTIONS {
  // Turns inputs into constants.
  std::map<std::string, HOST_TENSOR> constants;
  // Values that an input takes as a constant only if a shape depends on it, or if it has a default to override.
  std::map<std::string, HOST_TENSOR> offered;
  TAG_OPTIONS tags;
  // Patterns for tag::Select. If there are any, the model is cut down to those modules, and the other options may name
  // the inputs and dimensions of the whole or of the part.
  std::vector<std::string> modules;
  // For the random operators that have none of their own.
  uint64_t seed = 0;
  // New names for an input's axes, with an empty one for each axis that `shapes` fixes. There, the others have -1.
  std::map<std::string, std::vector<std::string>> axis_names = {};
  // If it is set, a size that depends on data and has no bound gets this one, with a warning.
  std::optional<int64_t> assumed_bound = {};
  // Weights that are to have gradients. Other names, such as those of inputs, do nothing.
  std::vector<std::string> variables = {};
  // Weights that are to be trained: by name, or as patterns for the modules that read them.
  std::vector<std::string> trained = {};
};

// Reads a model into a tensor-level program. Large weights stay in the mapped files.
PROGRAM Import(const std::string& path, const IMPORT_OPTIONS& options = {});

// The model's operations, tags and tensors. It need not be one that airc can compile.
tag::DATA_FLOW Read_flow(const std::string& path, const TAG_OPTIONS& options = {});

// Writes `options.modules` as a model of its own, with the interface that Import gives it. Weights that were external
// go into the file, unless they take more than `max_inline_bytes`; then they go into DESTINATION.data.
void Extract(const std::string& path, const IMPORT_OPTIONS& options, const std::string& destination,
             uint64_t max_inline_bytes = uint64_t{1} << 30U);

// Writes the model with other values for some weights, in their own dtypes. All else stays as it is, but that external
// weights go where Extract puts them.
void Replace_weights(const std::string& path, const std::map<std::string, HOST_TENSOR>& weights,
                     const std::string& destination, uint64_t max_inline_bytes = uint64_t{1} << 30U);

// Reads a .pb file that holds one TensorProto.
HOST_TENSOR Parse_tensor_file(const BLOB& file, const std::string& path);

struct OPERATOR_FAMILY {
  std::string_view title;
  std::vector<std::string_view> names;  // In alphabetical order. Another domain stands before its names, with a dot.
};
std::vector<OPERATOR_FAMILY> Supported_operators();

}  // namespace air::onnx
