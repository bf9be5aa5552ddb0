// The transpose of "base[place] = value" is "cotangent of value = base[place]; base[place] = 0".
//
// Where points run in order, their transposes must too, in reverse. A scatter places one value at each point, so the
// several that a transposed point writes are steps along one more serial axis. They go into one flat buffer: the
// base's elements, and then a record for each point.
#include "air/grad/transpose_scatter.h"

#include <algorithm>

#include "air/base/lists.h"
#include "air/grad/rules.h"
#include "air/tensor/control.h"

namespace air::grad {
namespace {

class SCATTER_TRANSPOSER {
 public:
  SCATTER_TRANSPOSER(TENSOR_BUILDER& build, const FORWARD& forward, NODE_PTR image, COTANGENT& base)
      : _build(build),
        _forward(forward),
        _image(image),
        _base(base),
        _body(image.Func()),
        _place(_body.Value().As<PLACE>()),
        _points(Extents(_body.Axes())),
        _grid(build.Glob().Tensor_type(DTYPE::BOOL, _points)) {
    _reads = Filtered(Subtree(_body.Value()), [&](NODE_PTR node) {
      const bool is_read = node != _place.target || std::ranges::count(Subtree(_place.value), node) != 0;
      return is_read && Is_of_base(node);
    });
  }

  PLACED_VALUES Run() {
    _base.Keep_in_place(_build, _image.Type());
    const NODES loads = Smooth_loads(_place.value);
    const NODES others = Filtered(loads, [&](NODE_PTR load) { return !Is_of_base(load); });
    if (Only_adds()) return {Gathered(), others};
    if (_place.serial > 0) return In_order(loads, others);
    const NODE_PTR cotangents = Gathered();
    _base.Update(_build, _points, 0, [&](BODY_BUILDER& body, NODE_PTR sum, const EXPRS& point) {
      return PLACEMENT{Splice(body, point).Indices(_place.target.As<LOAD>().index), Literal(body, sum.Dtype(), 0)};
    });
    return {cotangents, loads};
  }

 private:
  using STEPS = std::vector<std::pair<EXPR, SCALAR>>;  // Each is a position in the buffer, and what goes there.

  bool Is_of_base(NODE_PTR node) const { return node.Is(OPCODE::LOAD) && node.Operand(0) == _place.target.Operand(0); }

  // Then the order does not matter, and the base's cotangent stays as it is.
  bool Only_adds() const {
    const NODE_PTR sum = _place.value;
    return sum.Is(OPCODE::ADD) && sum.Operand(0) == _place.target && _reads.size() == 1 &&
           std::ranges::count(Subtree(sum.Operand(1)), _place.target) == 0;
  }

  SPLICE Splice(BODY_BUILDER& body, const EXPRS& point) const {
    SPLICE splice = _forward.Splice(body, _image);
    splice.Bind(_body.Axes(), point);
    return splice;
  }

  NODE_PTR Gathered() const {
    return Mutable(_build, _build.Compute(_points, [&](BODY_BUILDER& body, const EXPRS& point) {
      return body.Load(_base.Sum(), Splice(body, point).Indices(_place.target.As<LOAD>().index));
    }));
  }

  EXPR Position(SPLICE& splice, NODE_PTR load) const {
    const LOAD access = load.As<LOAD>();
    const EXPRS index = splice.Indices(access.index);
    return _image.Type().Offset(access.guard.empty() ? index : Clamped(index, _image.Shape()));
  }
  EXPR Record(size_t which, const EXPRS& point) const {
    return _image.Type().Elements() + _grid.Elements() * static_cast<int64_t>(which) + _grid.Offset(point);
  }
  NODE_PTR Records(NODE_PTR buffer, size_t which) const {
    return _build.View(buffer, _points, [&](const EXPRS& point) { return EXPRS{Record(which, point)}; });
  }

