#pragma once

#include <functional>

#include "codegen/emit/unit.h"

// One source for several processors. It builds without their flags: pragmas give each variant its instructions.
namespace air::codegen {

// Whether a processor that has `faster`'s instructions would run the same code with `plainer`'s kernels.
bool Adds_nothing(const UNIT& faster, const UNIT& plainer);

std::string Variant_kernels_text(const UNITS& variants);
// Each variant's `launches`, and functions of the usual names that call those of the one that suits the processor.
std::string Dispatch_text(const UNITS& variants, const std::function<std::string(const UNIT&)>& launches);

}  // namespace air::codegen
