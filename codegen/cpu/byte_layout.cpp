#include "codegen/cpu/byte_layout.h"

#include "air/tensor/evaluate.h"
#include "codegen/loop/access.h"

namespace air::codegen::cpu {
namespace {

// The columns that have any weight, and for each column one more than its position among those, or else 0. Both are
// null if too few would be left out to pay for the table.
struct LIVE_COLUMNS {
  static LIVE_COLUMNS Of(const MATCH& match, TENSOR_BUILDER& build, const PRODUCT& product) {
    const NODE_PTR flags = build.Compute(Extents({product.column}), [&](BODY_BUILDER& into, const EXPRS& at) {
      const auto weight = [&](const EXPRS& k) {
        return Bitcast(
            Splice_of(match, into, Joined({product.column}, product.depth), Joined(at, k)).Value(product.right),
            DTYPE::U8);
      };
      return into.Fold(OPCODE::GREATEST, Extents(product.depth), weight);
    });
    std::vector<NUMBER> columns;
    std::vector<NUMBER> slots;
    Evaluate_constant(flags, [&](std::span<const std::byte> piece) {
      for (const std::byte flag : piece) {
        if (flag != std::byte{} || slots.empty()) columns.push_back({.integer = std::ssize(slots)});
        slots.push_back({.integer = columns.back().integer == std::ssize(slots) ? std::ssize(columns) : 0});
      }
    });
    if (16 * columns.size() > 15 * slots.size()) return {};
    const DTYPE dtype = columns.size() <= UINT8_MAX ? DTYPE::U8 : DTYPE::I32;
    return {build.Constant(HOST_TENSOR::Of(DTYPE::I32, {std::ssize(columns)}, columns)),
            build.Constant(HOST_TENSOR::Of(dtype, {std::ssize(slots)}, slots))};
  }

  NODE_PTR columns, slots;
};

}  // namespace

std::optional<BYTE_LAYOUT> BYTE_LAYOUT::Of(const BODY& body, const PRODUCT& product, const TARGET& target,
                                           int64_t rows) {
  const std::optional<int64_t> depth = Volume(body, product.depth).Constant();
  const MMA& mma = Choose_loop_mma(target, rows);
  if (target.lanes > 1 || product.depth.empty() || depth <= 0 || product.column.Type().Bound().Constant() <= 0 ||
      (mma.left != DTYPE::I16 && mma.left != product.left.Dtype()) || product.batch.size() + 3 > TYPE_PTR::MAX_RANK)
    return std::nullopt;
  // Scratch counts against the RAM, so it is little, and least for a model that may be all vectors.
  const int64_t most = (rows == 1 ? 256 : 1536) / rows / Size_of(mma.left);
  const auto round_up = [](int64_t size, int64_t multiple) { return (size + multiple - 1) / multiple * multiple; };
  BYTE_LAYOUT layout{&mma, Extents(product.depth), product.depth.back().Type().Bound().Range().max};
  const int64_t segments = *depth / layout.length;
  layout.pieces = (layout.length + most - 1) / most;
  layout.piece =
      layout.pieces == 1 ? layout.length : round_up((layout.length + layout.pieces - 1) / layout.pieces, mma.k);
  for (int64_t group = 2; group * layout.length <= most; ++group) {
    if (segments % group == 0) layout.group = group;
  }
  layout.chunks = segments / layout.group * layout.pieces;
  layout.steps = round_up(layout.group * layout.piece, mma.k);
  return layout;
}

EXPRS BYTE_LAYOUT::Position(const EXPRS& index) const {
  EXPR segment = index[0].Lift(0);
  for (size_t i = 0; i + 1 < index.size(); ++i) segment = segment * extents[i] + index[i];
  return {segment / group * pieces + index.back() / piece, Reordered(segment % group * piece + index.back() % piece)};
}

std::optional<NODE_PTR> Pack_byte_product(const MATCH& match, TENSOR_BUILDER& build, const BODY& body,
                                          const TARGET& target, const ID_MAP<NODE_ID, bool>& is_constant) {
  const NODE_PTR node = match.Node();
  std::optional<PRODUCT> found = PRODUCT::Of_any_bytes(body);
  if (!found || !Is_from_weights(node, found->right, is_constant) || !Volume(body, found->batch).Constant())
    return std::nullopt;
  PRODUCT& product = *found;
  product.depth = Outermost_first(product.left, product.depth);
  const auto chosen = BYTE_LAYOUT::Of(body, product, target, Volume(body, product.rows).Range().max <= 2 ? 1 : 4);
  if (!chosen) return std::nullopt;
  const BYTE_LAYOUT& layout = *chosen;
  const LIVE_COLUMNS live = product.batch.empty() ? LIVE_COLUMNS::Of(match, build, product) : LIVE_COLUMNS();
  const EXPR columns = product.column.Type().Bound();
  const EXPR stored = live.columns ? live.columns.Shape()[0] : columns;
  const EXPRS shape = Joined(Extents(product.batch), {stored, stored.Lift(layout.chunks), stored.Lift(layout.steps)});
  const NODE_PTR packed = build.Compute(shape, [&](BODY_BUILDER& into, EXPRS at) {
    const EXPR chunk = at.end()[-2];
    const EXPR step = layout.Reordered(at.back());
    const EXPR along = layout.Start(chunk) + step % layout.piece;
    const EXPR segment = layout.Segment(chunk, Min(step / layout.piece, layout.group - 1));
    at.resize(at.size() - 2);
    if (live.columns) at.back() = into.Checked(into.Load(live.columns, {at.back()}), columns);
    at = Joined(at, Delinearize(segment * layout.length + Min(along, layout.length - 1), layout.extents));
    const NODES axes = Joined(Joined(product.batch, {product.column}), product.depth);
    const SCALAR weight = Splice_of(match, into, axes, at).Value(product.right);
    return Select(Within_guard(into, step < layout.group * layout.piece && along < layout.length), weight,
                  weight.Like(0));
  });
  build.Declare(node.Type().Tensor_attrs());
  return build.Compute(node.Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
    const AXES k = into.New_axes(layout.extents);
    SPLICE splice = Splice_of(match, into, Joined(body.Axes(), product.depth), Joined(index, k.index));
    EXPR slot = splice.Index(product.column.Var());
    if (live.slots) slot = into.Checked(into.Load(live.slots, {slot}), stored + 1) - 1;
    const EXPRS at = Joined(Joined(splice.Indices(Vars(product.batch)), {slot}), layout.Position(k.index));
    const SCALAR weight = Cast(into.Load(packed, at, {slot}), DTYPE::I32);
    splice.Replace(product.dot, into.Fold(OPCODE::DOT, {splice.Value(product.dot.Operand(0)), weight}, k.nodes));
    return splice.Value(body.Value());
  });
}

}  // namespace air::codegen::cpu
