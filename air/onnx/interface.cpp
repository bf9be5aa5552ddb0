#include "air/onnx/interface.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/onnx/tensor_reader.h"

namespace air::onnx {
namespace {

std::string Dim_name(const VALUE_PROTO& input, size_t axis, const DIM_PROTO& dim) {
  return dim.param.empty() || dim.param == "?" ? fmt::format("{}_dim{}", input.name, axis) : std::string(dim.param);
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

// A shape that the user gives for an input also fixes the dimensions that it names, wherever else they appear.
void Fix_dims(const VALUE_PROTO& input, const std::vector<int64_t>& shape, std::map<std::string, RANGE>& dims) {
  if (!input.shape) return;
  bool fits = input.shape->size() == shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    const DIM_PROTO& dim = (*input.shape)[axis];
    RANGE declared{dim.value, dim.value};
    if (dim.value < 0) declared = dims.try_emplace(Dim_name(input, axis, dim), RANGE{0, DIM_DATA::LIMIT}).first->second;
    fits = declared.min <= shape[axis] && shape[axis] <= declared.max;
    if (!fits && dim.value < 0) {
      Fail("input {} was given the shape [{}], but another option has set its dimension {} to {}", Quote(input.name),
           Join(shape), Quote(Dim_name(input, axis, dim)),
           declared.min == declared.max ? std::to_string(declared.min)
                                        : fmt::format("{}:{}", declared.min, declared.max));
    }
    if (dim.value < 0) dims[Dim_name(input, axis, dim)] = {shape[axis], shape[axis]};
  }
  if (fits) return;
  const auto text = [](const DIM_PROTO& dim) {
    return dim.value >= 0 ? std::to_string(dim.value) : dim.param.empty() ? "?" : Printable(dim.param);
  };
  Fail("input {} was given the shape [{}], which does not fit its declared [{}]", Quote(input.name), Join(shape),
       Join(*input.shape, ", ", text));
}

}  // namespace

INTERFACE_NAMES::INTERFACE_NAMES(const MODEL_PROTO& model) {
  for (const VALUE_PROTO& input : model.inputs) {
    inputs.emplace(input.name);
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      if ((*input.shape)[axis].value < 0) dims.insert(Dim_name(input, axis, (*input.shape)[axis]));
    }
  }
}

INTERFACE::INTERFACE(const MODEL_PROTO& model, IMPORT_OPTIONS options) : _options(std::move(options)) {
  for (const TENSOR_PROTO& tensor : model.initializers) _defaults.insert(tensor.name);
  for (const SPARSE_PROTO& tensor : model.sparse_initializers) _defaults.insert(tensor.values.name);
  const INTERFACE_NAMES names(model);
  std::map<std::string, RANGE> of_inputs = _options.dims;
  Drop_bounds(model, of_inputs);
  for (const FUNCTION_PROTO& function : model.functions) Drop_bounds(function, of_inputs);
  Check_names(of_inputs, names.dims, "dimension");
  Check_names(_options.shapes, names.inputs, "input");
  Check_names(_options.constants, names.inputs, "input");
  Check_names(_options.offered, names.inputs, "input");

  for (const VALUE_PROTO& input : model.inputs) {
    const std::string name(input.name);
    for (auto* values : {&_options.constants, &_options.offered}) {
      const auto given = values->find(name);
      if (given == values->end() || !input.is_tensor) continue;
      for (const DTYPE dtype : {DTYPE::I32, DTYPE::I64, DTYPE::F32, DTYPE::F64}) {
        const auto converted =
            Data_type_of(dtype) == input.elem_type ? As_sibling_type(given->second, dtype) : std::nullopt;
        if (!converted) continue;
        _conversions[name] =
            fmt::format("input {} is {}; taking it as {}", Quote(name), Name_of(given->second.dtype), Name_of(dtype));
        given->second = *converted;
      }
    }
    if (Has_default(name)) Take_offers({name});
    if (const auto shape = _options.shapes.find(name); shape != _options.shapes.end())
      Fix_dims(input, shape->second, _options.dims);
    if (const HOST_TENSOR* constant = Constant(name)) Fix_dims(input, constant->shape, _options.dims);
    // Without a declared shape, the offered value's is the only one there is.
    const auto offer = _options.offered.find(name);
    if (!input.shape && offer != _options.offered.end()) _options.shapes.emplace(name, offer->second.shape);
  }
}

