// A convolution whose window mostly covers padding, as with a large dilation on a small image, becomes a product for
// each tap, over only the positions where that tap meets the image. A map then adds those up.
#include <algorithm>

#include "air/base/lists.h"
#include "air/opt/inline.h"
#include "air/tensor/likely_sizes.h"
#include "air/tensor/region.h"
#include "air/tensor/sequence.h"
#include "codegen/cpu/families.h"
#include "codegen/loop/access.h"
#include "codegen/product/product.h"

namespace air::codegen::cpu {
namespace {

class TAP_SPLITTER {
 public:
  TAP_SPLITTER(const MATCH& match, const BODY& body, PRODUCT product, NODE_PTR padding)
      : _match(match), _body(body), _product(std::move(product)), _padding(padding), _pad(padding.Func()) {
    const EXPRS index = _product.left.As<LOAD>().index;
    for (const EXPR part : _pad.Loads()[0].As<LOAD>().guard) {
      _guard.push_back(part.Substitute([&](NODE_ID var) {
        return index.at(static_cast<size_t>(std::ranges::find(_pad.Axes(), var, &NODE_PTR::Id) - _pad.Axes().begin()));
      }));
    }
    AXIS_SET guarded = 0;
    for (const EXPR part : _guard) guarded |= body.Free(part);
    _taps = Axes_in(body, _product.depth, guarded);
    _channels = Axes_in(body, _product.depth, ~guarded);
  }

  // Finds each tap's region, and tells whether they leave out enough.
  bool Pays(const LIKELY_SIZES& likely) {
    constexpr int64_t MAX_TAPS = 9;
    constexpr int64_t MIN_CHANNELS = 32;
    constexpr double MAX_SHARE = 0.7;
    const int64_t taps = Volume(_body, _taps).Constant().value_or(MAX_TAPS + 1);
    if (taps > MAX_TAPS || Volume(_body, _channels).Range().min < MIN_CHANNELS) return false;
    double points = 0;
    while (std::ssize(_regions) < taps) {
      const auto region = Region_of(Tap(_regions.size()));
      if (!region) return false;
      points += static_cast<double>(likely(_padding.Glob().Product(Shape_of(*region))));
      _regions.push_back(*region);
    }
    // A small image is only a guess if its size is symbolic, but a dilation is a fact.
    const auto is_dilated = [](const REGION& region) {
      return std::ranges::any_of(region, [](SPAN span) { return span.from.Range().min > 1; });
    };
    const bool is_fixed = std::ranges::all_of(_guard, [](EXPR part) { return part.Dims().empty(); });
    return (is_fixed || std::ranges::any_of(_regions, is_dilated)) &&
           points < MAX_SHARE * static_cast<double>(likely(_body.Points() * taps));
  }

  NODE_PTR Replace(TENSOR_BUILDER& build) const {
    std::vector<std::pair<NODE_PTR, NODE_PTR>> parts;  // The product, and what the tap gives on the padding.
    parts.reserve(_regions.size());
    for (size_t tap = 0; tap < _regions.size(); ++tap)
      parts.emplace_back(Over_image(build, tap), Over_padding(build, tap));
    build.Declare(_match.Node().Type().Tensor_attrs());
    return build.Compute(_match.Node().Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
      SPLICE splice = Splice_of(_match, into, _body.Axes(), index);
      SCALAR sum;
      for (size_t tap = 0; tap < parts.size(); ++tap) {
        EXPRS at = index;
        for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = at[axis] - _regions[tap][axis].from;
        const EXPRS guard = Inside(at, parts[tap].first.Shape());
        SCALAR term = into.Load(parts[tap].first, at, guard);
        if (parts[tap].second)
          term =
              Select(Within_guard(into, guard), term, into.Load(parts[tap].second, splice.Indices(Vars(Features()))));
        sum = sum ? sum + term : term;
      }
      splice.Replace(_product.dot, sum);
      return splice.Value(_body.Value());
    });
  }

 private:
  NODES Features() const { return Joined(_product.batch, {_product.column}); }
  EXPRS Tap(size_t number) const {
    return Delinearize(_padding.Glob().Int(static_cast<int64_t>(number)), Extents(_taps));
  }

