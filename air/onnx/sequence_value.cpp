#include "air/onnx/sequence_value.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/onnx/idioms.h"
#include "air/tensor/control.h"

namespace air::onnx {
namespace {

NODE_PTR As_vector(TENSOR_BUILDER& build, NODE_PTR tensor) { return build.Reshape(tensor, {tensor.Type().Elements()}); }

// `row` gives the start and the sizes of an item.
NODE_PTR Item_table(TENSOR_BUILDER& build, EXPR length, size_t rank, const std::function<EXPRS(EXPR item)>& row) {
  return build.Compute({length, length.Lift(static_cast<int64_t>(rank) + 1)}, [&](BODY_BUILDER& body, const EXPRS& at) {
    const EXPRS entries = row(at[0]);
    SCALAR value = Value_of(body, entries[0]);
    for (size_t i = 1; i < entries.size(); ++i)
      value = Select(Within_guard(body, at[1] >= static_cast<int64_t>(i)), Value_of(body, entries[i]), value);
    return value;
  });
}

SCALAR Item_size(BODY_BUILDER& body, const SEQUENCE& buffer, EXPR item, size_t axis) {
  return Load_picked(body, buffer.table, {item, item.Lift(static_cast<int64_t>(axis) + 1)});
}

// The element at an offset in an item of this many.
SCALAR Item_element(BODY_BUILDER& body, const SEQUENCE& buffer, EXPR item, EXPR offset, EXPR count) {
  const EXPR starts = buffer.elements.Shape()[0] - count + 1;
  const EXPR start = body.Checked(Load_picked(body, buffer.table, {item, item.Lift(0)}), starts);
  return body.Load(buffer.elements, {start + offset}, starts > 0);
}

// The same where the item's sizes are data. The index is given as numbers, and may lie outside the item.
SCALAR Ragged_element(BODY_BUILDER& body, const SEQUENCE& buffer, EXPR item, const SCALARS& index) {
  SCALAR offset = Literal(body, DTYPE::I64, 0);
  SCALAR is_inside = Literal(body, DTYPE::BOOL, 1);
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const SCALAR size = Item_size(body, buffer, item, axis);
    offset = offset * size + index[axis];
    is_inside = And(is_inside, index[axis] < size);
  }
  const SCALAR position = Load_picked(body, buffer.table, {item, item.Lift(0)}) + offset;
  const SCALAR element =
      Load_picked(body, buffer.elements, {Clamped_index(body, position, buffer.elements.Shape()[0])});
  return Select(is_inside, element, element.Like(0));
}

// A position from 0 to `last`. Without one, `last` itself.
SCALAR Position_in(BODY_BUILDER& body, NODE_PTR position, EXPR length, EXPR last) {
  if (!position) return Value_of(body, last);
  const SCALAR given = Cast(Load_single(body, position), DTYPE::I64);
  return Value_of(body, body.Checked(Select(given < 0, given + Value_of(body, length), given), last + 1));
}

// The size that all items have along a ragged axis.
EXPR Shared_size(TENSOR_BUILDER& build, const SEQUENCE& buffer, size_t axis, const std::string& name) {
  const NODE_PTR size = build.Compute({}, [&](BODY_BUILDER& body, const EXPRS&) {
    const auto extreme = [&](OPCODE fold) {
      return body.Fold(fold, Part(buffer.table.Shape(), 0, 1),
                       [&](const EXPRS& at) { return Item_size(body, buffer, at[0], axis); });
    };
    const SCALAR greatest = extreme(OPCODE::GREATEST);
    return Select(extreme(OPCODE::LEAST) < greatest, greatest.Like(-1), Max(greatest, 0));
  });
  return Measure(build, size, buffer.shape.sizes[axis], name);
}

// `shape` has what the items share.
NODE_PTR Joined_along_ragged(TENSOR_BUILDER& build, const SEQUENCE& buffer, EXPRS shape, size_t axis,
                             const std::string& name) {
  const EXPR length = buffer.table.Shape()[0];
  const NODE_PTR sizes = Picked(build, buffer.table, 1, length.Lift(static_cast<int64_t>(axis) + 1));
  const NODE_PTR ends = Accumulated(build, OPCODE::ADD, sizes, 0);
  const EXPR others = build.Glob().Product(With(shape, axis, length.Lift(1)));
  const EXPR most = others.Constant() && others != 0 ? buffer.elements.Shape()[0] / others : length * shape[axis];
  const EXPR total = shape[axis] = Measure(build, build.Reduce(OPCODE::SUM, sizes, {0}), most, name);
  // An item's number is how many others have ended.
  const NODE_PTR endings = Updated(build, Filled(build, {total + 1}, DTYPE::I64, 0), {length}, 1,
                                   [&](BODY_BUILDER& body, NODE_PTR current, const EXPRS& at) -> PLACEMENT {
                                     const EXPR end = body.Checked(body.Load(ends, at), total + 1);
                                     return {{end}, body.Load(current, {end}) + 1};
                                   });
  const NODE_PTR items = Accumulated(build, OPCODE::ADD, endings, 0);
  const EXPRS inner = Part(shape, axis + 1);
  const EXPR step = build.Glob().Product(inner);
  return build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    const auto offset = [&](size_t from, size_t to) {
      return build.Glob().Tensor_type(DTYPE::U8, Part(shape, from, to)).Offset(Part(index, from, to));
    };
    const EXPR item = body.Checked(body.Load(items, {index[axis]}), length);
    const SCALAR size = Item_size(body, buffer, item, axis);
    const SCALAR row =
        Value_of(body, offset(0, axis)) * size + Value_of(body, index[axis]) - (Load_picked(body, ends, {item}) - size);
    const SCALAR start = Load_picked(body, buffer.table, {item, item.Lift(0)}) + row * Value_of(body, step);
    const EXPR starts = buffer.elements.Shape()[0] - step + 1;
    return body.Load(buffer.elements, {body.Checked(start, starts) + offset(axis + 1, shape.size())}, starts > 0);
  });
}

}  // namespace

