#include "air/onnx/call.h"

#include <algorithm>
#include <ranges>

#include "air/base/text.h"
#include "air/onnx/idioms.h"
#include "air/tensor/evaluate.h"

namespace air::onnx {

NODE_PTR ONNX_CALL::As(std::string_view name, const NODES& inputs) const {
  ONNX_CALL call = With_inputs(inputs);
  return _context.Operators().at(name)(call);
}

NODE_PTR ONNX_CALL::Input(size_t position, size_t rank) const {
  const NODE_PTR input = Input(position);
  if (input.Rank() != rank) Fail("input {} must have rank {}, but is {}", position, rank, input.Type().Text());
  return input;
}

NODE_PTR ONNX_CALL::Input(size_t position) const {
  if (!Has_input(position)) Fail("input {} is missing", position);
  const VALUE& value = _inputs[position];
  if (value.labels) Fail("a ZipMap's result can only be an output of the model");
  if (!value.tensor)
    Fail("input {} must be a tensor, but is {}", position, value.sequence ? "a sequence" : "an empty optional");
  return value.tensor;
}

const SEQUENCE& ONNX_CALL::Sequence(size_t position) const {
  if (!Has_input(position) || !_inputs[position].sequence) Fail("input {} must be a sequence", position);
  return *_inputs[position].sequence;
}

QUANTISED ONNX_CALL::Levels(size_t position) const {
  NODES views;
  NODE_PTR tensor = Input(position);
  for (; !_context.Dequantised()[tensor.Id()].levels; tensor = tensor.Operand(0)) {
    constexpr size_t MAX_VIEWS = 8;
    if (!tensor.Is(OPCODE::MAP) || !BODY(tensor.Func()).Is_view() || views.size() == MAX_VIEWS) return {};
    views.push_back(tensor);
  }
  QUANTISED found = _context.Dequantised()[tensor.Id()];
  if (!views.empty() && !found.Known_parameters()) return {};
  std::ranges::reverse(views);
  for (const NODE_PTR view : views) {
    found.levels = Builder().Compute(view.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
      const auto load = [&](NODE_PTR, const EXPRS& at, const EXPRS&) { return body.Load(found.levels, at); };
      return SPLICE(body, view, load).Element(index);
    });
  }
  return found;
}

NODE_PTR ONNX_CALL::Dequantised(const QUANTISED& tensor) const {
  const NODE_PTR real = Plus(Builder(), Times(Builder(), Centred(Builder(), tensor), tensor.scale), tensor.bias);
  _context.Dequantised()[real.Id()] = tensor;
  return real;
}

NODES ONNX_CALL::Inputs() const {
  NODES tensors;
  while (tensors.size() < std::max<size_t>(_inputs.size(), 1)) tensors.push_back(Input(tensors.size()));
  return tensors;
}

EXPRS ONNX_CALL::Sizes(size_t position) const {
  const NODE_PTR input = Input(position);
  if (Is_float(input.Dtype()))
    Fail("input {} must hold integers, but is {}", Quote(Input_name(position)), input.Type().Text());
  if (const auto known = _context.Measured_sizes(input)) return *known;
  const HOST_TENSOR tensor = Constant(position);
  EXPRS sizes;
  for (size_t i = 0; i < tensor.Elements(); ++i) sizes.push_back(Glob().Int(tensor.At(i).integer));
  return sizes;
}

EXPR ONNX_CALL::Size(size_t position) const {
  if (Input(position).Type().Elements() != 1)
    Fail("input {} must be one number, but is {}", position, Input(position).Type().Text());
  return Sizes(position)[0];
}

bool ONNX_CALL::Has_sizes(size_t position) const {
  const NODE_PTR input = Input(position);
  return input.Is(OPCODE::CONSTANT) || _context.Known_sizes(input) || _context.Can_bind(input);
}

INTS ONNX_CALL::Constant_ints(size_t position) const {
  return Mapped(Sizes(position), [&](EXPR size) {
    if (!size.Constant()) throw NOT_CONSTANT(Input(position), Input_name(position));
    return *size.Constant();
  });
}

HOST_TENSOR ONNX_CALL::Constant(size_t position) const {
  const NODE_PTR input = Input(position);
  if (!input.Is(OPCODE::CONSTANT)) throw NOT_CONSTANT(input, Input_name(position));
  return {input.Dtype(), Concrete_shape(input.Type(), {}), input.Constant()};
}

std::optional<EXPRS> ONNX_CALL::Sizes(std::string_view attribute, size_t position) const {
  if (Attribute(attribute) != nullptr) return Glob().Ints(Ints(attribute, {}));
  return Has_input(position) ? std::optional(Sizes(position)) : std::nullopt;
}

