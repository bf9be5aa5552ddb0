// A weight's gradient is a small result of a very deep dot, over all positions of a batch. Neither operand would stay
// in the cache, and the threads would have little to share. So the depth's outer axes become a batch:
//
//   for each block of the depth: partial[block] = dot(block)
//   result = epilogue(sum(partial))
#include <algorithm>

#include "air/ir/section.h"
#include "air/tensor/likely_sizes.h"
#include "codegen/cpu/families.h"
#include "codegen/loop/access.h"
#include "codegen/product/product.h"

namespace air::codegen::cpu {
namespace {

// The depth's axes from `axis` on stay in the dot, but for all that is past `length` steps of that one.
struct DEPTH_BLOCK {
  size_t axis;
  EXPR length;
};

std::optional<DEPTH_BLOCK> Choose_block(const EXPRS& depth, int64_t least, int64_t most, const LIKELY_SIZES& likely) {
  int64_t inner = 1;
  for (size_t axis = depth.size(); axis-- > 0; inner *= likely(depth[axis])) {
    if (inner * likely(depth[axis]) <= most) continue;
    const int64_t size = depth[axis].Constant().value_or(1);
    int64_t length = std::max<int64_t>(most / inner, 1);
    while (size % length != 0) --length;
    if (inner * length >= least) return DEPTH_BLOCK{axis, depth[axis].Lift(length)};
    return axis == 0 ? std::nullopt : std::optional(DEPTH_BLOCK{axis, depth[axis]});
  }
  return std::nullopt;
}

}  // namespace

FUNC_SCOPE Split_batches(const FUNC_SCOPE& func) {
  const auto sections = Sections(func);
  const auto is_constant = Constant_nodes(func);
  const LIKELY_SIZES likely(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::CONTRACT) || sections[node.Id()] == SECTION::RUN || is_constant[node.Id()])
      return std::nullopt;
    const BODY body(node.Func());
    const NODE_PTR dot = body.Folds()[0];
    if (body.Folds().size() > 1 || dot.Dtype() != DTYPE::F32) return std::nullopt;
    const NODES depth = Outermost_first(dot.Operand(0), Axes_in(body, dot.As<FOLD>().axes));
    // The partial sums would be larger than the operands.
    if (likely(Volume(body, depth)) < likely(body.Volume(body.Free(dot.Operand(0)) & body.Free(body.Axes()))) ||
        node.Rank() + depth.size() > TYPE_PTR::MAX_RANK)
      return std::nullopt;
    // Without columns nothing is reused from registers, so a block must be in the first level of the cache.
    const bool has_columns = PRODUCT::Of_plain(body).has_value();
    const auto block = Choose_block(Extents(depth), has_columns ? 256 : 24, has_columns ? 1600 : 128, likely);
    if (!block) return std::nullopt;

    const EXPRS extents = Extents(depth);
    const auto cut = extents.begin() + static_cast<ptrdiff_t>(block->axis);
    const EXPRS outer =
        Joined(EXPRS(extents.begin(), cut), {*cut == block->length ? cut->Lift(1) : *cut / block->length});
    const NODE_PTR partial = build.Compute(Joined(outer, node.Shape()), [&](BODY_BUILDER& into, const EXPRS& at) {
      AXES k = into.New_axes(Joined({block->length}, EXPRS(cut + 1, extents.end())));
      const auto own = at.begin() + std::ssize(outer);
      k.index[0] = k.index[0] + own[-1] * block->length;
      SPLICE splice = Splice_of(match, into, Joined(depth, body.Axes()),
                                Joined(Joined(EXPRS(at.begin(), own - 1), k.index), EXPRS(own, at.end())));
      const SCALAR sum = into.Fold(OPCODE::DOT, {splice.Value(dot.Operand(0)), splice.Value(dot.Operand(1))}, k.nodes);
      return With_bits(sum, dot.As<DOT_PRODUCT>().bits);
    });
    build.Declare(node.Type().Tensor_attrs());
    return build.Compute(node.Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
      SPLICE splice = Splice_of(match, into, body.Axes(), index);
      splice.Replace(dot, into.Fold(OPCODE::SUM, outer,
                                    [&](const EXPRS& part) { return into.Load(partial, Joined(part, index)); }));
      return splice.Value(body.Value());
    });
  });
}

}  // namespace air::codegen::cpu
