#include "codegen/product/product.h"

#include <algorithm>

#include "air/ir/rewrite.h"
#include "codegen/loop/access.h"
#include "codegen/product/choose_precision.h"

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

SCALAR With_bits(SCALAR dot, int64_t bits) {
  BUILDER& build = dot.Builder();
  return {build, build.Make(OPCODE::DOT, dot.Node().Type(), dot.Node().Operands(), build.Fields().Int(bits))};
}

FUNC_SCOPE With_bits(const FUNC_SCOPE& func, const std::function<int64_t(NODE_PTR)>& bits_of) {
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    const int64_t bits = Has_float_product(node) ? bits_of(node) : 0;
    if (bits == 0) return std::nullopt;
    const BODY body(node.Func());
    const NODE_PTR dot = node.Func().Nodes(OPCODE::DOT).back();
    build.Declare(node.Type().Tensor_attrs());
    return build.Compute(node.Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
      SPLICE splice = Splice_of(match, into, body.Axes(), index);
      splice.Replace(dot, With_bits(splice.Value(dot), bits));
      return splice.Value(body.Value());
    });
  });
}

bool Is_direct_load(NODE_PTR node) {
  return node.Is(OPCODE::LOAD) && node.As<LOAD>().guard.empty() && !node.Operand(0).Type().Is_encoded() &&
         std::ranges::none_of(node.Inputs(), [](NODE_PTR input) { return input.Is(OPCODE::CHECK); });
}

namespace {

// One side of a dot of f32, or the byte that a side of a dot of bytes widens. Null for any other reduction.
NODE_PTR Factor(NODE_PTR dot, size_t side, DTYPE left_bytes) {
  if (!dot.Is(OPCODE::DOT)) return {};
  const NODE_PTR value = dot.Operand(side);
  if (dot.Dtype() == DTYPE::F32) return value;
  const bool is_byte = dot.Dtype() == DTYPE::I32 && value.Is(OPCODE::CAST) &&
                       value.Operand(0).Dtype() == (side == 0 ? left_bytes : DTYPE::I8);
  return is_byte ? value.Operand(0) : NODE_PTR();
}

}  // namespace

std::optional<PRODUCT> PRODUCT::Around(const BODY& body, const NODES& dots, DTYPE left_bytes) {
  AXIS_SET moves_left = 0;
  AXIS_SET moves_right = 0;
  for (const NODE_PTR dot : dots) {
    if (!Factor(dot, 0, left_bytes) || !Factor(dot, 1, left_bytes)) return std::nullopt;
    moves_left |= body.Free(dot.Operand(0));
    moves_right |= body.Free(dot.Operand(1));
  }
  const NODES columns = Axes_in(body, body.Axes(), moves_right & ~moves_left);
  if (columns.empty()) return std::nullopt;
  return PRODUCT{.dots = dots,
                 .dot = dots[0],
                 .left = Factor(dots[0], 0, left_bytes),
                 .right = Factor(dots[0], 1, left_bytes),
                 .batch = Axes_in(body, body.Axes(), moves_right & ~body.Free(columns.back())),
                 .rows = Axes_in(body, body.Axes(), ~moves_right),
                 .column = columns.back(),
                 .depth = Axes_in(body, dots[0].As<FOLD>().axes),
                 .bits = dots[0].As<DOT_PRODUCT>().bits};
}

std::optional<PRODUCT> PRODUCT::Of(const BODY& body) {
  const NODES folds = body.Folds();
  if (folds.empty() || Folds_in(folds.back().Operand(0)).size() + 1 != folds.size()) return std::nullopt;
  return Around(body, {folds.back()});
}

std::optional<PRODUCT> PRODUCT::Of_plain(const BODY& body, DTYPE sums) {
  const auto product = body.Folds().size() == 1 ? Of(body) : std::nullopt;
  if (!product || product->dot.Dtype() != sums) return std::nullopt;
  const auto is_encoded = [](NODE_PTR part) { return part.Is(OPCODE::CAPTURE) && part.Type().Is_encoded(); };
  return std::ranges::any_of(Subtree(product->right), is_encoded) ? std::nullopt : product;
}

std::optional<PRODUCT> PRODUCT::Of_encoded(const BODY& body) {
  const auto product = Of(body);
  if (!product || product->Format() == nullptr || body.Value().Is(OPCODE::PLACE)) return std::nullopt;
  const LOAD load = product->right.As<LOAD>();
  const EXPR matrix = product->Picked_matrix();
  // A guard may only say that the stack lacks the matrix.
  if (!load.guard.empty() && (!matrix || load.guard != Inside({matrix}, {load.tensor.Shape()[0]}))) return std::nullopt;
  return matrix && (body.Free(matrix) & ~body.Free(product->batch)) != 0 ? std::nullopt : product;
}

std::optional<PRODUCT> PRODUCT::Of_any_bytes(const BODY& body) {
  const NODES folds = body.Folds();
  if (folds.size() != 1 || !folds[0].Is(OPCODE::DOT) || folds[0].Dtype() != DTYPE::I32) return std::nullopt;
  const auto product = Around(body, folds, DTYPE::U8);
  return product ? product : Around(body, folds, DTYPE::I8);
}

bool PRODUCT::Take_quads() {
  if (!Has_bytes() || depth.empty()) return false;
  const NODE_PTR last = depth.back();
  const auto has_quads = [&](NODE_PTR side) {
    return Is_direct_load(side) && side.As<LOAD>().Offset().Stride(last.Id()) == last.Glob().Int(1);
  };
  if (last.Type().Bound() != QUAD || !has_quads(left) || !has_quads(right)) return false;
  depth.pop_back();
  quad_axis = {last};
  return true;
}

const FORMAT* PRODUCT::Format() const {
  if (!right.Is(OPCODE::LOAD) || !right.Operand(0).Type().Is_encoded()) return nullptr;
  const EXPRS index = right.As<LOAD>().index;
  const EXPR step = column.Glob().Tensor_type(DTYPE::F32, Extents(depth)).Offset(Vars(depth));
  const bool is_in_order = index.end()[-2] == column.Var() && index.back() == step;
  return is_in_order ? &Format_of(right.Operand(0).Type().Encoding()) : nullptr;
}

EXPR PRODUCT::Picked_matrix() const {
  const EXPRS index = right.As<LOAD>().index;
  return index.size() == 3 ? index[0] : EXPR();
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
  if (!Is_direct_load(Stored_right())) return std::nullopt;
  const LOAD load = Stored_right().As<LOAD>();
  if (load.tensor.Rank() <= quad_axis.size() || !load.tensor.Type().Is_contiguous()) return std::nullopt;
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
