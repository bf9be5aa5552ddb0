#pragma once

#include <functional>
#include <string>

#include "air/ir/views.h"

namespace air::codegen {

// The call into codegen/prelude/decoder/exchange.h that an exchange's launch becomes. `to` and `from` are pointers in
// C.
std::string Exchange_text(NODE_PTR launch, const MESH& mesh, const std::string& to, const std::string& from,
                          const std::function<std::string(EXPR)>& spell);

}  // namespace air::codegen
