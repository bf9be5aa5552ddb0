#include "air/onnx/heads.h"

#include <cmath>

namespace air::onnx {

NODE_PTR Split_heads(TENSOR_BUILDER& build, NODE_PTR x, int64_t heads) {
  const EXPRS shape = x.Shape();
  return build.Transpose(build.Reshape(x, {shape[0], shape[1], shape[0].Lift(heads), shape[2] / heads}), {0, 2, 1, 3});
}

NODE_PTR Join_heads(TENSOR_BUILDER& build, NODE_PTR x) {
  const EXPRS shape = x.Shape();
  return build.Reshape(build.Transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]});
}

NODE_PTR Rotated(TENSOR_BUILDER& build, NODE_PTR x, const ROTATION& rotation, const ANGLE_ROW& row) {
  const EXPR half = rotation.width / 2;
  build.Glob().Require(Min(x.Shape()[3], half * 2) - rotation.width,
                       "it rotates an odd number of elements, or more than a head has");
  build.Glob().Require(rotation.cosines.Shape().back() - half, "its tables have too few angles for a head");
  Require_shape(build, rotation.sines, rotation.cosines.Shape(), "sines");
  return build.Compute(x.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    const EXPR at = Min(index[3], rotation.width - 1);
    const EXPR is_second = rotation.is_interleaved ? at % 2 : at / half;
    const EXPRS angle = Chained({row(body, {index[0], index[2]}), {rotation.is_interleaved ? at / 2 : at % half}});
    const SCALAR own = Widen(body.Load(x, index));
    const EXPR partner = at + (is_second * -2 + 1) * (rotation.is_interleaved ? at.Lift(1) : half);
    const SCALAR cross = Widen(body.Load(x, With(index, 3, partner))) * Widen(Load_picked(body, rotation.sines, angle));
    const SCALAR turned = own * Widen(Load_picked(body, rotation.cosines, angle)) +
                          Select(Within_guard(body, is_second > 0), cross, -cross);
    return Cast(Select(Within_guard(body, index[3] < rotation.width), turned, own), x.Dtype());
  });
}

double Score_scale(ONNX_CALL& call, EXPR width) {
  const double scale = call.Float("scale", 0);
  return scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(Fixed(width, "the width of a head")));
}

void Require_bias(TENSOR_BUILDER& build, NODE_PTR bias, const EXPRS& scores) {
  Require_shape(build, bias, Chained({Part(bias.Shape(), 0, 2), Part(scores, 2)}), "attention_bias");
  for (size_t axis = 0; axis < 2; ++axis) {
    const EXPR size = bias.Shape()[axis];
    build.Glob().Require(
        Max(Min(size - scores[axis], scores[axis] - size), Min(size - 1, -size + 1)),
        fmt::format("its attention_bias {} does not fit the scores {}", Shape_text(bias.Shape()), Shape_text(scores)));
  }
}

SCALAR Score_bias(BODY_BUILDER& body, NODE_PTR bias, const EXPRS& index) {
  const EXPRS shape = bias.Shape();
  const EXPRS at = {index[0] * (shape[0] > 1).Value(), index[1] * (shape[1] > 1).Value(), index[2], index[3]};
  return Widen(body.Load(bias, at));
}

void Refuse_attribute(ONNX_CALL& call, std::string_view name) {
  if (call.Int(name, 0) != 0) Fail("{} is not supported", name);
}

void Refuse_input(ONNX_CALL& call, size_t position, std::string_view name) {
  if (call.Has_input(position)) Fail("its input {} is not supported", name);
}

}  // namespace air::onnx
