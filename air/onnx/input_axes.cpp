#include "air/onnx/input_axes.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/text.h"

namespace air::onnx {
namespace {

// What converters write for a size that they do not know.
bool Is_placeholder(std::string_view name) {
  constexpr auto WORDS =
      std::to_array<std::string_view>({"none", "null", "-1", "*", "_", "unk", "unknown", "n/a", "any", "dynamic"});
  const auto lower = [](char c) { return static_cast<char>(std::tolower(static_cast<unsigned char>(c))); };
  return std::ranges::any_of(WORDS,
                             [&](std::string_view word) { return std::ranges::equal(word, name, {}, {}, lower); });
}

template <typename MAP>
void Check_names(const MAP& given, const std::set<std::string>& known, std::string_view what) {
  for (const auto& entry : given) {
    if (known.contains(entry.first)) continue;
    const std::string names = Quoted_list(std::vector(known.begin(), known.end()));
    Fail("the model has no {} {}; it has {}", what, Quote(entry.first), known.empty() ? "none" : names);
  }
}

// Under the name of a node's output, a range bounds the sizes that the node measures.
void Drop_bounds(const GRAPH_PROTO& graph, std::map<std::string, RANGE>& ranges) {
  for (const NODE_PROTO& node : graph.nodes) {
    for (const std::string_view output : node.outputs) ranges.erase(std::string(output));
    for (const ATTRIBUTE_PROTO& attribute : node.attributes) {
      for (const GRAPH_PROTO& inner : attribute.graphs) Drop_bounds(inner, ranges);
    }
  }
}

class AXIS_SETTER {
 public:
  AXIS_SETTER(const MODEL_PROTO& model, IMPORT_OPTIONS& options) : _model(model), _options(options) {}

  void Set_shape(VALUE_PROTO& input, const std::vector<int64_t>& shape, const std::vector<std::string>& names) {
    if (!input.shape) input.shape.emplace(shape.size());
    const auto text = [&] {
      size_t axis = 0;
      return Join(shape, ", ", [&](int64_t size) {
        return size >= 0 || axis >= names.size() ? (++axis, std::to_string(size)) : Printable(names[axis++]);
      });
    };
    const auto fits = [](const DIM_PROTO& dim, int64_t size) { return dim.value < 0 || dim.value == size; };
    if (!std::ranges::equal(*input.shape, shape, fits)) {
      const auto declared = [](const DIM_PROTO& dim) {
        return dim.value >= 0 ? std::to_string(dim.value) : dim.param.empty() ? "?" : Printable(dim.param);
      };
      Fail("input {} was given the shape [{}], which does not fit its declared [{}]", Quote(input.name), text(),
           Join(*input.shape, ", ", declared));
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      DIM_PROTO& dim = input.shape->at(axis);
      if (dim.value >= 0) continue;
      if (shape[axis] < 0) {
        if (axis >= names.size() || names[axis].empty())
          Fail("input {} was given the shape [{}]", Quote(input.name), text());
        dim.param = _model.Keep(names[axis]);
        continue;
      }
      const std::string name = Dim_name(input, axis);
      const auto set = _options.dims.find(name);
      if (set != _options.dims.end() && (shape[axis] < set->second.min || shape[axis] > set->second.max)) {
        const auto [min, max] = set->second;
        Fail("input {} was given the shape [{}], but another option has set its dimension {} to {}", Quote(input.name),
             text(), Quote(name), min == max ? std::to_string(min) : fmt::format("{}:{}", min, max));
      }
      dim = {shape[axis], _model.Keep(name)};
      _sizes[name].insert(dim.value);
    }
  }

  void Spread_sizes(bool splits_placeholders) {
    for (const auto& [name, sizes] : _sizes) {
      if (sizes.size() == 1 && !(splits_placeholders && Is_placeholder(name)))
        _options.dims[name] = {*sizes.begin(), *sizes.begin()};
    }
  }

 private:
  const MODEL_PROTO& _model;
  IMPORT_OPTIONS& _options;
  std::map<std::string, std::set<int64_t>> _sizes;
};

}  // namespace

std::string Axis_name(std::string_view input, size_t axis) { return fmt::format("{}_dim{}", input, axis); }

std::string Dim_name(const VALUE_PROTO& input, size_t axis) {
  const std::string_view declared = input.shape.value().at(axis).param;
  return declared.empty() || declared == "?" ? Axis_name(input.name, axis) : std::string(declared);
}

INTERFACE_NAMES::INTERFACE_NAMES(std::span<const VALUE_PROTO> declared) {
  for (const VALUE_PROTO& input : declared) {
    inputs.emplace(input.name);
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      if ((*input.shape)[axis].value >= 0) continue;
      dims.insert(Dim_name(input, axis));
      axes.insert(Axis_name(input.name, axis));
    }
  }
}

void INTERFACE_NAMES::Check(const MODEL_PROTO& model, const IMPORT_OPTIONS& options) const {
  std::map<std::string, RANGE> of_inputs = options.dims;
  std::erase_if(of_inputs, [&](const auto& entry) { return axes.contains(entry.first); });
  for (const auto& entry : options.axis_names) {
    for (const std::string& name : entry.second) of_inputs.erase(name);
  }
  Drop_bounds(model, of_inputs);
  for (const FUNCTION_PROTO& function : model.functions) Drop_bounds(function, of_inputs);
  Check_names(of_inputs, dims, "dimension");
  Check_names(options.shapes, inputs, "input");
  Check_names(options.constants, inputs, "input");
  Check_names(options.offered, inputs, "input");
}

bool Apply_shapes(const MODEL_PROTO& model, std::vector<VALUE_PROTO>& inputs, IMPORT_OPTIONS& options,
                  bool splits_placeholders) {
  AXIS_SETTER setter(model, options);
  std::set<std::string_view> placeholders;
  bool has_repeat = false;
  for (VALUE_PROTO& input : inputs) {
    const std::string name(input.name);
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      DIM_PROTO& dim = input.shape->at(axis);
      const std::string own = Axis_name(name, axis);
      const bool is_repeat = dim.value < 0 && Is_placeholder(dim.param) && !placeholders.insert(dim.param).second;
      has_repeat |= is_repeat;
      if (!options.dims.contains(own) && !(is_repeat && splits_placeholders)) continue;
      if (const auto range = options.dims.find(std::string(dim.param)); range != options.dims.end())
        options.dims.emplace(own, range->second);
      dim.param = model.Keep(own);
    }
    if (options.shapes.contains(name)) setter.Set_shape(input, options.shapes[name], options.axis_names[name]);
    if (options.constants.contains(name)) setter.Set_shape(input, options.constants[name].shape, {});
    // Without a declared shape, the offered value's is the only one there is.
    if (!input.shape && options.offered.contains(name)) setter.Set_shape(input, options.offered[name].shape, {});
  }
  setter.Spread_sizes(splits_placeholders);
  return has_repeat;
}

}  // namespace air::onnx
