#pragma once

#include <string_view>

namespace air::onnx {

// Whether the operator's function reads an attribute of this name, or the attribute cannot change its result.
bool Is_known_attribute(std::string_view operator_name, std::string_view attribute);

}  // namespace air::onnx
