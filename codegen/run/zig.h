// `zig cc`, the C compiler that the Python package's extra `cc` installs. It is clang, with other options for the
// processor and no OpenMP.
#pragma once

#include <string>
#include <string_view>

namespace air::codegen {

// $CC, or else `cc`, or else zig if there is one. It may add this program's folder to $PATH, where pip puts zig.
std::string C_compiler();
bool Is_zig(const std::string& compiler);

// Without these, zig builds for the processor that it runs on, whatever the target.
std::string_view Zig_options();
// A target's flags, as zig spells them.
std::string Zig_flags(const std::string& flags);
// Has zig keep its own C library under `cache`, and the objects of the next builds in `scratch`.
void Place_zig_caches(const std::string& cache, const std::string& scratch);

}  // namespace air::codegen
