#include <algorithm>

#include "air/opt/inline.h"
#include "codegen/cpu/families.h"
#include "codegen/cpu/register_tile.h"
#include "codegen/loop/access.h"
#include "codegen/product/product.h"

namespace air::codegen::cpu {
namespace {

class PACKER {
 public:
  PACKER(const MATCH& match, TENSOR_BUILDER& build, const BODY& body, PRODUCT product)
      : _match(match), _build(build), _body(body), _product(std::move(product)) {
    if (_product.Has_plain_left()) _product.depth = _product.Depth_along_left();
  }

  NODE_PTR Replace(int64_t width, bool has_weights) {
    const NODE_PTR node = _match.Node();
    const LEFT left = Prepare_left();
    // Any number of products may share their weights, which would gather the attributes of all.
    if (has_weights && node.Origin()) _build.Bind(node.Origin());
    const NODE_PTR panels = Panels(width);
    if (has_weights) _build.Bind(node);
    _build.Declare(_match.Node().Type().Tensor_attrs());
    return _build.Compute(_match.Node().Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
      const AXES depth = into.New_axes(Joined(Steps(), Quad()));
      SPLICE splice =
          Splice_of(_match, into, Joined(_body.Axes(), _product.depth), Joined(index, Unpacked(depth.index)));
      const EXPR column = splice.Index(_product.column.Var());
      EXPRS at = Joined(Joined(splice.Indices(Vars(_product.batch)), {column / width}), depth.index);
      at.insert(at.end() - std::ssize(Quad()), column % width);
      const SCALAR rows = left.copy ? into.Load(left.copy, splice.Indices(left.index)) : splice.Value(_product.left);
      const DTYPE dtype = _product.dot.Dtype();
      const SCALARS factors = {Cast(rows, dtype), Cast(into.Load(panels, at), dtype)};
      splice.Replace(_product.dot, into.Fold(OPCODE::DOT, factors, depth.nodes));
      return splice.Value(_body.Value());
    });
  }

 private:
  // A copy of the left operand, if it needs one, and the index into that.
  struct LEFT {
    NODE_PTR copy;
    EXPRS index;
  };

  // Bytes go four to a step along the last axis of the depth.
  bool Has_bytes() const { return _product.dot.Dtype() == DTYPE::I32; }
  EXPRS Quad() const { return Has_bytes() ? EXPRS{_build.Glob().Int(PRODUCT::QUAD)} : EXPRS(); }
  EXPRS Steps() const {
    EXPRS steps = Extents(_product.depth);
    if (Has_bytes()) steps.back() = Ceil_div(steps.back(), PRODUCT::QUAD);
    return steps;
  }
  // An index that ends in a step and a place in its quad, as one that ends in the depth.
  EXPRS Unpacked(EXPRS index) const {
    if (!Has_bytes()) return index;
    index.end()[-2] = index.end()[-2] * PRODUCT::QUAD + index.back();
    index.pop_back();
    return index;
  }

  // [batch..., panel, depth..., column in panel, quad]. The last panel is filled up with copies of the last column.
  NODE_PTR Panels(int64_t width) const {
    const EXPR columns = _product.column.Type().Bound();
    const EXPRS shape = Joined(Joined(Extents(_product.batch), {Ceil_div(columns, width)}),
                               Joined(Joined(Steps(), {columns.Lift(width)}), Quad()));
    const NODES axes = Joined(Joined(_product.batch, {_product.column}), _product.depth);
    return _build.Compute(shape, [&](BODY_BUILDER& into, EXPRS index) {
      const auto within = index.end() - 1 - std::ssize(Quad());
      EXPR& panel = index[_product.batch.size()];
      panel = Min(panel * width + *within, columns - 1);
      index.erase(within);
      return Filled_up(into, _product.right, axes, Unpacked(index));
    });
  }

  // The value where the axes are at this index, or 0 in the part of a quad that is past the last of them.
  SCALAR Filled_up(BODY_BUILDER& into, NODE_PTR value, const NODES& axes, EXPRS index) const {
    if (!Has_bytes()) return Splice_of(_match, into, axes, index).Value(value);
    const EXPR last = axes.back().Type().Bound() - 1;
    const SCALAR is_inside = Within_guard(into, {last - index.back()});
    index.back() = Min(index.back(), last);
    const SCALAR element = Splice_of(_match, into, axes, index).Value(value);
    return Select(is_inside, element, element.Like(0));
  }