ITEM_SHAPE ITEM_SHAPE::Joined(const std::optional<ITEM_SHAPE>& first, const ITEM_SHAPE& second) {
  ITEM_SHAPE both = first.value_or(second);
  if (both.sizes.size() != second.sizes.size())
    Fail("the length of a sequence is known only at run time, so its items need one rank, not {} and {}",
         both.sizes.size(), second.sizes.size());
  for (size_t axis = 0; axis < both.sizes.size(); ++axis) {
    if (both.sizes[axis] == second.sizes[axis] && !second.is_ragged[axis]) continue;
    both.sizes[axis] = Max(both.sizes[axis].Upper_bound(), second.sizes[axis].Upper_bound());
    both.is_ragged[axis] = true;
  }
  return both;
}

ITEM_SHAPE ITEM_SHAPE::Outside(DIM_ID inner) const {
  ITEM_SHAPE seen = *this;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis].Dims().empty() || sizes[axis].Dims().back() < inner) continue;
    seen.sizes[axis] = sizes[axis].Upper_bound();
    seen.is_ragged[axis] = true;
  }
  return seen;
}

SEQUENCE Buffered(TENSOR_BUILDER& build, const SEQUENCE& sequence, const std::optional<ITEM_SHAPE>& like) {
  if (!sequence.Is_list()) return sequence;
  GLOB_SCOPE& glob = build.Glob();
  std::optional<ITEM_SHAPE> shape = like;
  for (const NODE_PTR item : sequence.items) shape = ITEM_SHAPE::Joined(shape, ITEM_SHAPE(item.Shape()));
  if (!shape) Fail("its sequence is empty");
  const EXPR columns = glob.Int(std::ssize(shape->sizes) + 1);
  NODES parts = {Filled(build, {glob.Int(0)}, sequence.dtype, 0)};
  NODES rows = {Filled(build, {glob.Int(0), columns}, DTYPE::I64, 0)};
  EXPR start = glob.Int(0);
  for (const NODE_PTR item : sequence.items) {
    parts.push_back(As_vector(build, item));
    rows.push_back(build.Sizes(DTYPE::I64, {glob.Int(1), columns}, Chained({{start}, item.Shape()})));
    start = start + item.Type().Elements();
  }
  return {sequence.dtype, {}, build.Concat(parts, 0), build.Concat(rows, 0), *shape};
}

SEQUENCE Pieces_of(TENSOR_BUILDER& build, NODE_PTR tensor, size_t axis, EXPR size) {
  const EXPRS from = tensor.Shape();
  const EXPR count = (from[axis] + size - 1) / size;
  const EXPR volume = build.Glob().Product(With(from, axis, size));
  const auto shape_of = [&](EXPR piece) { return With(from, axis, Min(from[axis] - piece * size, size)); };
  // Each piece has room for a whole one.
  const NODE_PTR rows = build.Compute({count, volume}, [&](BODY_BUILDER& body, const EXPRS& at) {
    EXPRS index = Delinearize(at[1], shape_of(at[0]));
    index[axis] = index[axis] + at[0] * size;
    return body.Load(tensor, index, Inside(index, from));
  });
  ITEM_SHAPE shape(With(from, axis, size));
  shape.is_ragged[axis] = from[axis] % size != 0;
  const auto row = [&](EXPR piece) { return Chained({{piece * volume}, shape_of(piece)}); };
  return {tensor.Dtype(), {}, As_vector(build, rows), Item_table(build, count, from.size(), row), shape};
}

SEQUENCE Slices_of(TENSOR_BUILDER& build, NODE_PTR tensor, size_t axis) {
  const NODE_PTR rows = Axis_moved(build, tensor, axis, 0);
  const EXPRS shape = Part(rows.Shape(), 1);
  const auto row = [&](EXPR item) { return Chained({{item * build.Glob().Product(shape)}, shape}); };
  return {tensor.Dtype(),
          {},
          As_vector(build, rows),
          Item_table(build, rows.Shape()[0], shape.size(), row),
          ITEM_SHAPE(shape)};
}

