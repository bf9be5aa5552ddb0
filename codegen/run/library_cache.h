#pragma once

#include "codegen/emit/unit.h"

namespace air::codegen {

// The path of a shared library of the unit, built with $CC and $CFLAGS unless the cache has it. The cache is
// $AIRC_CACHE, or else airc in the XDG cache folder. An entry is named by a hash of its source and its command.
std::string Cached_library(const UNIT& unit, uint64_t checksum, bool uses_threads);

}  // namespace air::codegen
