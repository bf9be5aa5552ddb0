#include "air/opt/inline.h"
#include "codegen/cpu/families.h"
#include "codegen/cpu/register_tile.h"
#include "codegen/loop/access.h"
#include "codegen/product/pack.h"

namespace air::codegen::cpu {

FUNC_SCOPE Pack_operands(const FUNC_SCOPE& padded, const TARGET& target) {
  // A register tile has no room for guards. A depthwise convolution tests each once for a vector of channels.
  const FUNC_SCOPE func = opt::Read_past_padding(
      padded, [](const BODY& body) { return !PRODUCT::Of_plain(body) && !PRODUCT::Of_plain(body, DTYPE::I32); });
  const auto is_constant = Constant_nodes(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::CONTRACT) || is_constant[node.Id()] || node.Type().Elements() == 0) return std::nullopt;
    const BODY body(node.Func());
    auto product =
        Choose_mma(target, DTYPE::U8, DTYPE::I8) != nullptr ? PRODUCT::Of_plain(body, DTYPE::I32) : std::nullopt;
    if (!product || product->depth.empty()) product = PRODUCT::Of_plain(body);
    if (!product || product->batch.size() + product->depth.size() + 3 > TYPE_PTR::MAX_RANK) return std::nullopt;
    const bool has_weights = Is_from_weights(node, product->right, is_constant);
    // Packing at run time pays only if several rows use the panels.
    if (!has_weights && product->rows.empty()) return std::nullopt;
    const TILE tile = Choose_tile(Tile_target(target, product->dot.Dtype()), Volume(body, product->rows),
                                  product->column.Type().Bound());
    if (product->Has_plain_left()) product->depth = product->Depth_along_left();
    return Pack_product(match, build, body, *product, {.panel_width = tile.columns, .has_weights = has_weights});
  });
}

}  // namespace air::codegen::cpu
