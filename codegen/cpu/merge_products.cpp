// Sibling products that differ only in their weights become one, whose weights lie side by side. It reads the rows
// once.
#include <algorithm>

#include "air/base/lists.h"
#include "air/opt/inline.h"
#include "codegen/cpu/families.h"
#include "codegen/loop/access.h"
#include "codegen/product/product.h"
#include "codegen/product/siblings.h"

namespace air::codegen::cpu {
namespace {

// The axis of an operand that the column indexes, if it is read once and whole along that.
std::optional<size_t> Column_axis(NODE_PTR node, const BODY& body, NODE_PTR operand) {
  const NODES loads = opt::Loads_of(node, body, operand);
  const NODE_PTR column = body.Axes().back();
  if (loads.size() != 1 || !Is_direct_load(loads[0])) return std::nullopt;
  const EXPRS index = loads[0].As<LOAD>().index;
  const auto axis = static_cast<size_t>(std::ranges::find(index, column.Var()) - index.begin());
  const auto uses = std::ranges::count_if(index, [&](EXPR at) { return at.Uses(column.Id()); });
  return uses == 1 && axis < index.size() && operand.Shape()[axis] == column.Type().Bound() ? std::optional(axis)
                                                                                            : std::nullopt;
}

bool Is_weight(NODE_PTR tensor) {
  return tensor.Is(OPCODE::CONSTANT) ||
         (tensor.Is(OPCODE::MAP) && Is_static(tensor.Func()) && std::ranges::all_of(tensor.Operands(), Is_weight));
}

NODE_PTR Rows_of(NODE_PTR node) {
  if (!node.Is(OPCODE::CONTRACT)) return {};
  const BODY body(node.Func());
  const auto product = body.Folds().size() == 1 ? PRODUCT::Of_plain(body, body.Folds()[0].Dtype()) : std::nullopt;
  if (!product || !product->batch.empty() || product->depth.size() != 1 || product->column != body.Axes().back() ||
      !product->column.Type().Bound().Constant() || product->column.Type().Bound() % FORMAT::PANEL != 0 ||
      !Is_direct_load(product->left))
    return {};
  // The column may do nothing but index weights.
  for (const NODE_PTR value : node.Func().Nodes()) {
    if (std::ranges::none_of(value.All_exprs(), [&](EXPR expr) { return expr.Uses(product->column.Id()); })) continue;
    const NODE_PTR operand = value.Is(OPCODE::LOAD) ? node.Operand(body.Position(value.Operand(0))) : NODE_PTR();
    if (!operand || !Is_weight(operand) || !Column_axis(node, body, operand)) return {};
  }
  return node.Operand(body.Position(product->left.Operand(0)));
}

bool Fits(const NODES& group, NODE_PTR next) {
  constexpr size_t MAX_SIBLINGS = 4;
  if (group.size() >= MAX_SIBLINGS || next.Func().Id() != group[0].Func().Id()) return false;
  const BODY body(next.Func());
  for (size_t i = 0; i < next.Operand_count(); ++i) {
    if (next.Operand(i) != group[0].Operand(i) && !Column_axis(next, body, next.Operand(i))) return false;
  }
  return true;
}

// The siblings that a map only puts side by side, in order.
NODES Joined_by(const MATCH& match) {
  const NODE_PTR node = match.Node();
  if (!node.Is(OPCODE::MAP) || node.Operand_count() < 2 ||
      !std::ranges::all_of(node.Operands(), [](NODE_PTR own) { return !!Rows_of(own); }))
    return {};
  const BODY body(node.Func());
  const EXPR column = body.Axes().back().Var();
  NODES siblings;
  for (NODE_PTR value = body.Value();; value = value.Operand(2)) {
    const bool is_first = !value.Is(OPCODE::SELECT);
    const NODE_PTR load = is_first ? value : value.Operand(1);
    if (!load.Is(OPCODE::LOAD)) return {};
    const NODE_PTR sibling = node.Operand(body.Position(load.Operand(0)));
    const EXPR at = column - sibling.Shape().back() * static_cast<int64_t>(node.Operand_count() - siblings.size() - 1);
    if (!Reads_in_order(node, body, sibling) || load.As<LOAD>().index.back() != at || match.Users(sibling) != 1 ||
        !match.May_absorb(sibling) || (!siblings.empty() && !Fits(siblings, sibling)) ||
        (!is_first && !(value.Operand(0).Is(OPCODE::WITHIN) && value.Operand(0).Exprs() == EXPRS{at})))
      return {};
    siblings.insert(siblings.begin(), sibling);
    if (is_first)
      return at == column && node.Shape().back() == sibling.Shape().back() * std::ssize(siblings) ? siblings : NODES();
  }
}

}  // namespace

FUNC_SCOPE Merge_products(const FUNC_SCOPE& apart) {
  const FUNC_SCOPE func = Join_siblings(apart, Rows_of, Fits);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODES siblings = Joined_by(match);
    if (siblings.empty()) return std::nullopt;
    const NODE_PTR first = siblings[0];
    const BODY body(first.Func());
    ID_MAP<NODE_ID, NODE_PTR> operands;
    for (size_t i = 0; i < first.Operand_count(); ++i) {
      const NODES own = Mapped(siblings, [&](NODE_PTR sibling) { return match.Image(sibling.Operand(i)); });
      const auto axis = Column_axis(first, body, first.Operand(i));
      operands[first.Operand(i).Id()] = axis ? build.Concat(own, *axis) : own[0];
    }
    return build.Compute(match.Node().Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
      const auto load = [&](NODE_PTR operand, const EXPRS& at, const EXPRS& guard) {
        return into.Load(operands[operand.Id()], at, guard);
      };
      const EXPRS row = Filtered(EXPRS(index.begin(), index.end() - 1), [](EXPR at) { return at != 0; });
      return SPLICE(into, first, load).Element(Whole_index(first, row, index.back()));
    });
  });
}

}  // namespace air::codegen::cpu
