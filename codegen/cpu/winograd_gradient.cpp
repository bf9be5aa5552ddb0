// The gradient of a 3 x 3 filter is a convolution of the input with the cotangent, whose result is 3 x 3. It is the
// transpose of Winograd's algorithm: dg = G' [the sum over tiles of (A dY A') * (B' d B)] G.
#include <algorithm>

#include "air/opt/inline.h"
#include "air/tensor/likely_sizes.h"
#include "codegen/cpu/families.h"
#include "codegen/cpu/winograd_transforms.h"
#include "codegen/loop/access.h"
#include "codegen/product/product.h"

namespace air::codegen::cpu {
namespace {

using namespace winograd;  // NOLINT(google-build-using-namespace)

// A product whose rows are two taps and a channel, and whose depth ends in the two axes that the taps slide over.
struct FILTER_GRADIENT : PRODUCT {
  static std::optional<FILTER_GRADIENT> Of(const BODY& body);

  NODES outer, positions, taps;
  NODE_PTR channel;
};

std::optional<FILTER_GRADIENT> FILTER_GRADIENT::Of(const BODY& body) {
  const auto product = PRODUCT::Of_plain(body);
  if (!product || !product->batch.empty() || product->rows.size() != 3 || product->depth.size() < 2 ||
      product->bits != 0 || product->column != body.Axes().back() || !Is_direct_load(product->left) ||
      !Is_direct_load(product->right) || !Is_all_f32(body))
    return std::nullopt;
  const NODES depth = product->Depth_along_left();
  FILTER_GRADIENT found{*product, {depth.begin(), depth.end() - 2}, {depth.end() - 2, depth.end()}, {}, {}};
  const EXPRS index = found.left.As<LOAD>().index;
  for (const NODE_PTR position : found.positions) {
    const auto tap = std::ranges::find_if(found.rows, [&](NODE_PTR axis) { return Slides(index, position, axis); });
    if (tap == found.rows.end()) return std::nullopt;
    found.taps.push_back(*tap);
  }
  found.channel = Axes_in(body, found.rows, ~body.Free(found.taps))[0];
  return found;
}

// The side of the tile, or 0 if the direct product is about as fast.
int64_t Choose_side(const BODY& body, const FILTER_GRADIENT& gradient, const TARGET& target,
                    const LIKELY_SIZES& likely) {
  const auto channels = static_cast<double>(gradient.channel.Type().Bound().Constant().value_or(0));
  const auto features = static_cast<double>(gradient.column.Type().Bound().Constant().value_or(0));
  const auto cycles = [&](int64_t side) {
    auto tiles = static_cast<double>(likely(Volume(body, gradient.outer)));
    for (const EXPR length : Extents(gradient.positions))
      tiles *= static_cast<double>(likely(Ceil_div(length, std::max<int64_t>(side, 1))));
    const auto points = static_cast<double>(Points_of(side));
    const double transformed = side == 0 ? 0 : points * (tiles * (channels + features) + channels * features);
    return tiles * points * channels * features / (1.7 * target.lanes) + Transform_cycles(transformed, target);
  };
  int64_t best = 0;
  for (const int64_t side : {2, 4}) {
    if (std::min(channels, features) >= MIN_CHANNELS && cycles(side) < 0.85 * cycles(best)) best = side;
  }
  return best;
}

NODE_PTR Replace(const MATCH& match, TENSOR_BUILDER& build, const BODY& body, const FILTER_GRADIENT& gradient,
                 int64_t side, const TARGET& target) {
  const EXPRS points = build.Glob().Ints(std::vector{side + 2, side + 2});
  const EXPRS tiles = Joined(Extents(gradient.outer),
                             Mapped(Extents(gradient.positions), [&](EXPR size) { return Ceil_div(size, side); }));
  const EXPR channels = gradient.channel.Type().Bound();
  const EXPR features = gradient.column.Type().Bound();
  // Of one operand, at [point, point, tile..., its own axis].
  const auto transformed = [&](NODE_PTR access, NODE_PTR own, TRANSFORM transform, int64_t size) {
    return [=, &match, &body, &gradient](BODY_BUILDER& into, const EXPRS& at) {
      return Transformed(into, transform, side, size, at[0], at[1], [&](int64_t i, int64_t j) {
        EXPRS position(at.begin() + 2, at.end());
        position.end()[-3] = position.end()[-3] * side + i;
        position.end()[-2] = position.end()[-2] * side + j;
        const NODES axes = Joined(Joined(gradient.outer, gradient.positions), Joined({own}, gradient.taps));
        const EXPRS index =
            Splice_of(match, into, axes, Joined(position, EXPRS(2, at[0].Lift(0)))).Indices(access.As<LOAD>().index);
        const NODE_PTR tensor = match.Image(match.Node().Operand(body.Position(access.Operand(0))));
        const EXPRS guard = Joined(Inside(index, tensor.Shape()),
                                   access == gradient.left
                                       ? EXPRS()
                                       : Inside({position.end() - 3, position.end() - 1}, Extents(gradient.positions)));
        return opt::Is_padding(tensor) ? SPLICE(into, tensor).Element(index, guard) : into.Load(tensor, index, guard);
      });
    };
  };
  const NODE_PTR input = build.Compute(Joined(Joined(points, tiles), {channels}),
                                       transformed(gradient.left, gradient.channel, Transform_input, side + 2));
  const PANELS cotangent(build, target, channels, Joined(Joined(points, tiles), {features}),
                         transformed(gradient.right, gradient.column, Transposed_result, side));
  const NODE_PTR products =
      build.Compute(Joined(points, {channels, features}), [&](BODY_BUILDER& into, const EXPRS& at) {
        const AXES k = into.New_axes(tiles);
        const EXPRS tile = Joined({at[0], at[1]}, k.index);
        const SCALAR left = into.Load(input, Joined(tile, {at[2]}));
        return into.Fold(OPCODE::DOT, {left, cotangent.Load(into, Joined(tile, {at[3]}))}, k.nodes);
      });
  build.Declare(match.Node().Type().Tensor_attrs());
  return build.Compute(match.Node().Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
    SPLICE splice = Splice_of(match, into, body.Axes(), index);
    const EXPRS at = splice.Indices(Vars(Joined(gradient.taps, {gradient.channel, gradient.column})));
    splice.Replace(gradient.dot,
                   Transformed(into, Transposed_filter, side, side + 2, at[0], at[1], [&](int64_t i, int64_t j) {
                     return into.Load(products, {at[0].Lift(i), at[0].Lift(j), at[2], at[3]});
                   }));
    return splice.Value(body.Value());
  });
}

}  // namespace

FUNC_SCOPE Use_winograd_for_filters(const FUNC_SCOPE& func, const TARGET& target) {
  const auto is_constant = Constant_nodes(func);
  const LIKELY_SIZES likely(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::CONTRACT) || is_constant[node.Id()]) return std::nullopt;
    const BODY body(node.Func());
    const auto gradient = FILTER_GRADIENT::Of(body);
    const int64_t side =
        gradient && gradient->depth.size() + 4 <= TYPE_PTR::MAX_RANK ? Choose_side(body, *gradient, target, likely) : 0;
    return side == 0 ? std::nullopt : std::optional(Replace(match, build, body, *gradient, side, target));
  });
}

}  // namespace air::codegen::cpu
