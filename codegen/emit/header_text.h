#pragma once

#include "codegen/emit/unit.h"

namespace air::codegen {

// The typed entry point, without a semicolon or a body.
std::string Run_prototype(const UNIT& unit);

}  // namespace air::codegen
