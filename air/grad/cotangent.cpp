#include "air/grad/cotangent.h"

#include <algorithm>
#include <numeric>

#include "air/base/lists.h"
#include "air/grad/rules.h"
#include "air/tensor/control.h"

namespace air::grad {
namespace {

// The transpose of any load. Points that can meet in one element run in order, so the sum does not depend on threads.
void Add_by_scatter(TENSOR_BUILDER& build, const FORWARD& forward, const LOAD_SITE& site, const POINT_ADJOINT& adjoint,
                    COTANGENT& to) {
  NODES axes = site.axes;
  const auto is_apart = [&](NODE_PTR axis) {
    return site.at.guard.empty() && std::ranges::count(site.at.index, axis.Var()) != 0;
  };
  const auto serial = static_cast<size_t>(axes.end() - std::stable_partition(axes.begin(), axes.end(), is_apart));
  to.Keep_in_place(build, site.tensor);
  to.Update(build, Extents(axes), serial, [&](BODY_BUILDER& body, NODE_PTR sum, const EXPRS& point) -> PLACEMENT {
    SPLICE splice = forward.Splice(body, site.image);
    splice.Bind(axes, point);
    const EXPRS guard = splice.Indices(site.at.guard);
    EXPRS index = splice.Indices(site.at.index);
    if (!guard.empty()) index = Clamped(index, sum.Shape());
    return {index, body.Load(sum, index) + Zero_unless(guard, adjoint(body, splice, {}))};
  });
}

}  // namespace

void COTANGENT::Add(TENSOR_BUILDER& build, NODE_PTR term) {
  if (_is_in_place) {
    return Update(build, term.Shape(), 0, [&](BODY_BUILDER& body, NODE_PTR sum, const EXPRS& index) {
      return PLACEMENT{index, body.Load(sum, index) + body.Load(term, index)};
    });
  }
  _sum = !_sum ? term : build.Compute(term.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    const SCALAR earlier = body.Load(_sum, index);
    return earlier + body.Load(term, index);
  });
}

void COTANGENT::Keep_in_place(TENSOR_BUILDER& build, TYPE_PTR tensor) {
  if (!std::exchange(_is_in_place, true))
    _sum = Mutable(build, _sum ? _sum : Filled(build, tensor.Shape(), Wide(tensor.Dtype()), 0));
}

void COTANGENT::Update(TENSOR_BUILDER& build, const EXPRS& points, size_t serial, const PLACER& update) {
  if (_sum.Type().Elements() == 0 || build.Glob().Product(points) == 0) return;
  _sum = build.Compute(points, [&](BODY_BUILDER& body, const EXPRS& point) {
    const PLACEMENT placement = update(body, _sum, point);
    return body.Place(_sum, placement.index, placement.value, serial);
  });
}

LOAD_SITE::LOAD_SITE(NODE_PTR node, NODE_PTR access)
    : image(node), tensor(access.Operand(0).Type()), at{access.As<LOAD>().index, access.As<LOAD>().guard} {
  const BODY body(node.Func());
  const NODES folds = body.Folds();
  const NODES inner = folds.empty() ? NODES() : folds[0].As<FOLD>().axes;
  axes = Joined(body.Axes(), inner);
  reduced = inner.size();
}

std::optional<INVERSE> LOAD_SITE::Inverse() const {
  const auto inverse = INVERSE::Of(axes, reduced, at, tensor.Shape(), tensor.Glob());
  // Outside the axes, an index from data would be made up, and could fail its check.
  return image.Func().Nodes(OPCODE::CHECK).empty() || (inverse && inverse->Is_exact()) ? inverse : std::nullopt;
}

void Add_transposed(TENSOR_BUILDER& build, const FORWARD& forward, const LOAD_SITE& site, const POINT_ADJOINT& adjoint,
                    COTANGENT& to) {
  const std::optional<INVERSE> inverse = site.Inverse();
  if (!inverse) return Add_by_scatter(build, forward, site, adjoint, to);
  const auto term = [&](BODY_BUILDER& body, const INVERSE::POINT& point) {
    SPLICE splice = forward.Splice(body, site.image, point.guard);
    splice.Bind(site.axes, point.index);
    const SCALAR value = adjoint(body, splice, point.guard);
    return value.Node().Is(OPCODE::LOAD) ? value : Zero_unless(point.guard, value);
  };
  if (inverse->Summed().empty() && !to.Is_in_place() && site.image.Func().Nodes(OPCODE::CHECK).empty()) {
    return to.Add(build, build.Compute(site.tensor.Shape(), [&](BODY_BUILDER& body, const EXPRS& element) {
      const INVERSE::POINT kept = inverse->Kept_at(element);
      const INVERSE::POINT point = inverse->Axes_at(kept.index, {});
      return term(body, {point.index, Simplify_guard(Joined(kept.guard, point.guard))});
    }));
  }
  const NODE_PTR sums = build.Compute(inverse->Kept(), [&](BODY_BUILDER& body, const EXPRS& kept) {
    const auto at = [&](const EXPRS& summed) { return term(body, inverse->Axes_at(kept, summed)); };
    return inverse->Summed().empty() ? at({}) : body.Fold(OPCODE::SUM, inverse->Summed(), at);
  });
  std::vector<size_t> order(sums.Rank());
  std::iota(order.begin(), order.end(), 0);
  Add_summed(build, site, *inverse, sums, order, to);
}

void Add_summed(TENSOR_BUILDER& build, const LOAD_SITE& site, const INVERSE& inverse, NODE_PTR sums,
                const std::vector<size_t>& order, COTANGENT& to) {
  const auto reordered = [&](const EXPRS& kept) { return Mapped(order, [&](size_t i) { return kept[i]; }); };
  // A round that reads one row of a long tensor then adds to that row alone.
  if (to.Is_in_place() && inverse.Is_exact()) {
    return to.Update(build, inverse.Kept(), 0, [&](BODY_BUILDER& body, NODE_PTR sum, const EXPRS& kept) {
      SPLICE splice(body, site.image);
      splice.Bind(site.axes, inverse.Axes_at(kept, EXPRS(inverse.Summed().size(), body.Glob().Int(0))).index);
      const EXPRS index = splice.Indices(site.at.index);
      return PLACEMENT{index, body.Load(sum, index) + body.Load(sums, reordered(kept))};
    });
  }
  to.Add(build, build.Compute(site.tensor.Shape(), [&](BODY_BUILDER& body, const EXPRS& element) {
    const INVERSE::POINT kept = inverse.Kept_at(element);
    return body.Load(sums, reordered(kept.index), kept.guard);
  }));
}

EXPRS Vars_of(const NODES& axes) { return Mapped(axes, &NODE_PTR::Var); }

SCALAR Zero_unless(const EXPRS& guard, SCALAR value) {
  return Select(Within_guard(value.Builder(), guard), value, value.Like(0));
}

EXPRS Clamped(EXPRS index, const EXPRS& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) index[axis] = Max(Min(index[axis], shape[axis] - 1), 0);
  return index;
}

}  // namespace air::grad
