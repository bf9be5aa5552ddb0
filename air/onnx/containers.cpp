#include "air/onnx/containers.h"

#include "air/base/text.h"
#include "air/onnx/idioms.h"

namespace air::onnx {
namespace {

std::string Part_name(const VALUE_PROTO& whole, const auto& part) { return fmt::format("{}.{}", whole.name, part); }

bool Names_input(const IMPORT_OPTIONS& options, const std::string& name) {
  return options.shapes.contains(name) || options.offered.contains(name) || options.constants.contains(name);
}

// Takes the value that was given for a tensor which only says what there is.
std::optional<int64_t> Given_count(IMPORT_OPTIONS& options, const std::string& name) {
  options.constants.insert(options.offered.extract(name));
  const auto given = options.constants.find(name);
  if (given == options.constants.end()) return std::nullopt;
  if (given->second.Elements() != 1 || Is_float(given->second.dtype))
    Fail("{} must be one integer or bool, but is {}", Quote(name), given->second.Type_text());
  return given->second.At(0).integer;
}

void Add_sequence(const MODEL_PROTO& model, VALUE_PROTO content, IMPORT_OPTIONS& options,
                  std::vector<VALUE_PROTO>& inputs) {
  const std::optional<int64_t> length = Given_count(options, Part_name(content, "length"));
  options.constants.erase(Part_name(content, "length"));
  int64_t items = 0;
  for (; Names_input(options, Part_name(content, items)); ++items) {
    VALUE_PROTO& item = inputs.emplace_back(content);
    item.name = model.Keep(Part_name(content, items));
    for (size_t axis = 0; item.shape && axis < item.shape->size(); ++axis) item.shape->at(axis).param = {};
  }
  if (length.value_or(items) != items) Fail("input {} has {} items, not {}", Quote(content.name), items, *length);
  if (items > 0 || length) return;
  if (content.shape)
    content.shape->insert(content.shape->begin(), {-1, model.Keep(fmt::format("{}_length", content.name))});
  inputs.push_back(content);
}

}  // namespace

std::vector<VALUE_PROTO> Tensor_inputs(const MODEL_PROTO& model, IMPORT_OPTIONS& options) {
  std::vector<VALUE_PROTO> inputs;
  for (VALUE_PROTO input : model.inputs) {
    input.is_tensor |= input.key_type == 0 && input.elem_type != 0;
    if (input.is_tensor && input.is_optional) {
      const std::string flag = Part_name(input, "present");
      const bool has_content =
          options.offered.contains(std::string(input.name)) || options.offered.contains(Part_name(input, 0));
      if (has_content) options.offered.emplace(flag, From_list(DTYPE::BOOL, INTS{1}, true));
      inputs.push_back({model.Keep(flag), true, Data_type_of(DTYPE::BOOL), std::vector<DIM_PROTO>(), {}});
      if (Given_count(options, flag) == 0) continue;
    }
    input.is_tensor&& input.is_sequence ? Add_sequence(model, input, options, inputs) : inputs.push_back(input);
  }
  return inputs;
}

VALUE Container_input(TENSOR_BUILDER& build, const VALUE_PROTO& input,
                      const std::function<NODE_PTR(const std::string&)>& find) {
  VALUE value(find(std::string(input.name)), SMALL_TYPE::Of(input.elem_type));
  if (input.is_sequence) {
    SEQUENCE list{Dtype_of(input.elem_type)};
    while (const NODE_PTR item = find(Part_name(input, list.items.size()))) list.items.push_back(item);
    value = VALUE(value.tensor ? Slices_of(build, value.tensor, Axis(0, value.tensor.Rank())) : list);
  }
  if (input.is_optional) value.is_present = find(Part_name(input, "present"));
  return value;
}

NODES Build_results(TENSOR_BUILDER& build, const VALUE_PROTO& output, const VALUE& value) {
  NODES results;
  const auto add = [&](std::string_view name, NODE_PTR tensor, std::string_view part) {
    const SYM_PTR sym = results.emplace_back(build.Result(name, tensor)).Sym();
    if (part.empty()) return sym;
    sym.Set_attr(WHOLE_KEY, output.name);
    sym.Set_attr(PART_KEY, part);
    return sym;
  };
  const bool is_optional = output.is_optional || (value.is_present && !output.is_tensor && !output.is_sequence) ||
                           (!value.tensor && !value.sequence);
  if (value.tensor) {
    const SYM_PTR sym = add(output.name, value.tensor, value.labels ? "map" : "");
    if (value.small_type != nullptr) sym.Set_attr(TYPE_KEY, value.small_type->name);
    if (value.labels) {
      const HOST_TENSOR labels{DTYPE::I64, {}, value.labels.Constant()};
      INTS keys(labels.Elements());
      for (size_t i = 0; i < keys.size(); ++i) keys[i] = labels.At(i).integer;
      sym.Set_attr_array<int64_t>(LABELS_KEY, keys);
    }
  } else if (value.sequence && !value.sequence->Is_list()) {
    add(output.name, Padded_rows(build, *value.sequence), "rows");
    if (std::ranges::count(value.sequence->shape.is_ragged, true) > 0)
      add(Part_name(output, "shapes"), Item_shapes(build, *value.sequence), "shapes");
  } else if (value.sequence) {
    for (const NODE_PTR item : value.sequence->items) add(Part_name(output, results.size()), item, "item");
    if (results.empty()) add(output.name, Filled(build, {build.Glob().Int(0)}, value.sequence->dtype, 0), "rows");
  }
  if (is_optional) {
    const NODE_PTR flag = value.is_present ? value.is_present : build.Constant(DTYPE::BOOL, 1);
    add(Part_name(output, "present"), flag, "present");
  }
  return results;
}

}  // namespace air::onnx
