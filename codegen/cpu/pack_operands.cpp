#include <algorithm>

#include "air/opt/inline.h"
#include "air/tensor/evaluate.h"
#include "codegen/cpu/byte_layout.h"
#include "codegen/cpu/byte_signs.h"
#include "codegen/cpu/columnless_dot.h"
#include "codegen/cpu/families.h"
#include "codegen/cpu/register_tile.h"
#include "codegen/loop/access.h"
#include "codegen/product/pack.h"

namespace air::codegen::cpu {
namespace {

std::optional<PRODUCT> Product_in(const BODY& body, const TARGET& target) {
  const auto bytes =
      Choose_mma(target, DTYPE::U8, DTYPE::I8) != nullptr ? PRODUCT::Of_plain(body, DTYPE::I32) : std::nullopt;
  return bytes && !bytes->depth.empty() ? bytes : PRODUCT::Of_plain(body);
}

bool Gains_from_7_bits(const TARGET& target) {
  return Choose_mma(target, DTYPE::U8, DTYPE::I8, 7) != Choose_mma(target, DTYPE::U8, DTYPE::I8);
}

// Quantisers offer to keep weights so, for processors whose fastest instruction would saturate.
bool Fits_7_bits(NODE_PTR node, const BODY& body, const PRODUCT& product) {
  bool fits = product.right.Is(OPCODE::LOAD);
  if (!fits) return false;
  Evaluate_constant(node.Operand(body.Position(product.right.Operand(0))), [&](std::span<const std::byte> piece) {
    fits =
        fits && std::ranges::all_of(piece, [](std::byte level) { return std::abs(static_cast<int8_t>(level)) <= 64; });
  });
  return fits;
}

// A register tile has no room for guards. Other kernels test each once for a vector of channels, unless the vectors run
// along a padded axis.
bool Can_guard(const BODY& body, const BODY& padding, const TARGET& target) {
  const auto product = PRODUCT::Of_plain(body);
  if (!product && target.lanes == 1) return true;
  if (!product) {
    const auto is_along_vectors = [&](EXPR part) {
      return (padding.Free(part) & padding.Free(padding.Innermost_axis())) != 0;
    };
    return !PRODUCT::Of_plain(body, DTYPE::I32) &&
           std::ranges::none_of(padding.Loads()[0].As<LOAD>().guard, is_along_vectors);
  }
  return product->bits != 0 && !product->depth.empty() &&
         product->Depth_along_left().back().Type().Bound().Range().min >= target.lanes;
}

}  // namespace

FUNC_SCOPE Pack_operands(const FUNC_SCOPE& padded, const TARGET& target) {
  const FUNC_SCOPE func =
      opt::Read_past_padding(With_signs_for(padded, target),
                             [&](const BODY& body, const BODY& padding) { return Can_guard(body, padding, target); });
  const auto is_constant = Constant_nodes(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::CONTRACT) || is_constant[node.Id()] || node.Type().Elements() == 0) return std::nullopt;
    const BODY body(node.Func());
    if (const auto packed = Pack_byte_product(match, build, body, target, is_constant)) return packed;
    auto product = Product_in(body, target);
    if (!product && target.lanes > 1) return Prepare_columnless_dot(match, build, body, is_constant);
    if (!product || product->batch.size() + std::max<size_t>(product->depth.size(), 3) + 3 > TYPE_PTR::MAX_RANK)
      return std::nullopt;
    const bool has_weights = Is_from_weights(node, product->right, is_constant);

    const auto form = MATRIX_FORM::Of(target, *product, product->bits);
    if (form && (product->Has_bytes() ? has_weights && form->Pays(target, body, *product, true) : product->bits != 0)) {
      if (!has_weights) return std::nullopt;  // The kernel stages it.
      product->depth = product->Depth_along_left();
      // f16 weights were chosen to save memory, which two parts would undo.
      const bool stays_narrow = form->right_parts > 1 && product->Stored_right() != product->right;
      const PACKING packing = stays_narrow ? PACKING{.panel_width = MATRIX_FORM::SIDE} : PACKING{.form = form};
      return Pack_product(match, build, body, *product, packing);
    }

    if (product->Has_bytes() && has_weights && Gains_from_7_bits(target) && Fits_7_bits(node, body, *product))
      product->bits = 7;
    // Packing at run time pays only if several rows use the panels.
    if (!has_weights && product->rows.empty()) return std::nullopt;
    const TILE tile =
        Choose_tile(Tile_target(target, *product), Volume(body, product->rows), product->column.Type().Bound(),
                    product->Has_bytes() ? Mma_for_bytes(target, *product)->cost : 1);
    if (product->Has_plain_left()) product->depth = product->Depth_along_left();
    return Pack_product(match, build, body, *product,
                        {.panel_width = tile.columns, .has_weights = has_weights, .has_cache = target.lanes > 1});
  });
}

}  // namespace air::codegen::cpu
