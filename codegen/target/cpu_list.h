#pragma once

#include "codegen/target.h"

namespace air::codegen {

// The names that stand for several processors.
std::vector<std::string_view> Cpu_list_names();

// The processors of a list such as "sse2,avx2" or "x86,arm", each once, and the fastest last. Fails on a name that is
// no CPU's, and if one library could not hold them all.
std::vector<const TARGET*> Find_cpus(std::string_view list);

// The one that a library for them all would choose on this machine, or the first if it can run none.
const TARGET& Fastest_here(const std::vector<const TARGET*>& cpus);

}  // namespace air::codegen
