#pragma once

#include "codegen/emit/unit.h"

// What a differentiated program adds to its header and to its source. Both are empty for any other.
namespace air::codegen {

std::string Gradient_declarations(const UNIT& unit);
std::string Gradient_definitions(const UNIT& unit);

}  // namespace air::codegen
