// Keeps fast-math out of airc's own builds, whatever the user's flags hold.
#pragma once

#include <string>

namespace air::codegen {

// Each takes and returns a compiler with its options, apart by blanks.
std::string Without_fast_math(const std::string& command);
std::string Nvcc_without_fast_math(const std::string& command);

}  // namespace air::codegen
