#pragma once

#include "air/onnx/proto.h"

namespace air::onnx {

// The instance path of the module that a node came from, such as "/encoder/layer.0/attention", or "/" for the root.
// It comes from the scopes that PyTorch's dynamo exporter records, or else from the node's name.
std::string Module_path(const NODE_PROTO& node);

}  // namespace air::onnx
