#include "codegen/product/pack.h"

#include <algorithm>

#include "air/base/lists.h"
#include "codegen/loop/access.h"

namespace air::codegen {
namespace {

class PACKER {
 public:
  PACKER(const MATCH& match, TENSOR_BUILDER& build, const BODY& body, PRODUCT product, const PACKING& packing)
      : _match(match), _build(build), _body(body), _product(std::move(product)), _packing(packing) {}

  NODE_PTR Replace() {
    const NODE_PTR node = _match.Node();
    const LEFT left = _packing.panel_width > 0 ? Prepare_left() : LEFT();
    // Any number of products may share their weights, which would gather the attributes of all.
    if (_packing.has_weights && node.Origin()) _build.Bind(node.Origin());
    const NODE_PTR packed = _packing.encoding != ENCODING::NONE ? Encoded()
                            : _packing.form                     ? Staged_panels()
                            : _packing.panel_width > 0          ? Panels()
                                                                : Matrices();
    if (_packing.has_weights) _build.Bind(node);
    _build.Declare(node.Type().Tensor_attrs());
    return _build.Compute(node.Shape(), [&](BODY_BUILDER& into, const EXPRS& index) {
      const AXES depth = into.New_axes(Joined(Steps(), Quad()));
      SPLICE splice =
          Splice_of(_match, into, Joined(_body.Axes(), _product.depth), Joined(index, Unpacked(depth.index)));
      const DTYPE dtype = _product.dot.Dtype();
      const auto part = [&](int64_t which) {
        const EXPRS batch = splice.Indices(Vars(_product.batch));
        return Cast(into.Load(packed, Position(batch, splice.Index(_product.column.Var()), depth.index, which)), dtype);
      };
      const SCALAR rows = left.copy ? into.Load(left.copy, splice.Indices(left.index)) : splice.Value(_product.left);
      SCALARS factors = {Cast(rows, dtype), part(0)};
      if (_packing.form && _packing.form->right_parts > 1) factors[1] = factors[1] + part(1);
      splice.Replace(_product.dot, With_bits(into.Fold(OPCODE::DOT, factors, depth.nodes), _product.bits));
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
  bool Has_bytes() const { return _product.Has_bytes() && _packing.panel_width > 0 && !_packing.form; }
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

  NODE_PTR Stored() const { return _packing.has_weights ? _product.Stored_right() : _product.right; }

  // Of an element in the packed operand.
  EXPRS Position(const EXPRS& batch, EXPR column, const EXPRS& depth, int64_t part) const {
    const auto flat = [&](const NODES& axes, const EXPRS& index) {
      return _build.Glob().Tensor_type(DTYPE::F32, Extents(axes)).Offset(index);
    };
    if (_packing.form) return Joined(batch, _packing.form->Panels_index(column, flat(_product.depth, depth), part));
    if (_packing.encoding != ENCODING::NONE) {
      const EXPRS within = {column, flat(_product.depth, depth)};
      return batch.empty() ? within : Joined({flat(_product.batch, batch)}, within);
    }
    if (_packing.panel_width == 0) return Matrix_order(batch, column, depth);
    EXPRS at = Joined(Joined(batch, {column / _packing.panel_width}), depth);
    at.insert(at.end() - std::ssize(Quad()), column % _packing.panel_width);
    return at;
  }

  template <typename T>
  std::vector<T> Matrix_order(const std::vector<T>& batch, T column, const std::vector<T>& depth) const {
    return _packing.is_depth_last ? Joined(Joined(batch, {column}), depth) : Joined(Joined(batch, depth), {column});
  }

  NODE_PTR Matrices() const {
    const NODES axes = Matrix_order(_product.batch, _product.column, _product.depth);
    return _build.Compute(Extents(axes), [&](BODY_BUILDER& into, const EXPRS& index) {
      return Splice_of(_match, into, axes, index).Value(Stored());
    });
  }

  // A matrix that is already stored one way round or the other needs no copy before it is encoded.
  NODE_PTR Encoded() const {
    const NODES axes = Joined(Joined(_product.batch, {_product.column}), _product.depth);
    const bool is_transposed = Stored().Is(OPCODE::LOAD) && Stored().As<LOAD>().index.back() == _product.column.Var();
    EXPRS shape = {_product.column.Type().Bound(), Volume(_body, _product.depth)};
    if (is_transposed) std::swap(shape[0], shape[1]);
    NODES matrices;
    while (Volume(_body, _product.batch) != std::ssize(matrices)) {
      const EXPRS batch = Delinearize(shape[0].Lift(std::ssize(matrices)), Extents(_product.batch));
      matrices.push_back(_build.Compute(shape, [&](BODY_BUILDER& into, EXPRS index) {
        if (is_transposed) std::swap(index[0], index[1]);
        const EXPRS at = Joined(Joined(batch, {index[0]}), Delinearize(index[1], Extents(_product.depth)));
        return Splice_of(_match, into, axes, at).Value(Stored());
      }));
    }
    return _build.Encode(matrices, _packing.encoding, is_transposed, !_product.batch.empty());
  }

  // The last panel is filled up with copies of the last column.
  NODE_PTR Panels() const {
    const int64_t width = _packing.panel_width;
    const EXPR columns = _product.column.Type().Bound();
    const EXPRS shape = Joined(Joined(Extents(_product.batch), {Ceil_div(columns, width)}),
                               Joined(Joined(Steps(), {columns.Lift(width)}), Quad()));
    const NODES axes = Joined(Joined(_product.batch, {_product.column}), _product.depth);
    return _build.Compute(shape, [&](BODY_BUILDER& into, EXPRS index) {
      const auto within = index.end() - 1 - std::ssize(Quad());
      EXPR& panel = index[_product.batch.size()];
      panel = Min(panel * width + *within, columns - 1);
      index.erase(within);
      return Filled_up(into, Stored(), axes, Unpacked(index));
    });
  }

  NODE_PTR Staged_panels() const {
    const MATRIX_FORM& form = *_packing.form;
    const EXPR columns = _product.column.Type().Bound();
    const EXPR depth = Volume(_body, _product.depth);
    const EXPRS shape = Joined(Extents(_product.batch), form.Panels_shape(columns, depth));
    const NODES axes = Joined(Joined(_product.batch, {_product.column}), _product.depth);
    return _build.Compute(shape, [&](BODY_BUILDER& into, const EXPRS& index) {
      const auto own = index.begin() + std::ssize(_product.batch);
      const EXPR column = Min(own[0] * MATRIX_FORM::SIDE + own[4], columns - 1);
      const EXPR k = own[1] * form.Step() + own[3] * shape.back() + own[5];
      const EXPRS at =
          Joined(Joined(EXPRS(index.begin(), own), {column}), Delinearize(Min(k, depth - 1), Extents(_product.depth)));
      SCALAR value = Splice_of(_match, into, axes, at).Value(_product.right);
      if (form.right_parts > 1) value = Select(Within_guard(into, own[2] > 0), Second_part(value), value);
      return Cast(Select(Within_guard(into, k < depth), value, value.Like(0)), form.mma->right);
    });
  }

  // The value where the axes are at this index, or 0 in the part of a quad that is past the last of them.
  SCALAR Filled_up(BODY_BUILDER& into, NODE_PTR value, const NODES& axes, EXPRS index) const {
    if (!Has_bytes()) return Splice_of(_match, into, axes, index).Value(value);
    const EXPR last = axes.back().Type().Bound() - 1;
    const SCALAR is_inside = Within_guard(into, index.back() <= last);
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
      if (!Has_bytes()) return _packing.has_cache && Is_scattered() ? With_channels_last().value_or(LEFT()) : LEFT();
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

  // Such steps evict each other from a cache's few ways, as the channels of an image that lies channel by channel do.
  bool Is_scattered() const {
    constexpr int64_t MANY = 16;
    constexpr int64_t FAR = 256;
    const auto step = [&](NODE_PTR axis) {
      return _product.left.As<LOAD>().Offset().Stride(axis.Id()).value().Range().max;
    };
    const auto is_long = [](NODE_PTR axis) { return axis.Type().Bound().Range().max >= MANY; };
    const NODES depth = Filtered(_product.depth, is_long);
    return depth.size() == 1 && depth[0] == _product.depth[0] && step(depth[0]) >= FAR &&
           Volume(_body, _product.rows).Range().max >= MANY;
  }

  // Copies the operand with an axis last that is an axis of the depth too. A matrix of windows would be far larger.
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
  PACKING _packing;
};

}  // namespace

NODE_PTR Pack_product(const MATCH& match, TENSOR_BUILDER& build, const BODY& body, PRODUCT product,
                      const PACKING& packing) {
  return PACKER(match, build, body, std::move(product), packing).Replace();
}

}  // namespace air::codegen
