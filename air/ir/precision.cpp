#include "air/ir/precision.h"

#include <algorithm>

#include "air/base/text.h"

namespace air {

const PRECISION& PRECISION::Named(std::string_view name) {
  const auto* found = std::ranges::find(PRECISIONS, name, &PRECISION::name);
  if (found == PRECISIONS.end()) {
    Fail("there is no precision {}; there are {}", Quote(name),
         Join(PRECISIONS, ", ", [](const PRECISION& precision) { return std::string(precision.name); }));
  }
  return *found;
}

const PRECISION& PRECISION::Of(NODE_PTR node) {
  const PRECISION* finest = nullptr;
  for (const ATTR_PTR attr : node.Attrs()) {
    if (attr.Key().View() != KEY) continue;
    const PRECISION& own = Named(attr.Val().View());
    if (finest == nullptr || own.bits > finest->bits) finest = &own;
  }
  return finest != nullptr ? *finest : PRECISIONS.front();
}

}  // namespace air
