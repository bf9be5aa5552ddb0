#include "codegen/loop/access.h"

#include <algorithm>

namespace air::codegen {
namespace {

bool Steps_are(const BODY& body, NODE_PTR root, const NODES& axes, bool (*suits)(std::optional<EXPR> stride)) {
  const auto moves = [&](EXPR expr) { return (body.Free(expr) & body.Free(axes)) != 0; };
  return std::ranges::all_of(Subtree(root), [&](NODE_PTR node) {
    if (!node.Is(OPCODE::LOAD)) return std::ranges::none_of(node.All_exprs(), moves);
    const LOAD load = node.As<LOAD>();
    if (Has_blocks(load.tensor.Type().Encoding())) return std::ranges::none_of(node.All_exprs(), moves);
    return suits(Flat_stride(body, load.Offset(), axes)) && std::ranges::none_of(load.guard, moves);
  });
}

}  // namespace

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

bool Data_moves_place(const BODY& body, AXIS_SET axes) {
  const auto moves = [&](NODE_PTR input) { return input.Is(OPCODE::CHECK) && (body.Free(input) & axes) != 0; };
  return body.Value().Is(OPCODE::PLACE) && std::ranges::any_of(body.Value().As<PLACE>().target.Inputs(), moves);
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

NODES Outermost_first(NODE_PTR root, NODES axes) {
  for (const NODE_PTR node : axes.size() > 1 ? Subtree(root) : NODES()) {
    const EXPR offset = node.Is(OPCODE::LOAD) ? node.As<LOAD>().Offset() : EXPR();
    if (!offset || !std::ranges::all_of(axes, [&](NODE_PTR axis) { return offset.Uses(axis.Id()); })) continue;
    const auto step = [&](NODE_PTR axis) { return offset.Stride(axis.Id()).value_or(offset).Range().max; };
    std::stable_sort(axes.begin(), axes.end(), [&](NODE_PTR a, NODE_PTR b) { return step(a) > step(b); });
    break;
  }
  return axes;
}

bool Is_flat(const BODY& body, NODE_PTR root, const NODES& axes) {
  return Steps_are(body, root, axes, [](std::optional<EXPR> stride) { return stride.has_value(); });
}

bool Is_contiguous(const BODY& body, NODE_PTR root, const NODES& axes) {
  return Steps_are(body, root, axes, Is_zero_or_one);
}

std::pair<NODES, NODES> Split_tail(const NODES& axes, const std::function<bool(const NODES&)>& holds) {
  auto cut = axes.empty() ? axes.end() : axes.end() - 1;
  while (cut != axes.begin() && holds({cut - 1, axes.end()})) --cut;
  return {{axes.begin(), cut}, {cut, axes.end()}};
}

}  // namespace air::codegen
