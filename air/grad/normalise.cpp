#include "air/grad/normalise.h"

#include <algorithm>
#include <cmath>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/grad/activity.h"
#include "air/grad/rules.h"
#include "air/ir/field_views.h"
#include "air/ir/section.h"
#include "air/tensor/builder.h"

namespace air::grad {
namespace {

// Gives some values of a node's body tensors of their own, over the axes on which they depend.
class LIFTER {
 public:
  LIFTER(const MATCH& match, TENSOR_BUILDER& build) : _match(match), _build(build), _body(match.Node().Func()) {}

  // `values` must be in ID order.
  NODE_PTR Replace(const NODES& values) {
    for (const NODE_PTR value : values) {
      Check_is_free_of_order(value);
      const NODES axes = Axes_of(_body.Free(value));
      const NODE_PTR tensor = value.Is(OPCODE::ATTEND) ? Attention(value, axes) : Tensor(axes, value);
      _lifted.push_back({value, tensor, axes});
    }
    return Tensor(_body.Axes(), _body.Value());
  }

 private:
  struct LIFTED {
    NODE_PTR value, tensor;
    NODES axes;
  };
  using ELEMENT = std::function<SCALAR(BODY_BUILDER&, SPLICE&)>;

  void Check_is_free_of_order(NODE_PTR value) const {
    if (_body.Serial_axes() > 0 && std::ranges::count(Subtree(value), _body.Value().Operand(0).Operand(0)) != 0)
      Fail("{} cannot be differentiated: it reduces over what it writes", Describe_origin(_match.Node()));
  }

  NODES Axes_of(AXIS_SET set) const {
    return Filtered(_body.Func().Nodes(OPCODE::AXIS), [&](NODE_PTR axis) { return (_body.Free(axis) & set) != 0; });
  }

  NODE_PTR Tensor(const NODES& axes, NODE_PTR value) {
    const NODE_PTR last = Unconverted(value);
    const NODES reduced = last.Meta().Has(PROP_FOLD) && !Is_lifted(last) ? last.As<FOLD>().axes : NODES();
    return Tensor(axes, reduced, [&](BODY_BUILDER&, SPLICE& splice) { return splice.Value(value); });
  }

  bool Is_lifted(NODE_PTR value) const { return std::ranges::count(_lifted, value, &LIFTED::value) != 0; }

  // The splice makes the `reduced` axes for itself.
  NODE_PTR Tensor(const NODES& axes, const NODES& reduced, const ELEMENT& element) {
    return _build.Compute(Extents(axes), [&](BODY_BUILDER& into, const EXPRS& index) {
      SPLICE splice(into, _match.Node(), [&](NODE_PTR operand, const EXPRS& at, const EXPRS& guard) {
        return into.Load(_match.Image(operand), at, guard);
      });
      splice.Bind(axes, index);
      for (const NODE_PTR axis : reduced) splice.Value(axis);
      for (const LIFTED& own : _lifted) {
        if ((_body.Free(own.axes) & ~_body.Free(Joined(axes, reduced))) == 0)
          splice.Replace(own.value, into.Load(own.tensor, splice.Indices(Mapped(own.axes, &NODE_PTR::Var))));
      }
      return element(into, splice);
    });
  }

  NODE_PTR Attention(NODE_PTR node, const NODES& axes) {
    const ATTEND attend = node.As<ATTEND>();
    AXIS_SET rows = _body.Free(attend.score);
    for (const EXPR end : attend.range) rows |= _body.Free(end);
    const NODES scored = Joined(Axes_of(rows & ~_body.Free(attend.axis)), {attend.axis});
    const NODE_PTR scores = Tensor(scored, {}, [&](BODY_BUILDER& into, SPLICE& splice) {
      const SCALAR score = splice.Value(attend.score);
      if (attend.range.empty()) return score;
      const EXPR key = attend.axis.Var();
      const EXPRS is_in_range = splice.Indices(attend.range[0] <= key && key < attend.range[1]);
      return Select(Within_guard(into, is_in_range), score, score.Like(-HUGE_VAL));
    });
    NODE_PTR weights = _build.Softmax(scores, {std::ssize(scored) - 1});
    if (attend.zeroes_nan || !attend.range.empty())
      weights = _build.Map({weights}, [](SCALAR weight) { return Select(Is_nan(weight), weight.Like(0), weight); });
    return Tensor(axes, {attend.axis}, [&](BODY_BUILDER& into, SPLICE& splice) {
      const SCALAR weight = into.Load(weights, splice.Indices(Mapped(scored, &NODE_PTR::Var)));
      return into.Fold(OPCODE::DOT, {weight, splice.Value(attend.value)}, {splice.Value(attend.axis).Node()});
    });
  }

