#include "codegen/product/product.h"

#include <algorithm>

#include "codegen/loop/access.h"

namespace air::codegen {

bool Is_from_weights(NODE_PTR node, NODE_PTR value, const ID_MAP<NODE_ID, bool>& is_constant) {
  const BODY body(node.Func());
  return std::ranges::all_of(Subtree(value), [&](NODE_PTR part) {
    return !part.Is(OPCODE::CAPTURE) || is_constant[node.Operand(body.Position(part)).Id()];
  });
}

SPLICE Splice_of(const MATCH& match, BODY_BUILDER& into, const NODES& axes, const EXPRS& index) {
  SPLICE splice(into, match.Node(), [&match, &into](NODE_PTR operand, const EXPRS& at, const EXPRS& guard) {
    return into.Load(match.Image(operand), at, guard);
  });
  splice.Bind(axes, index);
  return splice;
}

bool Is_direct_load(NODE_PTR node) {
  return node.Is(OPCODE::LOAD) && node.As<LOAD>().guard.empty() &&
         std::ranges::none_of(node.Inputs(), [](NODE_PTR input) { return input.Is(OPCODE::CHECK); });
}

namespace {

NODE_PTR Only_fold(const BODY& body) {
  const NODES folds = body.Folds();
  const auto is_encoded = [](NODE_PTR capture) { return capture.Type().Is_encoded(); };
  return folds.size() != 1 || std::ranges::any_of(body.Captures(), is_encoded) ? NODE_PTR() : folds[0];
}

std::optional<PRODUCT> Product_of(const BODY& body, NODE_PTR dot, NODE_PTR left, NODE_PTR right) {
  const AXIS_SET moving = body.Free(right);
  const NODES columns = Axes_in(body, body.Axes(), moving & ~body.Free(left));
  if (columns.empty()) return std::nullopt;
  return PRODUCT{.dot = dot,
                 .left = left,
                 .right = right,
                 .batch = Axes_in(body, body.Axes(), moving & ~body.Free(columns.back())),
                 .rows = Axes_in(body, body.Axes(), ~moving),
                 .column = columns.back(),
                 .depth = Axes_in(body, dot.As<FOLD>().axes)};
}

}  // namespace

std::optional<PRODUCT> PRODUCT::Of(const BODY& body) {
  const NODE_PTR fold = Only_fold(body);
  return fold ? Around(body, fold) : std::nullopt;
}

std::optional<PRODUCT> PRODUCT::Around(const BODY& body, NODE_PTR fold) {
  if (!fold.Is(OPCODE::DOT) || fold.Dtype() != DTYPE::F32) return std::nullopt;
  return Product_of(body, fold, fold.Operand(0), fold.Operand(1));
}

std::optional<PRODUCT> PRODUCT::Of_bytes(const BODY& body) {
  const NODE_PTR dot = Only_fold(body);
  const auto is_widened = [&](size_t side, DTYPE from) {
    return dot.Operand(side).Is(OPCODE::CAST) && dot.Operand(side).Operand(0).Dtype() == from;
  };
  if (!dot || !dot.Is(OPCODE::DOT) || dot.Dtype() != DTYPE::I32 || !is_widened(0, DTYPE::U8) ||
      !is_widened(1, DTYPE::I8))
    return std::nullopt;
  return Product_of(body, dot, dot.Operand(0).Operand(0), dot.Operand(1).Operand(0));
}

std::optional<PRODUCT> PRODUCT::Of_quads(const BODY& body) {
  auto product = Of_bytes(body);
  if (!product || product->depth.empty()) return std::nullopt;
  const NODE_PTR last = product->depth.back();
  const auto has_quads = [&](NODE_PTR side) {
    return Is_direct_load(side) && side.As<LOAD>().Offset().Stride(last.Id()) == last.Glob().Int(1);
  };
  if (last.Type().Bound() != QUAD || !has_quads(product->left) || !has_quads(product->right)) return std::nullopt;
  product->depth.pop_back();
  product->quad_axis = {last};
  return product;
}

bool PRODUCT::Has_plain_left() const {
  return Is_direct_load(left) && std::ranges::all_of(depth, [&](NODE_PTR axis) {
           const auto stride = left.As<LOAD>().Offset().Stride(axis.Id());
           return stride && stride->Vars().empty();
         });
}

NODES PRODUCT::Depth_along_left() const {
  const NODE_PTR load = left.Is(OPCODE::CAST) ? left.Operand(0) : left;
  NODES axes = depth;
  if (!load.Is(OPCODE::LOAD)) return axes;
  const EXPR offset = load.As<LOAD>().Offset();
  const auto step = [&](NODE_PTR axis) { return offset.Stride(axis.Id()).value_or(offset).Range().max; };
  std::stable_sort(axes.begin(), axes.end(), [&](NODE_PTR a, NODE_PTR b) { return step(a) > step(b); });
  return axes;
}

std::optional<int64_t> PRODUCT::Panel_width(const BODY& body) const {
  if (!Is_direct_load(right) || right.Operand(0).Rank() <= quad_axis.size() || !right.Operand(0).Type().Is_contiguous())
    return std::nullopt;
  const LOAD load = right.As<LOAD>();
  if (!quad_axis.empty() && (load.tensor.Shape().back() != QUAD || load.index.back() != quad_axis[0].Var()))
    return std::nullopt;
  const size_t last = load.index.size() - 1 - quad_axis.size();
  const auto width = load.tensor.Shape()[last].Constant();
  if (!width || *width == 0 || load.index[last] != column.Var() % *width) return std::nullopt;
  const auto picks_panel = [&](EXPR at) { return !at.Uses(column.Id()) || at == column.Var() / *width; };
  if (!std::ranges::all_of(std::span(load.index).first(last), picks_panel)) return std::nullopt;
  return depth.empty() || Flat_stride(body, load.Offset(), depth) == column.Glob().Int(*width * Step()) ? width
                                                                                                        : std::nullopt;
}

}  // namespace air::codegen