const HOST_TENSOR* INTERFACE::Constant(std::string_view input) const {
  const auto found = _options.constants.find(std::string(input));
  return found == _options.constants.end() ? nullptr : &found->second;
}

TYPE_PTR INTERFACE::Declare(GLOB_SCOPE& glob, const VALUE_PROTO& input) const {
  if (!input.is_tensor) Fail("it is not a tensor; sequences, maps and optionals are not supported");
  const DTYPE dtype = Dtype_of(input.elem_type);
  if (const HOST_TENSOR* constant = Constant(input.name)) {
    if (const auto conversion = _conversions.find(std::string(input.name));
        conversion != _conversions.end() && _options.tags.warn)
      _options.tags.warn(conversion->second);
    if (constant->dtype != dtype) Fail("it takes {}, but was given {}", Name_of(dtype), constant->Type_text());
    return glob.Tensor_type(dtype, glob.Ints(constant->shape));
  }
  if (const auto given = _options.shapes.find(std::string(input.name));
      given != _options.shapes.end() && !input.shape) {
    return glob.Tensor_type(dtype, glob.Ints(given->second));
  }
  if (!input.shape) Fail("it has no declared shape; give one with --shape");
  EXPRS shape;
  for (const DIM_PROTO& dim : *input.shape) {
    const std::string name = Dim_name(input, shape.size(), dim);
    shape.push_back(dim.value >= 0 ? glob.Int(dim.value) : Dimension(glob, name));
    if (dim.value < 0) glob.Alias_dim(name, shape.back());
  }
  return glob.Tensor_type(dtype, shape);
}

EXPR INTERFACE::Dimension(GLOB_SCOPE& glob, std::string name) const {
  while (_aliases.contains(name)) name = _aliases.at(name);
  for (size_t i = 0; i < glob.Dims().size(); ++i) {
    if (glob.Dims()[i].name == name) return glob.Dim(DIM_ID(i));
  }
  const auto range = _options.dims.find(name);
  if (range == _options.dims.end()) return glob.New_dim({name});
  const auto [min, max] = range->second;
  return min == max ? glob.Int(min) : glob.New_dim({name, min, max});
}

RANGE& INTERFACE::Range(const std::string& dim) {
  return _options.dims.try_emplace(dim, RANGE{0, DIM_DATA::LIMIT}).first->second;
}

bool INTERFACE::Learn_from(GLOB_SCOPE& glob) {
  const std::vector<REQUIREMENT>& facts = glob.Requirements();
  bool has_learnt = false;
  for (const REQUIREMENT& fact : facts) {
    if (fact.nonnegative.Is_measured()) continue;
    const auto dims = fact.nonnegative.Dims();
    const EXPR first = glob.Dim(dims[0]);
    const std::string& name = glob.Dims()[dims[0].Value()].name;
    RANGE& range = Range(name);
    if (dims.size() == 1) {
      // min(n, limit) >= n comes of slicing a table of positions.
      const int64_t limit = (fact.nonnegative + first).Range().max;
      if (limit >= range.max || limit < range.min || fact.nonnegative != Min(first, limit) - first) continue;
      range.max = limit;
      has_learnt = true;
    } else if (fact.nonnegative == first - glob.Dim(dims[1]) &&
               std::ranges::any_of(facts,
                                   [&](const REQUIREMENT& other) { return other.nonnegative == -fact.nonnegative; })) {
      const std::string& alias = glob.Dims()[dims[1].Value()].name;
      if (!_aliases.emplace(alias, name).second) continue;
      range = {std::max(range.min, Range(alias).min), std::min(range.max, Range(alias).max)};
      has_learnt = true;
    }
  }
  return has_learnt;
}

int64_t INTERFACE::Bound_of(const std::string& tensor) const {
  const auto range = _options.dims.find(tensor);
  return range == _options.dims.end() ? DIM_DATA::LIMIT : range->second.max;
}

bool INTERFACE::Has_offers(const std::vector<std::string>& inputs) const {
  return !inputs.empty() &&
         std::ranges::all_of(inputs, [&](const std::string& name) { return _options.offered.contains(name); });
}

bool INTERFACE::Take_offers(const std::vector<std::string>& inputs) {
  if (!Has_offers(inputs)) return false;
  for (const std::string& name : inputs) _options.constants.emplace(name, _options.offered.at(name));
  return true;
}

}  // namespace air::onnx
