#pragma once

#include "air/base/diagnostic.h"
#include "air/ir/scope.h"

namespace air {

inline void Expect(bool holds, std::string_view complaint) {
  if (!holds) Fail("{}", complaint);
}

// Checks one node against its operands: their number, their order and their types.
void Verify_node(NODE_PTR node);

}  // namespace air
