#pragma once

#include "codegen/emit/unit.h"

namespace air::codegen {

// What the kernels of any processor build on.
std::string Base_prelude(const UNIT& unit);
// The unit's kernels, after the part of the prelude that is for its processor. If the source has parts, they take turns
// at the kernels, starting with `first_turn`.
std::string Kernels_text(const UNIT& unit, std::optional<size_t> first_turn);

}  // namespace air::codegen
