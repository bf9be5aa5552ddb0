#pragma once

#include <span>

#include "air/ir/scope.h"

// A tokenizer's tables stay with a program, also through a .air file. codegen/prelude/decoder/tokenizer_tables.h says
// what they hold.
namespace air {

void Store_tokenizer(GLOB_SCOPE& glob, std::span<const uint32_t> tables);
// Empty if it has none. Fails if they are damaged, or if their first word is not `layout`.
std::span<const uint32_t> Stored_tokenizer(GLOB_SCOPE& glob, uint32_t layout);

}  // namespace air
