// Operators that write at indices from data, or accumulate along an axis.
#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

// What an update leaves in the place of the element at `index`.
PLACEMENT Combined(ONNX_CALL& call, BODY_BUILDER& body, NODE_PTR current, const EXPRS& index, SCALAR update) {
  const std::string_view reduction = call.Choice("reduction", {"none", "add", "mul", "min", "max"});
  if (reduction == "none") return {index, update};
  return {index, Apply(Find_opcode(reduction).value_or(OPCODE::ADD), {body.Load(current, index), update})};
}

// Only updates that differ along the axis can meet, so that alone runs in order.
NODE_PTR Import_scatter_elements(ONNX_CALL& call) {
  const NODE_PTR data = call.Input(0);
  const NODE_PTR indices = call.Input(1, data.Rank());
  const size_t axis = Axis(call.Int("axis", 0), data.Rank());
  const EXPRS shape = indices.Shape();
  Require_within(indices, data, axis);
  Require_shape(call.Builder(), call.Input(2), shape, "updates");
  const EXPRS points = Chained({Part(shape, 0, axis), Part(shape, axis + 1), {shape[axis]}});
  return Updated(call.Builder(), data, points, 1, [&](BODY_BUILDER& body, NODE_PTR current, const EXPRS& point) {
    const EXPRS at = Chained({Part(point, 0, axis), {point.back()}, Part(point, axis, point.size() - 1)});
    return Combined(call, body, current, With(at, axis, Data_index(body, indices, at, data.Shape()[axis])),
                    body.Load(call.Input(2), at));
  });
}

NODE_PTR Import_scatter_nd(ONNX_CALL& call) {
  const NODE_PTR data = call.Input(0);
  const NODE_PTR indices = call.Input(1);
  const size_t picks = Axis(-1, indices.Rank());
  const auto depth = static_cast<size_t>(Fixed(indices.Shape()[picks], "the length of an index"));
  if (depth > data.Rank()) Fail("cannot index {} with {}", Shape_text(data.Shape()), Shape_text(indices.Shape()));
  const EXPRS points = Chained({Part(indices.Shape(), 0, picks), Part(data.Shape(), depth)});
  Require_shape(call.Builder(), call.Input(2), points, "updates");
  return Updated(
      call.Builder(), data, points, points.size(), [&](BODY_BUILDER& body, NODE_PTR current, const EXPRS& point) {
        EXPRS index;
        for (size_t axis = 0; axis < depth; ++axis) {
          const EXPRS at = Chained({Part(point, 0, picks), {call.Glob().Int(static_cast<int64_t>(axis))}});
          index.push_back(Data_index(body, indices, at, data.Shape()[axis]));
        }
        return Combined(call, body, current, Chained({index, Part(point, picks)}), body.Load(call.Input(2), point));
      });
}

NODE_PTR Import_tensor_scatter(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR cache = call.Input(0);
  const NODE_PTR update = call.Input(1, cache.Rank());
  const size_t axis = Axis(call.Int("axis", -2), cache.Rank());
  const EXPR room = cache.Shape()[axis];
  const EXPR length = update.Shape()[axis];
  const bool wraps = call.Choice("mode", {"linear", "circular"}) == "circular";
  Require_shape(build, update, With(cache.Shape(), axis, length), "update");
  call.Glob().Require(room - length, "the update is longer than the cache");
  if (call.Has_input(2)) Require_shape(build, call.Input(2), {cache.Shape()[0]}, "write_indices");
  return Updated(build, cache, update.Shape(), 0, [&](BODY_BUILDER& body, NODE_PTR, const EXPRS& point) -> PLACEMENT {
    if (!call.Has_input(2)) return {point, body.Load(update, point)};
    const SCALAR start = Cast(body.Load(call.Input(2), {point[0]}), DTYPE::I64);
    const EXPR first = wraps ? body.Checked(Apply(OPCODE::REM, {start, Value_of(body, room)}), room)
                             : body.Checked(start, room - length + 1);
    return {With(point, axis, wraps ? (first + point[axis]) % room : first + point[axis]), body.Load(update, point)};
  });
}

template <OPCODE OP>
NODE_PTR Import_cumulative(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  NODE_PTR x = Widened(build, call.Input(0));
  const INTS axes = call.Constant_ints(1);
  if (axes.size() != 1) Fail("it needs one axis, not {}", axes.size());
  const size_t axis = Axis(axes[0], x.Rank());
  // Each step's rounding stays in all later results, so a long sum is kept in f64, as PyTorch keeps it.
  constexpr int64_t MAX_F32_STEPS = 128;
  if (OP == OPCODE::ADD && x.Dtype() == DTYPE::F32 && x.Shape()[axis].Range().max > MAX_F32_STEPS)
    x = Converted(build, x, DTYPE::F64);
  const bool is_reversed = call.Int("reverse", 0) != 0;
  if (is_reversed) x = Reversed(build, x, axis);
  if (call.Int("exclusive", 0) != 0) {
    x = build.Compute(x.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
      const EXPR before = index[axis] - 1;
      return Select(Within_guard(body, {before}), body.Load(x, With(index, axis, before), {before}),
                    Literal(body, x.Dtype(), OP == OPCODE::MUL ? 1 : 0));
    });
  }
  x = Accumulated(build, OP, x, axis);
  return Converted(build, is_reversed ? Reversed(build, x, axis) : x, call.Input(0).Dtype());
}

}  // namespace

OPERATORS Scatter_operators() {
  return {
      {"CumProd", Import_cumulative<OPCODE::MUL>},
      {"CumSum", Import_cumulative<OPCODE::ADD>},
      {"Scatter", Import_scatter_elements},
      {"ScatterElements", Import_scatter_elements},
      {"ScatterND", Import_scatter_nd},
      {"TensorScatter", Import_tensor_scatter},
  };
}

}  // namespace air::onnx
