#include "air/grad/save.h"

#include "air/base/lists.h"
#include "air/ir/section.h"
#include "air/ir/verify.h"
#include "air/tensor/control.h"

namespace air::grad {

FUNC_SCOPE Save_for_backward(const FUNC_SCOPE& func) {
  const auto sections = Sections(func);
  const auto is_constant = Constant_nodes(func);
  const auto is_lazy = [](NODE_PTR node) { return node.Type().Tensor_attrs().is_lazy; };
  const NODES nodes = func.Nodes();
  ID_MAP<NODE_ID, bool> is_read;
  ID_MAP<NODE_ID, bool> is_fleeting;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const bool reads = sections[node->Id()] == SECTION::BACKWARD || (is_read[node->Id()] && is_lazy(*node));
    // An output is written in place by whatever computes it, also through a view.
    const bool leaves =
        node->Is(OPCODE::RESULT) || (is_fleeting[node->Id()] && node->Is(OPCODE::MAP) && BODY(node->Func()).Is_view());
    for (const NODE_PTR operand : node->Operands()) {
      if (reads && sections[operand.Id()] == SECTION::RUN && !is_constant[operand.Id()]) is_read[operand.Id()] = true;
      if (leaves) is_fleeting[operand.Id()] = true;
    }
  }
  ID_MAP<NODE_ID, bool> is_state;
  for (const NODE_PTR node : nodes) {
    const bool holds =
        node.Is(OPCODE::SCATTER) ? is_state[Scatter_base(node.Func(), node.Operands()).Id()] : node.Is(OPCODE::STATE);
    is_state[node.Id()] = holds;
    if (holds || node.Is(OPCODE::PARAM)) is_fleeting[node.Id()] = true;
  }

  ID_MAP<NODE_ID, NODE_PTR> saved;
  const auto on_saved = [&](const MATCH& match, TENSOR_BUILDER& build, NODE_PTR node) {
    const auto value = [&](NODE_PTR operand) {
      return saved[operand.Id()] ? saved[operand.Id()] : match.Image(operand);
    };
    if (!node.Meta().Has(PROP_BODY)) return build.Copy(node, Mapped(node.Operands(), value), {});
    // The copy of an input with strides has none.
    build.Declare(node.Type().Tensor_attrs());
    return build.Compute(Extents(BODY(node.Func()).Axes()), [&](BODY_BUILDER& body, const EXPRS& index) {
      const auto load = [&](NODE_PTR operand, const EXPRS& at, const EXPRS& guard) {
        return body.Load(value(operand), at, guard);
      };
      return SPLICE(body, node, load).Element(index);
    });
  };
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (sections[node.Id()] != SECTION::BACKWARD) return std::nullopt;
    if (!node.Is(OPCODE::BEGIN_SECTION)) return on_saved(match, build, node);
    for (const NODE_PTR value : Filtered(nodes, [&](NODE_PTR own) { return is_read[own.Id()]; })) {
      build.Bind(value.Origin());
      const NODE_PTR image = match.Image(value);
      saved[value.Id()] = is_lazy(value)            ? on_saved(match, build, value)
                          : is_fleeting[value.Id()] ? Mutable(build, image)
                                                    : image;
      if (!is_lazy(value))
        build.Make(OPCODE::KEEP, build.Glob().None_type(), {saved[value.Id()]},
                   build.Fields().Str(value.Tensor_name()));
    }
    return std::nullopt;
  });
}

}  // namespace air::grad