  EXPRS In_whole_quads(EXPRS shape) const {
    if (Has_bytes()) shape.back() = Round_up(shape.back(), PRODUCT::QUAD);
    return shape;
  }

  LEFT Prepare_left() {
    if (_product.Has_plain_left()) {
      if (!Has_bytes()) return {};
      const NODE_PTR last = _product.depth.back();
      const auto stride = _product.left.As<LOAD>().Offset().Stride(last.Id());
      if (stride == last.Glob().Int(1) && last.Type().Bound() % PRODUCT::QUAD == 0) return {};
      if (const auto left = With_channels_last()) return *left;
    }
    const NODES axes = Joined(Axes_in(_body, _body.Axes(), _body.Free(_product.left)), _product.depth);
    const NODE_PTR matrix = _build.Compute(In_whole_quads(Extents(axes)), [&](BODY_BUILDER& into, const EXPRS& index) {
      return Filled_up(into, _product.left, axes, index);
    });
    return {matrix, Vars(axes)};
  }

  // Makes quads along an axis of the operand that is an axis of the depth too. A matrix of windows would be far larger.
  std::optional<LEFT> With_channels_last() {
    const LOAD load = _product.left.As<LOAD>();
    for (NODE_PTR& axis : _product.depth) {
      const auto channels = std::ranges::find(load.index, axis.Var());
      const auto uses = std::ranges::count_if(load.index, [&](EXPR at) { return at.Uses(axis.Id()); });
      const auto position = channels - load.index.begin();
      if (channels == load.index.end() || uses != 1 || load.tensor.Shape().begin()[position] != axis.Type().Bound())
        continue;
      const auto moved = [&](EXPRS list) {
        std::rotate(list.begin() + position, list.begin() + position + 1, list.end());
        return list;
      };
      const NODE_PTR source = _match.Image(_match.Node().Operand(_body.Position(load.tensor)));
      const NODE_PTR copy = _build.Compute(In_whole_quads(moved(source.Shape())), [&](BODY_BUILDER& into, EXPRS index) {
        const EXPR channel = index.back();
        std::rotate(index.begin() + position, index.end() - 1, index.end());
        return into.Load(source, index, {axis.Type().Bound() - 1 - channel});
      });
      std::rotate(&axis, &axis + 1, _product.depth.data() + _product.depth.size());
      return LEFT{copy, moved(load.index)};
    }
    return std::nullopt;
  }

  const MATCH& _match;
  TENSOR_BUILDER& _build;
  const BODY& _body;
  PRODUCT _product;
};

}  // namespace

FUNC_SCOPE Pack_operands(const FUNC_SCOPE& padded, const TARGET& target) {
  // A register tile has no room for guards. A depthwise convolution tests each once for a vector of channels.
  const FUNC_SCOPE func =
      opt::Read_past_padding(padded, [](const BODY& body) { return !PRODUCT::Of(body) && !PRODUCT::Of_bytes(body); });
  const auto is_constant = Constant_nodes(func);
  return Rewrite(func, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::CONTRACT) || is_constant[node.Id()] || node.Type().Elements() == 0) return std::nullopt;
    const BODY body(node.Func());
    auto product = target.lanes > 1 ? PRODUCT::Of_bytes(body) : std::nullopt;
    if (!product || product->depth.empty()) product = PRODUCT::Of(body);
    if (!product || product->batch.size() + product->depth.size() + 3 > TYPE_PTR::MAX_RANK) return std::nullopt;
    const bool has_weights = Is_from_weights(node, product->right, is_constant);
    // Packing at run time pays only if several rows use the panels.
    if (!has_weights && product->rows.empty()) return std::nullopt;
    const TILE tile = Choose_tile(Tile_target(target, product->dot.Dtype()), Volume(body, product->rows),
                                  product->column.Type().Bound());
    return PACKER(match, build, body, *product).Replace(tile.columns, has_weights);
  });
}

}  // namespace air::codegen::cpu
