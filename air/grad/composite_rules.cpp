#include "air/grad/composite_rules.h"

#include "air/base/lists.h"
#include "air/ir/launch_kind.h"

namespace air::grad {
namespace {

// The elements that a composite normalises together with one of them.
class ROW {
 public:
  ROW(BODY_BUILDER& body, NODE_PTR composite, EXPRS index)
      : _body(body), _axes(composite.Ints()), _index(std::move(index)) {
    _extents = Mapped(_axes, [&](int64_t axis) { return composite.Shape()[static_cast<size_t>(axis)]; });
  }

  SCALAR Sum(const std::function<SCALAR(const EXPRS& index)>& term) const {
    return _body.Fold(OPCODE::SUM, _extents, [&](const EXPRS& along) {
      EXPRS index = _index;
      for (size_t i = 0; i < _axes.size(); ++i) index[static_cast<size_t>(_axes[i])] = along[i];
      return term(index);
    });
  }
  SCALAR Mean(const std::function<SCALAR(const EXPRS& index)>& term) const {
    const SCALAR sum = Sum(term);
    return sum / Cast(Value_of(_body, _body.Glob().Product(_extents)), sum.Dtype());
  }

 private:
  BODY_BUILDER& _body;
  std::span<const int64_t> _axes;
  EXPRS _index, _extents;
};

NODE_PTR Of_kind(NODE_PTR node, LAUNCH_KIND kind) {
  if (node.Is(OPCODE::REDUCE)) node.Set_attr(KIND_KEY, Name_of(kind));
  return node;
}

}  // namespace

NODE_PTR Inverse_deviation_of(TENSOR_BUILDER& build, NODE_PTR norm) {
  const NORMALISATION parts = norm.As<NORMALISATION>();
  EXPRS shape = norm.Shape();
  for (const int64_t axis : parts.axes) shape[static_cast<size_t>(axis)] = build.Glob().Int(1);
  const auto element = [&](BODY_BUILDER& body, const EXPRS& index) {
    const ROW row(body, norm, index);
    const auto x = [&](const EXPRS& at) { return Widen(body.Load(parts.input, at)); };
    const SCALAR mean = row.Mean(x);
    return 1 / Sqrt(row.Mean([&](const EXPRS& at) { return (x(at) - mean) * (x(at) - mean); }) + parts.epsilon);
  };
  return Of_kind(build.Compute(shape, element), LAUNCH_KIND::NORM);
}

NODE_PTR Softmax_cotangent(TENSOR_BUILDER& build, NODE_PTR softmax, NODE_PTR cotangent) {
  const auto element = [&](BODY_BUILDER& body, const EXPRS& index) {
    // A row that is masked out whole is NaN, and attention takes it for 0.
    const auto y = [&](const EXPRS& at) {
      const SCALAR share = Widen(body.Load(softmax, at));
      return Select(Is_nan(share), share.Like(0), share);
    };
    const SCALAR mean =
        ROW(body, softmax, index).Sum([&](const EXPRS& at) { return y(at) * body.Load(cotangent, at); });
    return y(index) * (body.Load(cotangent, index) - mean);
  };
  return Of_kind(build.Compute(softmax.Shape(), element), LAUNCH_KIND::SOFTMAX);
}

NODE_PTR Layer_norm_cotangent(TENSOR_BUILDER& build, NODE_PTR norm, NODE_PTR inverse_deviation, NODE_PTR cotangent) {
  const auto element = [&](BODY_BUILDER& body, const EXPRS& index) {
    const ROW row(body, norm, index);
    const auto y = [&](const EXPRS& at) { return Widen(body.Load(norm, at)); };
    const auto g = [&](const EXPRS& at) { return body.Load(cotangent, at); };
    const SCALAR shift = row.Mean(g);
    const SCALAR slope = row.Mean([&](const EXPRS& at) { return g(at) * y(at); });
    const SCALAR scale = body.Load(inverse_deviation, Broadcast_index(inverse_deviation.Shape(), index));
    return (g(index) - shift - y(index) * slope) * scale;
  };
  return Of_kind(build.Compute(norm.Shape(), element), LAUNCH_KIND::NORM);
}

}  // namespace air::grad
