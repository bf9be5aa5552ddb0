#include "air/opt/inline.h"

namespace air::opt {

NODES Loads_of(NODE_PTR node, const BODY& body, NODE_PTR operand) {
  NODES loads = body.Loads();
  std::erase_if(loads, [&](NODE_PTR load) { return node.Operand(body.Position(load.Operand(0))) != operand; });
  return loads;
}

NODE_PTR Rebuild(TENSOR_BUILDER& build, NODE_PTR node, const ELEMENT_LOADER& loader, std::span<const int64_t> order) {
  const EXPRS own = node.Shape();
  EXPRS shape = own;
  for (size_t i = 0; i < order.size(); ++i) shape[i] = own[static_cast<size_t>(order[i])];
  return build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    EXPRS at = index;
    for (size_t i = 0; i < order.size(); ++i) at[static_cast<size_t>(order[i])] = index[i];
    return SPLICE(body, node, std::bind_front(std::cref(loader), std::ref(body))).Element(at);
  });
}

}  // namespace air::opt
