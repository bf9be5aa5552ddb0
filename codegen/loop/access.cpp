#include "codegen/loop/access.h"

#include <algorithm>

namespace air::codegen {

NODES Axes_in(const BODY& body, NODES axes, AXIS_SET set) {
  std::erase_if(axes, [&](NODE_PTR axis) { return (body.Free(axis) & set) == 0; });
  return axes;
}

EXPR Volume(const BODY& body, const NODES& axes) { return body.Volume(body.Free(axes)); }

NODES Folds_in(NODE_PTR root) {
  NODES folds = Subtree(root);
  std::erase_if(folds, [](NODE_PTR node) { return !node.Meta().Has(PROP_FOLD); });
  return folds;
}

EXPRS Vars(const NODES& axes) {
  EXPRS vars;
  for (const NODE_PTR axis : axes) vars.push_back(axis.Var());
  return vars;
}

void Add_guard(EXPRS& guard, EXPR part) {
  for (EXPR& known : guard) {
    const auto slack = (part - known).Constant();
    if (slack && *slack < 0) known = part;
    if (slack) return;
  }
  guard.push_back(part);
}

std::optional<EXPR> Flat_stride(const BODY& body, EXPR expr, const NODES& axes) {
  for (const NODE_ID var : expr.Vars()) {
    const NODE_PTR node = body.Func().Node(var);
    if (!node.Is(OPCODE::AXIS) && (body.Free(node) & body.Free(axes)) != 0) return std::nullopt;
  }
  if (axes.empty()) return expr.Lift(0);
  const std::optional<EXPR> stride = expr.Stride(axes.back().Id());
  if (!stride || (body.Free(*stride) & body.Free(axes)) != 0) return std::nullopt;
  EXPR expected = *stride;
  for (size_t i = axes.size(); i-- > 0;) {
    if (expr.Stride(axes[i].Id()) != expected) return std::nullopt;
    expected = expected * axes[i].Type().Bound();
  }
  return stride;
}

bool Is_contiguous(const BODY& body, NODE_PTR root, const NODES& axes) {
  const auto moves = [&](EXPR expr) { return (body.Free(expr) & body.Free(axes)) != 0; };
  return std::ranges::all_of(Subtree(root), [&](NODE_PTR node) {
    if (!node.Is(OPCODE::LOAD)) return std::ranges::none_of(node.All_exprs(), moves);
    const LOAD load = node.As<LOAD>();
    if (Has_blocks(load.tensor.Type().Encoding())) return std::ranges::none_of(node.All_exprs(), moves);
    return Is_zero_or_one(Flat_stride(body, load.Offset(), axes)) && std::ranges::none_of(load.guard, moves);
  });
}

std::pair<NODES, NODES> Split_tail(const NODES& axes, const std::function<bool(const NODES&)>& holds) {
  auto cut = axes.empty() ? axes.end() : axes.end() - 1;
  while (cut != axes.begin() && holds({cut - 1, axes.end()})) --cut;
  return {{axes.begin(), cut}, {cut, axes.end()}};
}

}  // namespace air::codegen
