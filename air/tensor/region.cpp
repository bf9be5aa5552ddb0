#include "air/tensor/region.h"

#include <algorithm>

#include "air/base/lists.h"
#include "air/ir/expr_tab.h"

namespace air {
namespace {

bool Is_empty(const REGION& region) {
  return std::ranges::any_of(region, [](SPAN span) { return (-span.size).Is_nonnegative(); });
}

NODE_PTR Reduction_axis(const BODY& body) { return body.Value().As<FOLD>().axes.at(0); }

// What one load can reach along an axis, where `narrowed` gives the values of the body's axes.
SPAN Reach(const LOAD& load, size_t axis, const ID_MAP<NODE_ID, EXPR>& narrowed) {
  const EXPR index = load.index[axis];
  // A whole axis of the body reaches its own span. Bounds would say the same in longer words.
  const NODE_ID own = index.As_var();
  if (own && narrowed[own] && load.guard.empty() &&
      load.tensor.Sibling(own).Type().Bound() == load.tensor.Shape()[axis]) {
    if (const auto values = Interval_over_vars(narrowed[own])) return SPAN::Between(values->low, values->high + 1);
  }
  EXPR first = index.Lift(0);
  EXPR last = load.tensor.Shape()[axis] - 1;
  if (const auto values = Interval_over_vars(index.Substitute([&](NODE_ID var) { return narrowed[var]; }))) {
    first = Max(first, values->low);
    last = Min(last, values->high);
  }
  for (const EXPR guard : index.Vars().empty() ? EXPRS() : load.guard) {
    if ((index - guard).Vars().empty()) first = Max(first, index - guard);
    if ((index + guard).Vars().empty()) last = Min(last, index + guard);
  }
  return SPAN::Between(first, last + 1);
}

}  // namespace

REGION Whole(const EXPRS& shape) {
  return Mapped(shape, [](EXPR size) { return SPAN{size.Lift(0), size}; });
}

EXPRS Shape_of(const REGION& region) { return Mapped(region, &SPAN::size); }

REGION Hull(REGION a, const REGION& b) {
  if (a == b || Is_empty(b)) return a;
  if (Is_empty(a)) return b;
  for (size_t axis = 0; axis < a.size(); ++axis)
    a[axis] = SPAN::Between(Min(a[axis].from, b[axis].from), Max(a[axis].End(), b[axis].End()));
  return a;
}

std::vector<REGION> Read_regions(const BODY& body, const ITERATION& iteration) {
  GLOB_SCOPE& glob = body.Func().Glob();
  ID_MAP<NODE_ID, EXPR> narrowed;
  const auto narrow = [&](NODE_PTR axis, SPAN span) {
    narrowed[axis.Id()] = span.size == 1 ? span.from : glob.Exprs().Var(axis.Id(), span.size) + span.from;
  };
  for (size_t i = 0; i < iteration.points.size(); ++i) narrow(body.Axes()[i], iteration.points[i]);
  if (iteration.reduction) narrow(Reduction_axis(body), *iteration.reduction);

  auto regions = Mapped(body.Captures(), [&](NODE_PTR capture) { return Whole(EXPRS(capture.Rank(), glob.Int(0))); });
  for (const NODE_PTR access : body.Loads()) {
    const LOAD load = access.As<LOAD>();
    REGION reached;
    for (size_t axis = 0; axis < load.index.size(); ++axis) reached.push_back(Reach(load, axis, narrowed));
    REGION& region = regions[body.Position(load.tensor)];
    region = Hull(region, reached);
  }
  return regions;
}

// The body indexes whole tensors, so the region's own index is shifted to that, and each load's is shifted back.
NODE_PTR Compute_region(TENSOR_BUILDER& build, NODE_PTR node, const ITERATION& iteration,
                        const std::function<HELD_REGION(NODE_PTR operand)>& held, NODE_PTR whole) {
  return build.Compute(Shape_of(iteration.points), [&](BODY_BUILDER& body, EXPRS at) {
    SPLICE splice(body, node, [&](NODE_PTR operand, EXPRS index, EXPRS guard) {
      const HELD_REGION part = held(operand);
      for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = index[axis] - part.region[axis].from;
      for (const EXPR inside : part.is_guarded ? Inside({index[0]}, {part.region[0].size}) : EXPRS())
        guard.push_back(inside);
      return body.Load(part.tensor, index, guard);
    });
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = at[axis] + iteration.points[axis].from;
    if (const std::optional<SPAN> span = iteration.reduction) {
      const NODE_PTR axis = Reduction_axis(splice.Body());
      const AXES own = body.New_axes(EXPRS{span->size});
      splice.Replace(axis, {body, own.nodes[0]});
      splice.Bind({axis}, {own.index[0] + span->from});
    }
    const SCALAR element = splice.Element(at);
    return whole ? body.Place(whole, at, element) : element;
  });
}

}  // namespace air
