#include <algorithm>

#include "codegen/cpu/families.h"
#include "codegen/loop/access.h"
#include "codegen/product/product.h"

namespace air::codegen::cpu {

FUNC_SCOPE Split_depth(const FUNC_SCOPE& func, const TARGET& target) {
  // With 64 columns, the panel in use and the next one then take half of a cache of 1 MiB. A block of rows has the
  // rest.
  const int64_t fitting_floats = std::max<int64_t>(target.cache_bytes / 1024, 1024);
  // With fewer rows a panel is hardly used twice, so it need not stay.
  constexpr int64_t MIN_ROWS = 32;
  constexpr int64_t MAX_PARTS = 16;
  const auto is_constant = Constant_nodes(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::CONTRACT) || is_constant[node.Id()]) return std::nullopt;
    const BODY body(node.Func());
    const auto product = PRODUCT::Of_plain(body);
    if (!product || product->depth.empty() || !product->Has_plain_left() ||
        !Is_from_weights(node, product->right, is_constant))
      return std::nullopt;
    const int64_t depth = Volume(body, product->depth).Constant().value_or(0);
    // One dimension is taken for a batch, which is often 1. With two, the other is a sequence's length.
    const EXPR rows = Volume(body, product->rows);
    const int64_t likely =
        rows.Dims().size() > 1 ? rows.Range().max : rows.Evaluate(std::vector<int64_t>(func.Glob().Dims().size(), 1));
    // The matrix schedule keeps a whole block of staged rows in the cache. In bf16 they take half the room.
    const auto form = product->bits != 0 ? MATRIX_FORM::Of(target, *product, product->bits) : std::nullopt;
    const int64_t fitting = !form ? fitting_floats : form->left_parts > 1 ? fitting_floats / 2 : 2 * fitting_floats;
    if (depth < 2 * fitting || likely < MIN_ROWS) return std::nullopt;

    const NODES axes = product->Depth_along_left();
    const int64_t length = axes[0].Type().Bound().Range().max;
    const int64_t parts = std::min({(depth + fitting - 1) / fitting, length, MAX_PARTS});
    NODE_PTR sums;
    for (int64_t part = 0; part < parts; ++part) {
      const int64_t first = length * part / parts;
      const bool is_last = part + 1 == parts;
      if (is_last) build.Declare(node.Type().Tensor_attrs());
      sums = build.Compute(node.Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
        EXPRS extents = Extents(axes);
        extents[0] = rows.Lift(length * (part + 1) / parts - first);
        AXES k = into.New_axes(extents);
        k.index[0] = k.index[0] + first;
        SPLICE splice = Splice_of(match, into, Joined(body.Axes(), axes), Joined(index, k.index));
        SCALAR sum = into.Fold(OPCODE::DOT, {splice.Value(product->left), splice.Value(product->right)}, k.nodes);
        sum = With_bits(sum, product->bits);
        if (sums) sum = into.Load(sums, index) + sum;
        splice.Replace(product->dot, sum);
        return is_last ? splice.Value(body.Value()) : sum;
      });
    }
    return sums;
  });
}

}  // namespace air::codegen::cpu