  NODE_PTR Run_steps(NODE_PTR start, size_t records, size_t steps, bool is_reversed,
                     const std::function<STEPS(BODY_BUILDER&, NODE_PTR buffer, const EXPRS& point)>& steps_at) const {
    const EXPR zero = _build.Glob().Int(0);
    const NODE_PTR flat = _build.Reshape(start, {start.Type().Elements()});
    const NODE_PTR whole = _build.Pad(flat, {zero}, {_grid.Elements() * static_cast<int64_t>(records)});
    const EXPRS points = Joined(_points, {zero + static_cast<int64_t>(steps)});
    return Updated(_build, whole, points, _place.serial + 1, [&](BODY_BUILDER& body, NODE_PTR buffer, EXPRS point) {
      const EXPR step = point.back();
      point.pop_back();
      for (size_t axis = point.size() - _place.serial; is_reversed && axis < point.size(); ++axis)
        point[axis] = _points[axis] - 1 - point[axis];
      const STEPS all = steps_at(body, buffer, point);
      auto [position, value] = all[0];
      for (size_t i = 1; i < all.size(); ++i) {
        const CONDITION is_past = step >= static_cast<int64_t>(i);
        position = position + is_past.Value() * (all[i].first - all[i - 1].first);
        value = Select(Within_guard(body, is_past), all[i].second, value);
      }
      return PLACEMENT{{position}, value};
    });
  }

  // Runs the scatter again, to record what its loads of the base see. A linear one never needs that.
  std::vector<std::pair<NODE_PTR, NODE_PTR>> Seen() const {
    const NODE_PTR start = _forward.Saved(_image.Operand(_body.Position(_place.target.Operand(0))));
    const auto steps_at = [&](BODY_BUILDER& body, NODE_PTR buffer, const EXPRS& point) {
      SPLICE splice = Splice(body, point);
      STEPS steps;
      for (const NODE_PTR read : _reads) {
        const EXPR position = Position(splice, read);
        splice.Replace(read, body.Load(buffer, {position}, splice.Indices(read.As<LOAD>().guard)));
        steps.emplace_back(Record(steps.size(), point), splice.Value(read));
      }
      const EXPR position = Position(splice, _place.target);
      return Joined(steps, {{position, splice.Value(_place.value)}});
    };
    std::vector<std::pair<NODE_PTR, NODE_PTR>> seen;
    if (_reads.empty()) return seen;
    const NODE_PTR buffer = Run_steps(start, _reads.size(), _reads.size() + 1, false, steps_at);
    for (const NODE_PTR read : _reads) seen.emplace_back(read, Records(buffer, seen.size()));
    return seen;
  }

  PLACED_VALUES In_order(const NODES& loads, const NODES& others) {
    const auto seen = Seen();
    const NODES own = Filtered(loads, [&](NODE_PTR load) { return Is_of_base(load); });
    const auto steps_at = [&](BODY_BUILDER& body, NODE_PTR buffer, const EXPRS& point) {
      SPLICE splice = Splice(body, point);
      for (const auto& [read, values] : seen) splice.Replace(read, body.Load(values, point));
      const EXPR place = Position(splice, _place.target);
      STEPS steps = {{Record(0, point), body.Load(buffer, {place})}, {place, Literal(body, buffer.Dtype(), 0)}};
      for (const NODE_PTR load : own) {
        const EXPR position = Position(splice, load);
        const SCALAR term = Load_adjoint(splice, _place.value, body.Load(buffer, {Record(0, point)}), load);
        steps.emplace_back(position,
                           body.Load(buffer, {position}) + Zero_unless(splice.Indices(load.As<LOAD>().guard), term));
      }
      return steps;
    };
    const NODE_PTR buffer = Run_steps(_base.Sum(), 1, own.size() + 2, true, steps_at);
    _base.Update(_build, _image.Shape(), 0, [&](BODY_BUILDER& body, NODE_PTR, const EXPRS& index) {
      return PLACEMENT{index, body.Load(buffer, {_image.Type().Offset(index)})};
    });
    return {Records(buffer, 0), others, seen};
  }

  TENSOR_BUILDER& _build;
  const FORWARD& _forward;
  NODE_PTR _image;
  COTANGENT& _base;
  BODY _body;
  PLACE _place;
  EXPRS _points;
  TYPE_PTR _grid;
  NODES _reads;  // The loads of the base whose values it uses, in ID order.
};

}  // namespace

PLACED_VALUES Transpose_scatter(TENSOR_BUILDER& build, const FORWARD& forward, NODE_PTR image, COTANGENT& base) {
  return SCATTER_TRANSPOSER(build, forward, image, base).Run();
}

}  // namespace air::grad
