#pragma once

#include "air/ir/scope.h"

// An output that starts as a copy of an input and is then scattered into, as a KV cache is, may be that input's buffer.
namespace air::dag {

// On the symbol of such an output: the input's name. The output's first launch is the copy.
constexpr std::string_view UPDATES_KEY = "airc_updates";

// The param that an output of a dag updates, or null.
NODE_PTR Updated_input(const FUNC_SCOPE& dag, NODE_PTR output);
// The same for the launch that copies it.
NODE_PTR Copied_input(const FUNC_SCOPE& dag, NODE_PTR launch);

}  // namespace air::dag
