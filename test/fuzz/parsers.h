#pragma once

#include <string_view>

namespace air::test {

// Gives the bytes to the parser of this name: onnx, tflite, air, safetensors, gguf, npy, dag, sidecar or
// tokenizer. Returns whether it took them. It may refuse only with a DIAGNOSTIC.
bool Parses(std::string_view parser, std::string_view bytes);

}  // namespace air::test