std::optional<INTS> ONNX_CALL::Constant_ints(std::string_view attribute, size_t position) const {
  if (Attribute(attribute) != nullptr) return Ints(attribute, {});
  return Has_input(position) ? std::optional(Constant_ints(position)) : std::nullopt;
}

const ATTRIBUTE_PROTO* ONNX_CALL::Attribute(std::string_view name) const {
  const auto found = std::ranges::find(_node.attributes, name, &ATTRIBUTE_PROTO::name);
  return found == _node.attributes.end() ? nullptr : &*found;
}

const ATTRIBUTE_PROTO* ONNX_CALL::Typed(std::string_view name, ATTRIBUTE_PROTO::TYPE type,
                                        std::string_view described) const {
  const ATTRIBUTE_PROTO* found = Attribute(name);
  // The first version of the format had no types.
  if (found != nullptr && found->type != type && found->type != ATTRIBUTE_PROTO::TYPE::UNDEFINED)
    Fail("its attribute {} must be {}", name, described);
  return found;
}

int64_t ONNX_CALL::Int(std::string_view name) const {
  if (Attribute(name) == nullptr) Fail("the attribute {} is missing", name);
  return Int(name, 0);
}

int64_t ONNX_CALL::Int(std::string_view name, int64_t absent) const {
  const ATTRIBUTE_PROTO* found = Typed(name, ATTRIBUTE_PROTO::TYPE::INT, "an integer");
  return found != nullptr ? found->i : absent;
}

double ONNX_CALL::Float(std::string_view name, double absent) const {
  const ATTRIBUTE_PROTO* found = Typed(name, ATTRIBUTE_PROTO::TYPE::FLOAT, "a float");
  return found != nullptr ? found->f : absent;
}

INTS ONNX_CALL::Ints(std::string_view name, const INTS& absent) const {
  const ATTRIBUTE_PROTO* found = Typed(name, ATTRIBUTE_PROTO::TYPE::INTS, "a list of integers");
  return found != nullptr ? found->ints : absent;
}

int64_t ONNX_CALL::Count(std::string_view name, std::optional<int64_t> absent) const {
  const int64_t count = absent ? Int(name, *absent) : Int(name);
  if (count < 1 || count > DIM_DATA::LIMIT) Fail("its {} must be from 1 to {}, not {}", name, DIM_DATA::LIMIT, count);
  return count;
}

std::vector<double> ONNX_CALL::Floats(std::string_view name) const {
  const ATTRIBUTE_PROTO* found = Typed(name, ATTRIBUTE_PROTO::TYPE::FLOATS, "a list of floats");
  return found != nullptr ? found->floats : std::vector<double>();
}

std::vector<std::string_view> ONNX_CALL::Strings(std::string_view name) const {
  const ATTRIBUTE_PROTO* found = Typed(name, ATTRIBUTE_PROTO::TYPE::STRINGS, "a list of strings");
  return found != nullptr ? found->strings : std::vector<std::string_view>();
}

std::string_view ONNX_CALL::Choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string_view choice = String(name, *choices.begin());
  if (std::ranges::count(choices, choice) == 0) Fail("its {} {} is none of {}", name, Quote(choice), Join(choices));
  return choice;
}

const GRAPH_PROTO& ONNX_CALL::Graph(std::string_view name) const {
  if (Attribute(name) == nullptr || Attribute(name)->graphs.size() != 1) Fail("the graph {} is missing", name);
  return Attribute(name)->graphs[0];
}

std::string_view ONNX_CALL::String(std::string_view name, std::string_view absent) const {
  const ATTRIBUTE_PROTO* found = Typed(name, ATTRIBUTE_PROTO::TYPE::STRING, "a string");
  return found != nullptr ? found->s : absent;
}

NODE_PTR Give(ONNX_CALL& call, const VALUES& outputs) {
  if (outputs.empty()) Fail("it has no outputs");
  for (size_t i = 0; i < outputs.size(); ++i) call.Set_output(i, outputs[i]);
  return outputs[0].tensor;
}

NODES Plain_tensors(const VALUES& values) {
  return Mapped(values, [](const VALUE& value) {
    if (!value.tensor || value.small_type != nullptr || value.labels)
      Fail("its graph must give a plain tensor for each round");
    return value.tensor;
  });
}

size_t Axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) Fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

INTS Axes(INTS axes, size_t rank) {
  for (int64_t& axis : axes) axis = static_cast<int64_t>(Axis(axis, rank));
  std::sort(axes.begin(), axes.end());
  if (std::adjacent_find(axes.begin(), axes.end()) != axes.end()) Fail("the axes [{}] repeat one", Join(axes));
  return axes;
}

INTS Axes_from(size_t first, size_t rank) {
  INTS axes;
  for (size_t axis = first; axis < rank; ++axis) axes.push_back(static_cast<int64_t>(axis));
  return axes;
}

}  // namespace air::onnx
