#include "air/opt/inline.h"
#include "codegen/gpu/families.h"
#include "codegen/gpu/run.h"
#include "codegen/loop/access.h"
#include "codegen/product/pack.h"

namespace air::codegen::gpu {
namespace {

// The weights become [batch..., depth..., column], in their own type. Tensor cores read bytes fastest with the depth
// last.
FUNC_SCOPE Lay_out_weights(const FUNC_SCOPE& func) {
  const auto is_constant = Constant_nodes(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::CONTRACT) || is_constant[node.Id()] || node.Type().Elements() == 0) return std::nullopt;
    const BODY body(node.Func());
    auto product = PRODUCT::Of_plain(body);
    if (!product) product = PRODUCT::Of_any_bytes(body);
    if (!product) return std::nullopt;
    const bool is_depth_last = product->Has_bytes() && !product->depth.empty();
    const NODES depth = std::exchange(product->depth, product->Depth_along_left());
    const NODES axes = Joined(Joined(product->batch, depth), {product->column});
    const NODE_PTR stored = product->Stored_right();
    const NODE_PTR innermost = is_depth_last ? depth.back() : product->column;
    const bool is_laid_out = stored.Is(OPCODE::LOAD) && Is_along(stored, innermost) && depth == product->depth;
    if (!Is_from_weights(node, stored, is_constant) || is_laid_out || axes.size() > TYPE_PTR::MAX_RANK ||
        !Volume(body, axes).Constant())
      return std::nullopt;
    return Pack_product(match, build, body, *product, {.is_depth_last = is_depth_last});
  });
}

FUNC_SCOPE Part_from_epilogues(const FUNC_SCOPE& func) {
  const auto is_constant = Constant_nodes(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::CONTRACT) || is_constant[node.Id()]) return std::nullopt;
    const BODY body(node.Func());
    const auto product = BLAS_PRODUCT::Of(body);
    if (!product || product->Is_whole(body)) return std::nullopt;
    const NODES axes = Joined(Joined(product->batch, product->rows), {product->column});
    const NODE_PTR sums = build.Compute(Extents(axes), [&](BODY_BUILDER& into, const EXPRS& index) {
      return Splice_of(match, into, axes, index).Value(product->dot);
    });
    build.Declare(node.Type().Tensor_attrs());
    return build.Compute(node.Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
      SPLICE splice = Splice_of(match, into, body.Axes(), index);
      splice.Replace(product->dot, into.Load(sums, splice.Indices(Vars(axes))));
      return splice.Value(body.Value());
    });
  });
}

}  // namespace

FUNC_SCOPE Pack_operands(const FUNC_SCOPE& func, const TARGET& target) {
  // A tile's fetch tests its bounds anyway.
  FUNC_SCOPE packed = Lay_out_weights(opt::Read_past_padding(func, [](const BODY&, const BODY&) { return true; }));
  return target.uses_blas ? Part_from_epilogues(packed) : std::move(packed);
}

}  // namespace air::codegen::gpu
