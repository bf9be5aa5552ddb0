#pragma once

#include <string>
#include <string_view>

namespace air::codegen {

// The text of a file of codegen/prelude, which the build embeds.
std::string_view Prelude(std::string_view file);

// A prelude file with `name` wherever an identifier or a file name starts with the placeholder "model".
std::string Named_prelude(std::string_view file, std::string_view name);

// Replaces each `marker`. What is put in is not searched again.
std::string Replace_all(std::string_view text, std::string_view marker, std::string_view replacement);

}  // namespace air::codegen