NODE_PTR Item_at(TENSOR_BUILDER& build, const SEQUENCE& buffer, NODE_PTR position, const std::string& name) {
  const auto item = [&](BODY_BUILDER& body) {
    return Data_index(body, position, EXPRS(position.Rank(), build.Glob().Int(0)), buffer.table.Shape()[0]);
  };
  EXPRS shape = buffer.shape.sizes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!buffer.shape.is_ragged[axis]) continue;
    const auto size = [&](BODY_BUILDER& body, const EXPRS&) { return Item_size(body, buffer, item(body), axis); };
    shape[axis] = Measure(build, build.Compute({}, size), shape[axis], name);
  }
  const TYPE_PTR type = build.Glob().Tensor_type(buffer.dtype, shape);
  return build.Compute(shape, [&](BODY_BUILDER& body, const EXPRS& index) {
    return Item_element(body, buffer, item(body), type.Offset(index), type.Elements());
  });
}

SEQUENCE With_item(TENSOR_BUILDER& build, const SEQUENCE& buffer, NODE_PTR item, NODE_PTR position) {
  const EXPRS size = buffer.table.Shape();
  SEQUENCE longer = buffer;
  longer.shape = ITEM_SHAPE::Joined(buffer.shape, ITEM_SHAPE(item.Shape()));
  longer.elements = build.Concat({buffer.elements, As_vector(build, item)}, 0);
  const NODE_PTR row =
      build.Sizes(DTYPE::I64, {size[0].Lift(1), size[1]}, Chained({buffer.elements.Shape(), item.Shape()}));
  const NODE_PTR appended = longer.table = build.Concat({buffer.table, row}, 0);
  if (!position) return longer;
  longer.table = build.Compute(appended.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    const SCALAR own = Value_of(body, at[0]);
    const SCALAR place = Position_in(body, position, size[0], size[0]);
    const SCALAR source = Select(own < place, own, Select(Equal(own, place), Value_of(body, size[0]), own - 1));
    return body.Load(appended, {body.Checked(source, size[0] + 1), at[1]});
  });
  return longer;
}

SEQUENCE Without_item(TENSOR_BUILDER& build, const SEQUENCE& buffer, NODE_PTR position) {
  const EXPR length = buffer.table.Shape()[0];
  build.Glob().Require(length - 1, "an item is erased from an empty sequence");
  SEQUENCE shorter = buffer;
  shorter.table =
      build.Compute(With(buffer.table.Shape(), 0, Max(length - 1, 0)), [&](BODY_BUILDER& body, const EXPRS& at) {
        return Select(Value_of(body, at[0]) < Position_in(body, position, length, length - 1),
                      body.Load(buffer.table, at), body.Load(buffer.table, {at[0] + 1, at[1]}));
      });
  return shorter;
}

NODE_PTR Padded_rows(TENSOR_BUILDER& build, const SEQUENCE& buffer) {
  if (std::ranges::count(buffer.shape.is_ragged, true) == 0) return Joined_items(build, buffer, 0, true, "");
  return build.Compute(Chained({{buffer.table.Shape()[0]}, buffer.shape.sizes}), [&](BODY_BUILDER& body,
                                                                                     const EXPRS& at) {
    return Ragged_element(body, buffer, at[0], Mapped(Part(at, 1), [&](EXPR index) { return Value_of(body, index); }));
  });
}

NODE_PTR Item_shapes(TENSOR_BUILDER& build, const SEQUENCE& buffer) {
  return Sliced(build, buffer.table, 1, build.Glob().Int(1), buffer.table.Shape()[1] - 1);
}

NODE_PTR Joined_items(TENSOR_BUILDER& build, const SEQUENCE& buffer, size_t axis, bool is_new,
                      const std::string& name) {
  EXPRS shape = buffer.shape.sizes;
  for (size_t other = 0; other < shape.size(); ++other) {
    if (buffer.shape.is_ragged[other] && (is_new || other != axis))
      shape[other] = Shared_size(build, buffer, other, name);
  }
  if (!is_new && buffer.shape.is_ragged[axis]) return Joined_along_ragged(build, buffer, shape, axis, name);
  const EXPR length = buffer.table.Shape()[0];
  const TYPE_PTR item = build.Glob().Tensor_type(buffer.dtype, shape);
  const NODE_PTR rows = build.Compute(Chained({{length}, shape}), [&](BODY_BUILDER& body, const EXPRS& at) {
    return Item_element(body, buffer, at[0], item.Offset(Part(at, 1)), item.Elements());
  });
  const NODE_PTR stacked = Axis_moved(build, rows, 0, axis);
  return is_new ? stacked : build.Reshape(stacked, With(shape, axis, length * shape[axis]));
}

}  // namespace air::onnx
