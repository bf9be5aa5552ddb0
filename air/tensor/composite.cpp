#include "air/tensor/composite.h"

#include "air/base/lists.h"
#include "air/tensor/infer.h"

namespace air {

TYPE_PTR Composite_type(NODE_PTR input) {
  TENSOR_ATTRS attrs = Inherited_attrs({input}, input.Dtype());
  attrs.named_dims = input.Type().Tensor_attrs().named_dims;
  return input.Type().With(attrs);
}

BODY_BUILDER::CLOSURE Composite_body(NODE_PTR composite, NODE_PTR input) {
  FUNC_SCOPE func(input.Glob());
  BODY_BUILDER body(func);
  const EXPRS shape = input.Shape();
  const AXES out = body.New_axes(shape);
  const auto axes = composite.Ints();
  const EXPRS extents = Mapped(axes, [&](int64_t axis) { return shape[static_cast<size_t>(axis)]; });

  // Folds `term` of every element in the same row as the result's element.
  const auto over_row = [&](OPCODE fold, const auto& term) {
    return body.Fold(fold, extents, [&](const EXPRS& along) {
      EXPRS index = out.index;
      for (size_t i = 0; i < axes.size(); ++i) index[static_cast<size_t>(axes[i])] = along[i];
      return term(Widen(body.Load(input, index)));
    });
  };
  const auto itself = [](SCALAR x) { return x; };
  const SCALAR element = Widen(body.Load(input, out.index));

  if (composite.Is(OPCODE::SOFTMAX)) {
    const SCALAR peak = over_row(OPCODE::GREATEST, itself);
    const SCALAR scale = 1 / over_row(OPCODE::SUM, [&](SCALAR x) { return Exp(x - peak); });
    return body.Finish(Cast(Exp(element - peak) * scale, input.Dtype()), out);
  }
  const SCALAR count = Cast(Value_of(body, input.Glob().Product(extents)), element.Dtype());
  const SCALAR mean = over_row(OPCODE::SUM, itself) / count;
  // The corrected two-pass algorithm. In a nearly constant row, the mean's rounding is a large part of each deviation.
  const SCALAR correction = over_row(OPCODE::SUM, [&](SCALAR x) { return x - mean; }) / count;
  const SCALAR squares = over_row(OPCODE::SUM, [&](SCALAR x) { return (x - mean) * (x - mean); }) / count;
  const SCALAR variance = Max(squares - correction * correction, 0);
  const SCALAR scale = 1 / Sqrt(variance + composite.As<NORMALISATION>().epsilon);
  return body.Finish(Cast((element - mean - correction) * scale, input.Dtype()), out);
}

}  // namespace air
