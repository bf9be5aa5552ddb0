#pragma once

#include "air/ir/scope.h"

namespace air {

// Brings a program that has been read from a file of this version, and verified, up to AIR_FORMAT_VERSION.
void Migrate(GLOB_SCOPE& glob, int64_t version);

}  // namespace air
