#include "codegen/cpu/byte_signs.h"

#include "codegen/loop/access.h"
#include "codegen/product/product.h"
#include "codegen/target/features.h"

namespace air::codegen::cpu {
namespace {

SCALAR Flipped(SCALAR level) {
  return Cast(Cast(level, DTYPE::I32) + 128, level.Dtype() == DTYPE::I8 ? DTYPE::U8 : DTYPE::I8);
}

// A vector kernel reads its left operand as it lies, so that gets a copy. A padded copy serves as that.
SCALAR Load_flipped(const MATCH& match, TENSOR_BUILDER& build, const BODY& body, NODE_PTR left, SPLICE& splice,
                    BODY_BUILDER& into) {
  const LOAD load = left.As<LOAD>();
  const NODE_PTR operand = match.Node().Operand(body.Position(load.tensor));
  const NODE_PTR image = match.Image(operand);
  const bool is_own = image.Is(OPCODE::MAP) && match.Users(operand) == 1 && match.May_absorb(operand);
  const NODE_PTR copy = build.Compute(image.Shape(), [&](BODY_BUILDER& inner, const EXPRS& at) {
    return Flipped(is_own ? SPLICE(inner, image).Element(at) : inner.Load(image, at));
  });
  return into.Load(copy, splice.Indices(load.index));
}

}  // namespace

FUNC_SCOPE With_signs_for(const FUNC_SCOPE& func, const TARGET& target) {
  const bool has_helium = feature::Has_all(target.features, feature::HELIUM);
  const auto is_constant = Constant_nodes(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::CONTRACT) || is_constant[node.Id()] || (target.lanes == 1 && !has_helium)) return std::nullopt;
    const BODY body(node.Func());
    const auto product = PRODUCT::Of_any_bytes(body);
    if (!product || product->depth.empty() || product->left.Dtype() == (has_helium ? DTYPE::I8 : DTYPE::U8) ||
        (has_helium && !Is_from_weights(node, product->right, is_constant)))
      return std::nullopt;
    const NODES columns = Joined(product->batch, {product->column});
    const NODE_PTR excess = build.Compute(Extents(columns), [&](BODY_BUILDER& into, const EXPRS& at) {
      const SCALAR sum = into.Fold(OPCODE::SUM, Extents(product->depth), [&](const EXPRS& k) {
        return Splice_of(match, into, Joined(columns, product->depth), Joined(at, k)).Value(product->dot.Operand(1));
      });
      return sum * (has_helium ? -128 : 128);
    });
    FUNC_SCOPE own(build.Glob());
    BODY_BUILDER into(own);
    const AXES axes = into.New_axes(node.Shape());
    const AXES k = into.New_axes(Extents(product->depth));
    SPLICE splice = Splice_of(match, into, Joined(body.Axes(), product->depth), Joined(axes.index, k.index));
    const SCALAR left = !has_helium && Is_direct_load(product->left)
                            ? Load_flipped(match, build, body, product->left, splice, into)
                            : Flipped(splice.Value(product->left));
    const SCALAR dot = into.Fold(OPCODE::DOT, {Cast(left, DTYPE::I32), splice.Value(product->dot.Operand(1))}, k.nodes);
    splice.Replace(product->dot, dot - into.Load(excess, splice.Indices(Vars(columns))));
    const BODY_BUILDER::CLOSURE closure = into.Finish(splice.Value(body.Value()), axes);
    build.Declare(node.Type().Tensor_attrs());
    return build.Compute(closure);
  });
}

}  // namespace air::codegen::cpu
