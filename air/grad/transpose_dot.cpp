#include "air/grad/transpose_dot.h"

#include <algorithm>
#include <numeric>

#include "air/base/lists.h"
#include "air/grad/normalise.h"
#include "air/grad/rules.h"
#include "air/ir/expr_tab.h"

namespace air::grad {
namespace {

// One side of the new dot: the cotangent, or the forward dot's other operand.
struct FACTOR {
  NODE_PTR tensor;    // Null unless it is a plain load,
  EXPRS index;        // at this index in the forward axes.
  EXPRS before = {};  // The zeros that it has been padded with, if it has.
};

class DOT_TRANSPOSER {
 public:
  DOT_TRANSPOSER(TENSOR_BUILDER& build, const FORWARD& forward, const DOT_OPERAND& operand, NODE_PTR cotangent,
                 const INVERSE& inverse)
      : _build(build),
        _forward(forward),
        _operand(operand),
        _site(operand.site),
        _inverse(inverse),
        _body(_site.image.Func()),
        _cotangent{cotangent, Vars_of(_body.Axes())},
        _scratch(build.Glob()),
        _probe(_scratch),
        _kept(_probe.New_axes(inverse.Kept())),
        _point(inverse.Axes_at(_kept.index, _probe.New_axes(inverse.Summed()).index)) {
    const NODE_PTR load = Unconverted(operand.other);
    if (load.Is(OPCODE::LOAD) && load.As<LOAD>().guard.empty() && _body.Func().Nodes(OPCODE::CHECK).empty())
      _other = {forward.Saved(_site.image.Operand(_body.Position(load.Operand(0)))), load.As<LOAD>().index};
  }

  void Add_to(COTANGENT& to) {
    const std::vector<size_t> order = Choose_order();
    if (!_point.guard.empty()) Pad(Left());
    const EXPRS shape = Mapped(order, [&](size_t i) { return _inverse.Kept()[i]; });
    const NODE_PTR sums = _build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
      EXPRS kept = index;
      for (size_t i = 0; i < order.size(); ++i) kept[order[i]] = index[i];
      return Element(body, kept);
    });
    Add_summed(_build, _site, _inverse, sums, order, to);
  }

 private:
  FACTOR& Left() { return _is_cotangent_left ? _cotangent : _other; }

  // In the new variables.
  EXPRS Probed(const FACTOR& factor) {
    SPLICE splice(_probe, _site.image);
    splice.Bind(_site.axes, _point.index);
    return splice.Indices(factor.index);
  }

  bool Moves(size_t kept, AXIS_SET axes) const {
    for (size_t i = 0; i < _site.axes.size(); ++i) {
      if ((_body.Free(_site.axes[i]) & axes) != 0 && _point.index[i].Uses(_kept.nodes[kept].Id())) return true;
    }
    return false;
  }

  // Of the kept variables. It also decides the sides.
  std::vector<size_t> Choose_order() {
    std::vector<size_t> order(_kept.nodes.size());
    std::iota(order.begin(), order.end(), 0);
    const auto own_to = [&](AXIS_SET side, AXIS_SET other) {
      return Filtered(order, [&](size_t i) { return Moves(i, side) && !Moves(i, other); });
    };
    const std::vector<size_t> of_cotangent = own_to(_body.Free(_body.Axes()), _body.Free(_operand.other));
    const std::vector<size_t> of_other = own_to(_body.Free(_operand.other), _body.Free(_body.Axes()));
    const bool has_last = !of_other.empty() && (of_cotangent.empty() || of_other.back() > of_cotangent.back());
    _is_cotangent_left = _operand.other_is_weight || of_other.size() < of_cotangent.size() ||
                         (of_other.size() == of_cotangent.size() && has_last);

    const std::vector<int64_t> sizes(_build.Glob().Dims().size(), 64);
    // A weight's layout is the file's. Rows that follow the activations' layout share their cache lines instead.
    if (_operand.is_weight && Left().tensor) {
      const EXPR offset = Left().tensor.Type().Offset(Probed(Left()));
      std::ranges::stable_sort(order, std::greater(), [&](size_t i) {
        const auto stride = offset.Stride(_kept.nodes[i].Id());
        return stride && stride->Vars().empty() && *stride != 0 ? std::abs(stride->Evaluate(sizes)) : INT64_MAX;
      });
    }
    const std::vector<size_t>& columns = _is_cotangent_left ? of_other : of_cotangent;
    if (columns.empty()) return order;
    const size_t longest = *std::max_element(columns.rbegin(), columns.rend(), [&](size_t a, size_t b) {
      return _inverse.Kept()[a].Evaluate(sizes) < _inverse.Kept()[b].Evaluate(sizes);
    });
    // The phases of a depthwise convolution with a stride would fill no vector. Its channels do.
    constexpr int64_t FEW_COLUMNS = 4;
    _is_plain_sum = _inverse.Kept()[longest].Range().max <= FEW_COLUMNS &&
                    Moves(order.back(), _body.Free(_body.Axes())) && Moves(order.back(), _body.Free(_operand.other));
    if (_is_plain_sum) return order;
    std::erase(order, longest);
    return Joined(order, {longest});
  }

