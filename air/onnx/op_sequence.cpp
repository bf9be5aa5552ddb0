// Sequences and optionals.
#include "air/onnx/idioms.h"
#include "air/onnx/loop.h"

namespace air::onnx {
namespace {

NODE_PTR Give_sequence(ONNX_CALL& call, SEQUENCE sequence) {
  call.Set_output(0, VALUE(std::move(sequence)));
  return {};
}

NODE_PTR Item_for(const SEQUENCE& sequence, NODE_PTR item) {
  if (item.Dtype() != sequence.dtype)
    Fail("a sequence of {} cannot take {}", Name_of(sequence.dtype), item.Type().Text());
  return item;
}

// The place in a list, if it is known. An absent one is the last of the `places`.
std::optional<ptrdiff_t> Known_place(ONNX_CALL& call, size_t position, int64_t places) {
  const SEQUENCE& sequence = call.Sequence(0);
  if (call.Has_input(position) &&
      (call.Input(position).Type().Elements() != 1 || !Is_signed(call.Input(position).Dtype())))
    Fail("its position must be one integer, but is {}", call.Input(position).Type().Text());
  if (!sequence.Is_list() ||
      (call.Has_input(position) && !(call.Has_sizes(position) && call.Size(position).Constant())))
    return std::nullopt;
  const int64_t given = call.Has_input(position) ? call.Constant_ints(position)[0] : places - 1;
  const int64_t place = given < 0 ? given + std::ssize(sequence.items) : given;
  if (place < 0 || place >= places)
    Fail("position {} is out of range for a sequence of {}", given, sequence.items.size());
  return place;
}

NODE_PTR Import_sequence_empty(ONNX_CALL& call) { return Give_sequence(call, {Dtype_of(call.Int("dtype", 1))}); }

NODE_PTR Import_sequence_construct(ONNX_CALL& call) {
  SEQUENCE sequence{call.Input(0).Dtype()};
  for (const NODE_PTR item : call.Inputs()) sequence.items.push_back(Item_for(sequence, item));
  return Give_sequence(call, sequence);
}

NODE_PTR Import_sequence_length(ONNX_CALL& call) {
  return call.Builder().Sizes(DTYPE::I64, {}, {call.Sequence(0).Length(call.Glob())});
}

NODE_PTR Import_sequence_at(ONNX_CALL& call) {
  const SEQUENCE& sequence = call.Sequence(0);
  const NODE_PTR position = call.Input(1);
  if (const auto place = Known_place(call, 1, std::ssize(sequence.items))) return sequence.items.begin()[*place];
  return Item_at(call.Builder(), Buffered(call.Builder(), sequence), position, call.Context().Size_name());
}

SEQUENCE Appended(TENSOR_BUILDER& build, SEQUENCE sequence, NODE_PTR item) {
  if (!sequence.Is_list()) return With_item(build, sequence, item, {});
  sequence.dtype = item.Dtype();
  sequence.items.push_back(item);
  return sequence;
}

NODE_PTR Import_sequence_insert(ONNX_CALL& call) {
  SEQUENCE sequence = call.Sequence(0);
  const NODE_PTR item = Item_for(sequence, call.Input(1));
  if (const auto place = Known_place(call, 2, std::ssize(sequence.items) + 1)) {
    sequence.items.insert(sequence.items.begin() + *place, item);
    return Give_sequence(call, sequence);
  }
  sequence = Buffered(call.Builder(), sequence, ITEM_SHAPE(item.Shape()));
  return Give_sequence(call, With_item(call.Builder(), sequence, item, call.Optional(2)));
}

NODE_PTR Import_sequence_erase(ONNX_CALL& call) {
  SEQUENCE sequence = call.Sequence(0);
  const auto place = Known_place(call, 1, std::ssize(sequence.items));
  if (!place)
    return Give_sequence(call, Without_item(call.Builder(), Buffered(call.Builder(), sequence), call.Optional(1)));
  sequence.items.erase(sequence.items.begin() + *place);
  return Give_sequence(call, sequence);
}

NODE_PTR Import_split_to_sequence(ONNX_CALL& call) {
  constexpr int64_t MAX_LISTED = 1024;
  TENSOR_BUILDER& build = call.Builder();
  const NODE_PTR x = call.Input(0);
  const size_t axis = Axis(call.Int("axis", 0), x.Rank());
  const EXPR total = x.Shape()[axis];
  const bool drops_axis = !call.Has_input(1) && call.Int("keepdims", 1) == 0;
  EXPRS sizes;
  if (call.Has_input(1) && call.Input(1).Rank() > 0) {
    Fixed(call.Input(1, 1).Shape()[0], "the number of its pieces");
    sizes = call.Sizes(1);
  } else {
    const EXPR size = call.Has_input(1) ? call.Size(1) : total.Lift(1);
    call.Glob().Require(size - 1, "its pieces must not be empty");
    const int64_t count = ((total + size - 1) / size).Constant().value_or(MAX_LISTED + 1);
    if (count > MAX_LISTED)
      return Give_sequence(call, drops_axis ? Slices_of(build, x, axis) : Pieces_of(build, x, axis, size));
    for (int64_t i = 0; i < count; ++i) sizes.push_back(i + 1 < count ? size : total - size * i);
  }
  const auto complaint = [&] { return fmt::format("cannot split {} into {}", total.Text(), Shape_text(sizes)); };
  EXPRS starts = {total.Lift(0)};
  for (const EXPR size : sizes) {
    if (!size.Is_nonnegative()) call.Glob().Require(size, complaint());
    starts.push_back(starts.back() + size);
  }
  build.Unify(starts.back(), total, complaint);
  SEQUENCE sequence{x.Dtype()};
  for (size_t i = 0; i < sizes.size(); ++i)
    sequence.items.push_back(drops_axis ? Picked(build, x, axis, starts[i])
                                        : Sliced(build, x, axis, starts[i], sizes[i]));
  return Give_sequence(call, sequence);
}

NODE_PTR Import_concat_from_sequence(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const SEQUENCE& sequence = call.Sequence(0);
  const bool is_new = call.Int("new_axis", 0) != 0;
  if (sequence.Length(call.Glob()) == 0) Fail("its sequence is empty");
  const size_t rank = sequence.Is_list() ? sequence.items[0].Rank() : sequence.shape.sizes.size();
  const size_t axis = Axis(call.Int("axis"), rank + (is_new ? 1 : 0));
  if (!sequence.Is_list()) return Joined_items(build, sequence, axis, is_new, call.Context().Size_name());
  const auto with_axis = [&](NODE_PTR item) {
    return build.Reshape(item, Chained({Part(item.Shape(), 0, axis), {call.Glob().Int(1)}, Part(item.Shape(), axis)}));
  };
  return build.Concat(is_new ? Mapped(sequence.items, with_axis) : sequence.items, axis);
}

NODE_PTR Import_sequence_map(ONNX_CALL& call) {
  TENSOR_BUILDER& build = call.Builder();
  const GRAPH_PROTO& body = call.Graph("body");
  const EXPR length = call.Sequence(0).Length(call.Glob());
  const auto step = [&](EXPR item, const VALUES& results) -> ROUND {
    VALUES inputs = call.Values();
    for (VALUE& input : inputs) {
      if (!input.sequence) continue;
      build.Unify(input.sequence->Length(call.Glob()), length, [] { return "its sequences differ in length"; });
      ONNX_CALL pick = call.With_values({input, build.Sizes(DTYPE::I64, {}, {item})});
      input = Import_sequence_at(pick);
    }
    const NODES outputs = Plain_tensors(call.Context().Import_graph(body, inputs, item));
    ROUND round;
    for (size_t i = 0; i < outputs.size(); ++i)
      round.next.emplace_back(Appended(build, *results[i].sequence, outputs[i]));
    return round;
  };
  const auto empty = [&](const VALUE_PROTO& output) {
    return VALUE(SEQUENCE{output.elem_type == 0 ? call.Sequence(0).dtype : Dtype_of(output.elem_type)});
  };
  VALUES results = Mapped(body.outputs, empty);
  if (call.Sequence(0).Is_list()) {
    for (int64_t i = 0; length != i; ++i) results = step(length.Lift(i), results).next;
  } else {
    results = Run_loop(call.Context(), {length}, results, step).carried;
  }
  return Give(call, results);
}

NODE_PTR Import_optional(ONNX_CALL& call) {
  VALUE value = call.Has_input(0) ? call.Values()[0] : VALUE();
  value.is_present = call.Builder().Constant(DTYPE::BOOL, call.Has_input(0) ? 1 : 0);
  return Give(call, {value});
}

NODE_PTR Import_optional_has_element(ONNX_CALL& call) {
  const NODE_PTR is_present = call.Has_input(0) ? call.Values()[0].is_present : NODE_PTR();
  return is_present ? is_present : call.Builder().Constant(DTYPE::BOOL, call.Has_input(0) ? 1 : 0);
}

NODE_PTR Import_optional_get_element(ONNX_CALL& call) {
  if (!call.Has_input(0)) Fail("input 0 is missing");
  VALUE value = call.Values()[0];
  if (value.is_present)
    call.Context().Require_truth(std::exchange(value.is_present, {}), true, "its optional has no value");
  return Give(call, {value});
}

}  // namespace

OPERATORS Sequence_operators() {
  return {
      {"ConcatFromSequence", Import_concat_from_sequence},
      {"Optional", Import_optional},
      {"OptionalGetElement", Import_optional_get_element},
      {"OptionalHasElement", Import_optional_has_element},
      {"SequenceAt", Import_sequence_at},
      {"SequenceConstruct", Import_sequence_construct},
      {"SequenceEmpty", Import_sequence_empty},
      {"SequenceErase", Import_sequence_erase},
      {"SequenceInsert", Import_sequence_insert},
      {"SequenceLength", Import_sequence_length},
      {"SequenceMap", Import_sequence_map},
      {"SplitToSequence", Import_split_to_sequence},
  };
}

}  // namespace air::onnx
