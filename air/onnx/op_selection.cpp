// Operators that sort, and those whose results have as many elements as the data decides.
#include "air/onnx/idioms.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

NODE_PTR Where_true(ONNX_CALL& call, NODE_PTR values) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR flags = Converted(build, build.Reshape(values, {values.Type().Elements()}), DTYPE::BOOL);
  return True_positions(build, flags, call.Context().Size_bound(), call.Context().Size_name());
}

// The parts of `input` that a vector of positions picks along an axis.
NODE_PTR Taken(TENSOR_BUILDER& build, NODE_PTR input, size_t axis, NODE_PTR positions) {
  return build.Compute(With(input.Shape(), axis, positions.Shape()[0]), [&](BODY_BUILDER& body, const EXPRS& index) {
    return Load_picked(body, input, With(index, axis, Data_index(body, positions, {index[axis]}, input.Shape()[axis])));
  });
}

NODE_PTR Import_top_k(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0);
  const size_t axis = Axis(call.Int("axis", -1), x.Rank());
  const EXPR length = x.Shape()[axis];
  const EXPR count = call.Opset() < 10   ? length.Lift(call.Int("k"))
                     : call.Has_sizes(1) ? call.Size(1)
                                         : Measure(build, call.Input(1), length, call.Context().Size_name());
  const std::string reason = fmt::format("cannot take {} of {} elements", count.Text(), length.Text());
  call.Glob().Require(count, reason);
  call.Glob().Require(length - count, reason);
  const size_t last = x.Rank() - 1;
  const NODE_PTR order = Sorted_positions(build, Axis_moved(build, x, axis, last), count, call.Int("largest", 1) != 0);
  const NODE_PTR positions = Axis_moved(build, order, last, axis);
  call.Set_output(1, positions);
  return build.Compute(positions.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
    return Load_picked(body, x, With(index, axis, Data_index(body, positions, index, length)));
  });
}

NODE_PTR Import_non_zero(ONNX_CALL& call) {
  const EXPRS shape = call.Input(0).Shape();
  const NODE_PTR positions = Where_true(call, call.Input(0));
  return call.Builder().Compute({call.Glob().Int(std::ssize(shape)), positions.Shape()[0]},
                                [&](BODY_BUILDER& body, const EXPRS& index) {
                                  return Coordinate(body, body.Load(positions, {index[1]}), shape, index[0]);
                                });
}

// The input as it is if there is an axis, and else as a vector.
std::pair<NODE_PTR, size_t> Input_and_axis(ONNX_CALL& call) {
  const NODE_PTR x = call.Input(0);
  if (call.Attribute("axis") != nullptr) return {x, Axis(call.Int("axis"), x.Rank())};
  return {call.Builder().Reshape(x, {x.Type().Elements()}), 0};
}

NODE_PTR Import_compress(ONNX_CALL& call) {
  const auto [x, axis] = Input_and_axis(call);
  return Taken(call.Builder(), x, axis, Where_true(call, call.Input(1, 1)));
}

// Sorts the rows of a matrix by each column in turn, from the last.
NODE_PTR Row_order(ONNX_CALL& call, NODE_PTR rows) {
  TENSOR_BUILDER& build = call.Builder();
  const EXPR count = rows.Shape()[0];
  const EXPR width = rows.Shape()[1];
  if (width == 1) return Sorted_positions(build, build.Reshape(rows, {count}), count);
  const NODE_PTR plain =
      build.Compute({count}, [](BODY_BUILDER& body, const EXPRS& index) { return Value_of(body, index[0]); });
  REPEAT_BUILDER repeat(build, call.Context().Size_name() + ".columns", {width}, {plain});
  const NODE_PTR keys = Taken(build, Picked(build, rows, 1, width - 1 - repeat.Counter()), 0, repeat.Carried(0));
  return repeat.Finish({Taken(build, repeat.Carried(0), 0, Sorted_positions(build, keys, count))}).carried[0];
}

// The permutation that undoes another.
NODE_PTR Inverted(TENSOR_BUILDER& build, NODE_PTR order) {
  return Updated(build, Filled(build, order.Shape(), DTYPE::I64, 0), order.Shape(), 1,
                 [&](BODY_BUILDER& body, NODE_PTR, const EXPRS& at) -> PLACEMENT {
                   return {{Data_index(body, order, at, order.Shape()[0])}, Value_of(body, at[0])};
                 });
}

NODE_PTR Import_unique(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const auto [x, axis] = Input_and_axis(call);
  const NODE_PTR moved = Axis_moved(build, x, axis, 0);
  const EXPR length = moved.Shape()[0];
  const EXPR width = call.Glob().Product(Part(moved.Shape(), 1));
  const NODE_PTR rows = build.Reshape(moved, {length, width});
  const NODE_PTR order = Row_order(call, rows);
  const NODE_PTR sorted = Taken(build, rows, 0, order);
  const NODE_PTR is_new = build.Compute({length}, [&](BODY_BUILDER& body, const EXPRS& row) {
    const SCALAR differs = body.Fold(OPCODE::GREATEST, {&width, 1}, [&](const EXPRS& column) {
      return Not(Equal(body.Load(sorted, {row[0], column[0]}), body.Load(sorted, {Max(row[0] - 1, 0), column[0]})));
    });
    return Cast(Or(differs, Within_guard(body, {-row[0]})), DTYPE::I64);
  });
  const NODE_PTR starts = Where_true(call, is_new);
  const EXPR groups = starts.Shape()[0];
  NODE_PTR firsts = Taken(build, order, 0, starts);
  NODE_PTR counts = build.Compute({groups}, [&](BODY_BUILDER& body, const EXPRS& at) {
    const EXPRS has_next = {groups - at[0] - 2};
    return Select(Within_guard(body, has_next), body.Load(starts, {at[0] + 1}, has_next), Value_of(body, length)) -
           body.Load(starts, at);
  });
  NODE_PTR group_of = build.Map({Accumulated(build, OPCODE::ADD, is_new, 0)}, [](SCALAR seen) { return seen - 1; });
  if (call.Int("sorted", 1) == 0) {
    const NODE_PTR by_appearance = Sorted_positions(build, firsts, groups);
    firsts = Taken(build, firsts, 0, by_appearance);
    counts = Taken(build, counts, 0, by_appearance);
    group_of = Taken(build, Inverted(build, by_appearance), 0, group_of);
  }
  call.Set_output(1, firsts);
  if (call.Wants_output(2)) call.Set_output(2, Taken(build, group_of, 0, Inverted(build, order)));
  call.Set_output(3, counts);
  return Taken(build, x, axis, firsts);
}

}  // namespace

OPERATORS Selection_operators() {
  return {
      {"Compress", Import_compress}, {"NonMaxSuppression", Import_non_max_suppression},
      {"NonZero", Import_non_zero},  {"TopK", Import_top_k},
      {"Unique", Import_unique},
  };
}

}  // namespace air::onnx
