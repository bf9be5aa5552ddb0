#include "air/opt/inline.h"

#include "air/base/lists.h"

namespace air::opt {

NODES Loads_of(NODE_PTR node, const BODY& body, NODE_PTR operand) {
  return Filtered(body.Loads(), [&](NODE_PTR load) { return node.Operand(body.Position(load.Operand(0))) == operand; });
}

NODE_PTR Rebuild(TENSOR_BUILDER& build, NODE_PTR node, const ELEMENT_LOADER& loader, std::span<const int64_t> order) {
  const EXPRS own = Extents(BODY(node.Func()).Axes());
  EXPRS shape = own;
  const std::vector<std::string>& names = node.Type().Tensor_attrs().named_dims;
  TENSOR_ATTRS attrs = node.Type().Tensor_attrs();
  for (size_t i = 0; i < order.size(); ++i) {
    shape[i] = own[static_cast<size_t>(order[i])];
    if (!names.empty()) attrs.named_dims[i] = names[static_cast<size_t>(order[i])];
  }
  return build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    EXPRS at = index;
    for (size_t i = 0; i < order.size(); ++i) at[static_cast<size_t>(order[i])] = index[i];
    const SCALAR element = SPLICE(body, node, std::bind_front(std::cref(loader), std::ref(body))).Element(at);
    build.Declare(attrs);  // Only now, since the loader may build nodes of its own.
    return element;
  });
}

NODE_PTR Rebuild(const MATCH& match, TENSOR_BUILDER& build) {
  return Rebuild(build, match.Node(),
                 [&](BODY_BUILDER& body, NODE_PTR operand, const EXPRS& index, const EXPRS& guard) {
                   return body.Load(match.Image(operand), index, guard);
                 });
}

void Note_lazy(const MATCH& match, BUILDER& build, NODE_PTR operand) {
  for (const ATTR_PTR attr : match.Image(operand).Attrs().Oldest_first()) {
    if (attr.Key().View() == LAZY_KEY) build.Bind_attr(LAZY_KEY, attr.Val().View());
  }
  const std::string name = operand.Tensor_name();
  if (name != match.Node().Tensor_name()) build.Bind_attr(LAZY_KEY, name);
}

}  // namespace air::opt
