#include "air/opt/inline.h"

#include <algorithm>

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

NODE_PTR Rebuild(const MATCH& match, TENSOR_BUILDER& build, const NODES& inlined, const ELEMENT_LOADER& splice) {
  return Rebuild(build, match.Node(), [&](BODY_BUILDER& body, NODE_PTR operand, const EXPRS& at, const EXPRS& guard) {
    const NODE_PTR image = match.Image(operand);
    if (std::ranges::count(inlined, operand) == 0) return body.Load(image, at, guard);
    return splice ? splice(body, image, at, guard) : SPLICE(body, image).Element(at, guard);
  });
}

void Note_lazy(const MATCH& match, BUILDER& build, NODE_PTR operand) {
  for (const ATTR_PTR attr : match.Image(operand).Attrs().Oldest_first()) {
    if (attr.Key().View() == LAZY_KEY) build.Bind_attr(LAZY_KEY, attr.Val().View());
  }
  const std::string name = operand.Tensor_name();
  if (name != match.Node().Tensor_name()) build.Bind_attr(LAZY_KEY, name);
}

bool Is_padding(NODE_PTR node) {
  const NODES loads = node.Is(OPCODE::MAP) ? node.Func().Nodes(OPCODE::LOAD) : NODES();
  const auto computes = [](NODE_PTR value) { return value.Meta().Is_arithmetic() || value.Is(OPCODE::CHECK); };
  return loads.size() == 1 && !loads[0].As<LOAD>().guard.empty() && std::ranges::none_of(node.Func().Nodes(), computes);
}

FUNC_SCOPE Read_past_padding(const FUNC_SCOPE& func, const CAN_GUARD& can_guard) {
  const auto is_constant = Constant_nodes(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::CONTRACT)) return std::nullopt;
    const NODES operands = node.Operands();
    const auto padded = std::ranges::find_if(operands, [&](NODE_PTR operand) {
      return Is_padding(operand) && !is_constant[operand.Id()] && match.May_absorb(operand) &&
             can_guard(BODY(node.Func()), BODY(operand.Func()));
    });
    if (padded == operands.end()) return std::nullopt;
    if (match.Users(*padded) == 1) Note_lazy(match, build, *padded);
    return Rebuild(match, build, {*padded});
  });
}

}  // namespace air::opt