  // The results at which the guard holds.
  std::optional<REGION> Region_of(const EXPRS& tap) const {
    REGION region = Whole(Extents(_body.Axes()));
    for (EXPR part : _guard) {
      part = part.Substitute([&](NODE_ID var) {
        const auto found = std::ranges::find(_taps, var, &NODE_PTR::Id);
        return found == _taps.end() ? EXPR() : tap[static_cast<size_t>(found - _taps.begin())];
      });
      const auto axis = std::ranges::find_if(_body.Axes(), [&](NODE_PTR own) { return part.Uses(own.Id()); });
      if (part.Is_nonnegative()) continue;
      const int64_t step = part.Vars().size() == 1 && axis != _body.Axes().end()
                               ? part.Stride(axis->Id()).value_or(part).Constant().value_or(0)
                               : 0;
      if (step == 0 && !(-part - 1).Is_nonnegative()) return std::nullopt;
      if (step == 0) return Whole(EXPRS(region.size(), part.Lift(0)));
      SPAN& span = region[static_cast<size_t>(axis - _body.Axes().begin())];
      const EXPR start = part - axis->Var() * step;
      span = step > 0 ? SPAN::Between(Max(span.from, -(start / step)), span.End())
                      : SPAN::Between(span.from, Min(span.End(), start / -step + 1));
    }
    for (SPAN& span : region) span.size = Max(span.size, 0);
    return region;
  }

  // `left` gives an element of the padded image.
  SCALAR Dot(BODY_BUILDER& into, const NODES& axes, const EXPRS& index, size_t tap,
             const std::function<SCALAR(SPLICE&)>& left) const {
    const AXES k = into.New_axes(Extents(_channels));
    SPLICE splice =
        Splice_of(_match, into, Joined(Joined(axes, _taps), _channels), Joined(Joined(index, Tap(tap)), k.index));
    splice.Replace(_product.left, left(splice));
    const SCALARS factors = Mapped(_product.dot.As<FOLD>().values, [&](NODE_PTR value) { return splice.Value(value); });
    return With_bits(into.Fold(OPCODE::DOT, factors, k.nodes), _product.bits);
  }

  NODE_PTR Over_image(TENSOR_BUILDER& build, size_t tap) const {
    const EXPRS shape = Shape_of(_regions[tap]);
    if (build.Glob().Product(shape) == 0) return Filled(build, shape, _product.dot.Dtype(), 0);
    return build.Compute(shape, [&](BODY_BUILDER& into, EXPRS index) {
      for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = index[axis] + _regions[tap][axis].from;
      return Dot(into, _body.Axes(), index, tap, [&](SPLICE& splice) {
        SPLICE pad(into, _padding,
                   [&](NODE_PTR image, const EXPRS& at, const EXPRS&) { return into.Load(_match.Image(image), at); });
        pad.Bind(_pad.Axes(), splice.Indices(_product.left.As<LOAD>().index));
        return pad.Value(_pad.Loads()[0]);
      });
    });
  }

  // Null if the padding is 0.
  NODE_PTR Over_padding(TENSOR_BUILDER& build, size_t tap) const {
    if (!_pad.Value().Is(OPCODE::SELECT)) return {};
    return build.Compute(Extents(Features()), [&](BODY_BUILDER& into, const EXPRS& index) {
      return Dot(into, Features(), index, tap,
                 [&](SPLICE&) { return SPLICE(into, _padding).Value(_pad.Value().Operand(2)); });
    });
  }

  const MATCH& _match;
  const BODY& _body;
  PRODUCT _product;
  NODE_PTR _padding;
  BODY _pad;
  EXPRS _guard;  // The padding's, on the axes of the convolution.
  NODES _taps, _channels;
  std::vector<REGION> _regions;
};

bool Fills_with_literal(NODE_PTR padding) {
  const NODE_PTR value = BODY(padding.Func()).Value();
  return value.Is(OPCODE::LOAD) ||
         (value.Is(OPCODE::SELECT) && value.Operand(0).Is(OPCODE::WITHIN) && value.Operand(1).Is(OPCODE::LOAD) &&
          value.Operand(0).Exprs() == value.Operand(1).As<LOAD>().guard && Literal_value(value.Operand(2)));
}

}  // namespace

FUNC_SCOPE Split_taps(const FUNC_SCOPE& func) {
  const auto is_constant = Constant_nodes(func);
  const LIKELY_SIZES likely(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::CONTRACT) || is_constant[node.Id()]) return std::nullopt;
    const BODY body(node.Func());
    const auto product = body.Folds().size() == 1 ? PRODUCT::Of_plain(body, body.Folds()[0].Dtype()) : std::nullopt;
    if (!product || !Is_direct_load(product->left) || !Is_from_weights(node, product->right, is_constant))
      return std::nullopt;
    const NODE_PTR padding = node.Operand(body.Position(product->left.Operand(0)));
    if (!opt::Is_padding(padding) || !match.May_absorb(padding) || !Fills_with_literal(padding)) return std::nullopt;
    TAP_SPLITTER splitter(match, body, *product, padding);
    return splitter.Pays(likely) ? std::optional(splitter.Replace(build)) : std::nullopt;
  });
}

}  // namespace air::codegen::cpu
