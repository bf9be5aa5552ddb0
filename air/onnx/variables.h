#pragma once

#include <set>

#include "air/onnx/import.h"
#include "air/onnx/proto.h"

namespace air::onnx {

// The weights that options name, which the reader keeps as variables.
struct VARIABLE_NAMES {
  VARIABLE_NAMES(const MODEL_PROTO& model, const IMPORT_OPTIONS& options);

  std::set<std::string, std::less<>> differentiated, trained;
  std::set<std::string_view> copies;  // Only if anything is trained.
};

// PyTorch's exporter stores equal weights once, such as fresh biases, and gives each of the others an Identity.
// Training sets them apart again. These are those nodes: each reads an initializer that something else reads too.
std::vector<const NODE_PROTO*> Weight_copies(const MODEL_PROTO& model);

}  // namespace air::onnx