  const MATCH& _match;
  TENSOR_BUILDER& _build;
  BODY _body;
  std::vector<LIFTED> _lifted;
};

// The values that keep a body from its normal form, in ID order.
NODES Values_to_lift(NODE_PTR node, const ACTIVITY& activity) {
  const BODY body(node.Func());
  const auto is_active = [&](NODE_PTR load) {
    return activity.Is_active(node.Operand(body.Position(load.Operand(0))));
  };
  const auto computes = [](NODE_PTR part) { return part.Meta().Is_arithmetic(); };
  NODES values;
  for (const NODE_PTR fold : body.Folds()) {
    const bool is_extreme = fold.Is(OPCODE::GREATEST) || fold.Is(OPCODE::LEAST);
    for (const NODE_PTR value : fold.As<FOLD>().values) {
      if (std::ranges::none_of(Smooth_loads(value), is_active)) continue;
      if (fold.Is(OPCODE::DOT) ? !Unconverted(value).Is(OPCODE::LOAD)
                               : is_extreme && std::ranges::any_of(Subtree(value), computes))
        values.push_back(value);
    }
    if (fold != Unconverted(body.Value()) || fold.Is(OPCODE::ATTEND)) values.push_back(fold);
  }
  std::ranges::sort(values, {}, &NODE_PTR::Id);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

FUNC_SCOPE Without_markers(const FUNC_SCOPE& func) {
  FUNC_SCOPE plain = Empty_like(func);
  BUILDER build(plain);
  ID_MAP<NODE_ID, NODE_PTR> images;
  for (const NODE_PTR node : func.Nodes()) {
    if (node.Is(OPCODE::BEGIN_SECTION) || (node.Is(OPCODE::KEEP) && !Is_variable(node.Operand(0)))) continue;
    const NODES operands = Mapped(node.Operands(), [&](NODE_PTR operand) { return images[operand.Id()]; });
    TENSOR_ATTRS attrs = node.Type().Tensor_attrs();
    build.Bind(node);
    const NODE_PTR image =
        std::exchange(attrs.is_lazy, false) && node.Is(OPCODE::MAP)
            ? build.Make(OPCODE::MAP, node.Type().With(attrs), operands, build.Fields().Func(node.Func()))
            : build.Copy(node, operands, {});
    images[node.Id()] = image;
  }
  return plain;
}

}  // namespace

NODE_PTR Unconverted(NODE_PTR value) {
  while (value.Is(OPCODE::CAST) && Is_smooth_in(value, 0)) value = value.Operand(0);
  return value;
}

FUNC_SCOPE Normalise(const FUNC_SCOPE& func, const std::function<NODES(const FUNC_SCOPE&)>& sources) {
  FUNC_SCOPE normal = Without_markers(func);
  // Attention's last product may need another round.
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    const ACTIVITY activity(normal, sources(normal));
    normal = Rewrite(normal, [&](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
      const NODE_PTR node = match.Node();
      if (!node.Meta().Has(PROP_BODY) || !activity.Is_active(node)) return std::nullopt;
      const NODES values = Values_to_lift(node, activity);
      if (values.empty()) return std::nullopt;
      has_changed = has_changed || node.Is(OPCODE::ATTENTION);
      return LIFTER(match, build).Replace(values);
    });
  }
  return normal;
}

}  // namespace air::grad
