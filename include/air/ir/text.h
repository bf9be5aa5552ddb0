#pragma once

#include <functional>
#include <string>

#include "air/ir/scope.h"

// The `.air` text form, which doc/ir.md describes.
namespace air {

constexpr int AIR_FORMAT_VERSION = 1;

using CONSTANT_STORE = std::function<STORED_CONSTANT(const BLOB&)>;

// Constants that are not small go to `store`. Without one, they keep the place that they were read from, if any.
std::string Print_air(GLOB_SCOPE& glob, const CONSTANT_STORE& store = {});
// Writes FILE.air, and FILE.data beside it if there are large constants.
void Write_air(GLOB_SCOPE& glob, const std::string& path);

// Parses and verifies. `path` is named in errors, and stored constants are found beside it.
PROGRAM Parse_air(std::string_view text, const std::string& path);
PROGRAM Read_air(const std::string& path);

}  // namespace air