  // The right operand is packed anyway, so its guards cost nothing.
  void Pad(FACTOR& factor) {
    if (!factor.tensor || factor.tensor.Type().Is_encoded()) return;
    const EXPRS index = Probed(factor);
    const EXPRS shape = factor.tensor.Shape();
    EXPRS after(shape.size(), _build.Glob().Int(0));
    factor.before = after;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (Inside({index[axis]}, {shape[axis]}).empty()) continue;
      const INTERVAL reach = Interval_over_vars(index[axis]).value();
      factor.before[axis] = Max(-reach.low, 0);
      after[axis] = Max(reach.high + 1 - shape[axis], 0);
    }
    _padded = _build.Pad(factor.tensor, factor.before, after);
  }

  SCALAR Element(BODY_BUILDER& body, const EXPRS& kept) const {
    const AXES summed = body.New_axes(_inverse.Summed());
    const INVERSE::POINT point = _inverse.Axes_at(kept, summed.index);
    SPLICE splice = _forward.Splice(body, _site.image, point.guard);
    splice.Bind(_site.axes, point.index);
    // Most of the guard only keeps a factor's index inside its tensor. The cotangent takes what is left of it.
    const auto inside = [&](const FACTOR& factor) {
      return factor.tensor && !point.guard.empty() ? Inside(splice.Indices(factor.index), factor.tensor.Shape())
                                                   : EXPRS();
    };
    const EXPRS implied = Joined(inside(_cotangent), inside(_other));
    const EXPRS rest = Filtered(point.guard, [&](EXPR part) { return std::ranges::count(implied, part) == 0; });
    const auto read = [&](const FACTOR& factor, const EXPRS& guard) {
      if (!factor.tensor) return Zero_unless(point.guard, splice.Value(_operand.other));
      EXPRS index = splice.Indices(factor.index);
      if (factor.before.empty()) return body.Load(factor.tensor, index, Joined(inside(factor), guard));
      for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = index[axis] + factor.before[axis];
      return body.Load(_padded, index, guard);
    };
    const auto factor = [&](bool is_cotangent) {
      return Cast(is_cotangent ? read(_cotangent, rest) : read(_other, {}), _operand.dot.Dtype());
    };
    const SCALARS factors = {factor(_is_cotangent_left), factor(!_is_cotangent_left)};
    const SCALAR sum = summed.nodes.empty() ? factors[0] * factors[1]
                       : _is_plain_sum      ? body.Fold(OPCODE::SUM, {factors[0] * factors[1]}, summed.nodes)
                                            : body.Fold(OPCODE::DOT, factors, summed.nodes);
    return Cast(sum, Wide(_site.tensor.Dtype()));
  }

  TENSOR_BUILDER& _build;
  const FORWARD& _forward;
  const DOT_OPERAND& _operand;
  const LOAD_SITE& _site;
  const INVERSE& _inverse;
  BODY _body;
  FACTOR _cotangent, _other;
  bool _is_cotangent_left = true;
  bool _is_plain_sum = false;
  NODE_PTR _padded;  // The left one.
  // A body with the new variables, in which to look at the indices before anything is built.
  FUNC_SCOPE _scratch;
  BODY_BUILDER _probe;
  AXES _kept;
  INVERSE::POINT _point;
};

}  // namespace

void Add_transposed_dot(TENSOR_BUILDER& build, const FORWARD& forward, const DOT_OPERAND& operand, NODE_PTR cotangent,
                        COTANGENT& to) {
  if (const auto inverse = operand.site.Inverse())
    return DOT_TRANSPOSER(build, forward, operand, cotangent, *inverse).Add_to(to);
  const EXPRS own = Vars_of(BODY(operand.site.image.Func()).Axes());
  const auto adjoint = [&](BODY_BUILDER& body, SPLICE& splice, const EXPRS& guard) {
    const SCALAR seed = Cast(body.Load(cotangent, splice.Indices(own), guard), operand.dot.Dtype());
    return Cast(seed * splice.Value(operand.other), Wide(operand.site.tensor.Dtype()));
  };
  Add_transposed(build, forward, operand.site, adjoint, to);
}

}  // namespace air::grad
