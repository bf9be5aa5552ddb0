#pragma once

#include "air/ir/text.h"

// Reads the `.air` text form, with its shorthand for tensor operations, and verifies it.
namespace air {

// `path` is named in errors, and stored constants are found beside it.
PROGRAM Parse_air(std::string_view text, const std::string& path, const SIZE_OPTIONS& sizes = {});
PROGRAM Read_air(const std::string& path, const SIZE_OPTIONS& sizes = {});

}  // namespace air
