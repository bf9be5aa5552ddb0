#pragma once

#include "air/onnx/importer.h"

namespace air::onnx {

// The selected nodes as a model of their own. What they read from outside becomes an input, except that constants are
// copied in, and sizes are taken from the part's own inputs where they can be.
MODEL_PROTO Cut(const MODEL_PROTO& model, const tag::DATA_FLOW& flow, const std::vector<SOURCE_ID>& selected,
                const TENSOR_FACTS& facts);

}  // namespace air::onnx
