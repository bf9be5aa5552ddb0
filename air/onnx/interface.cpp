#include "air/onnx/interface.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/base/text.h"
#include "air/onnx/containers.h"
#include "air/onnx/tensor_reader.h"

namespace air::onnx {

INTERFACE::INTERFACE(const MODEL_PROTO& model, IMPORT_OPTIONS options, bool is_relaxed)
    : _options(std::move(options)), _inputs(Tensor_inputs(model, _options)), _is_relaxed(is_relaxed) {
  for (const TENSOR_PROTO& tensor : model.initializers) _defaults.insert(tensor.name);
  for (const SPARSE_PROTO& tensor : model.sparse_initializers) _defaults.insert(tensor.values.name);
  INTERFACE_NAMES(_inputs).Check(model, _options);
  Convert_given_values();
  for (const VALUE_PROTO& input : _inputs) {
    if (Has_default(input.name)) Take_offers({std::string(input.name)});
  }
  _could_relax = Apply_shapes(model, _inputs, _options, is_relaxed);
  _facts.ranges = _options.dims;
}

void INTERFACE::Convert_given_values() {
  for (const VALUE_PROTO& input : _inputs) {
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
  }
}

const HOST_TENSOR* INTERFACE::Constant(std::string_view input) const {
  const auto found = _options.constants.find(std::string(input));
  return found == _options.constants.end() ? nullptr : &found->second;
}

void INTERFACE::Warn(const std::string& message) const {
  if (_options.tags.warn) _options.tags.warn(message);
}

void INTERFACE::List_dims_of(GLOB_SCOPE& strict) {
  std::map<std::string_view, const VALUE_PROTO*> declared;
  for (const VALUE_PROTO& input : _inputs) declared[input.name] = &input;
  _listed_names.resize(strict.Given_dims().size());
  for (const NODE_PTR param : strict.Entry().Nodes(OPCODE::PARAM)) {
    for (size_t axis = 0; axis < param.Rank(); ++axis) {
      const EXPR size = param.Shape()[axis];
      const size_t dim = size.As_dim() ? size.As_dim().Value() : 0;
      _strict_sizes[{std::string(param.Sym().Name()), axis}] = {size.Constant(), dim};
      if (size.As_dim() && _listed_names[dim].empty())
        _listed_names[dim] = Dim_name(*declared.at(param.Sym().Name()), axis);
    }
  }
}

void INTERFACE::Begin(GLOB_SCOPE& glob) {
  _listed = Mapped(_listed_names, [&](const std::string& name) { return Dimension(glob, name, {}); });
}

EXPR INTERFACE::Usual_size(GLOB_SCOPE& glob, const PLACE& place) const {
  if (_strict_sizes.empty()) return {};
  const auto found = _strict_sizes.find(place);
  if (found == _strict_sizes.end()) return glob.Int(1);
  return found->second.number ? glob.Int(*found->second.number) : _listed[found->second.dim];
}

TYPE_PTR INTERFACE::Declare(GLOB_SCOPE& glob, const VALUE_PROTO& input) const {
  if (!input.is_tensor) Fail("it is not a tensor, or a sequence or an optional of those; maps are not supported");
  const DTYPE dtype = Stored_dtype_of(input.elem_type);
  if (const HOST_TENSOR* constant = Constant(input.name)) {
    if (const auto conversion = _conversions.find(std::string(input.name)); conversion != _conversions.end())
      Warn(conversion->second);
    if (constant->dtype != dtype) Fail("it takes {}, but was given {}", Name_of(dtype), constant->Type_text());
    return glob.Tensor_type(dtype, glob.Ints(constant->shape));
  }
  if (!input.shape) Fail("it has no declared shape; give one with --shape");
  EXPRS shape;
  for (const DIM_PROTO& dim : *input.shape) {
    const std::string name = Dim_name(input, shape.size());
    shape.push_back(dim.value >= 0 ? glob.Int(dim.value)
                                   : Dimension(glob, name, Usual_size(glob, {std::string(input.name), shape.size()})));
    if (dim.value < 0 || !dim.param.empty()) glob.Alias_dim(name, shape.back());
  }
  return glob.Tensor_type(dtype, shape);
}

EXPR INTERFACE::Dimension(GLOB_SCOPE& glob, std::string name, EXPR usual) const {
  while (_facts.aliases.contains(name)) name = _facts.aliases.at(name);
  for (size_t i = 0; i < glob.Dims().size(); ++i) {
    if (glob.Dims()[i].name == name) return glob.Dim(DIM_ID(i));
  }
  const auto range = _facts.ranges.find(name);
  const auto [min, max] = range == _facts.ranges.end() ? RANGE{0, DIM_DATA::LIMIT} : range->second;
  return min == max ? glob.Int(min) : glob.New_dim({name, min, max, {}, usual.Id()});
}

EXPR INTERFACE::Broadcast_size(GLOB_SCOPE& glob, const EXPRS& sizes) {
  std::vector<DIM_ID> dims;
  for (const EXPR size : sizes) dims.insert(dims.end(), size.Dims().begin(), size.Dims().end());
  Sort_unique(dims);
  const auto pair = [&](DIM_ID a, DIM_ID b) {
    return std::pair(glob.Dims()[a.Value()].name, glob.Dims()[b.Value()].name);
  };
  // Of two that cover each other, the first stays.
  for (size_t i = dims.size(); i-- > 0;) {
    for (const DIM_ID other : dims) _broadcasts.insert({pair(dims[i], other), pair(other, dims[i])});
    if (std::ranges::any_of(dims, [&](DIM_ID other) { return _facts.covers.contains(pair(other, dims[i])); }))
      dims.erase(dims.begin() + static_cast<ptrdiff_t>(i));
  }
  EXPR size = glob.Dim(dims[0]);
  for (const DIM_ID dim : dims) size = Max(size, glob.Dim(dim));
  return size;
}

RANGE& INTERFACE::Range(const std::string& dim) {
  return _facts.ranges.try_emplace(dim, RANGE{0, DIM_DATA::LIMIT}).first->second;
}

// A fact that holds for equal sizes, and not once one of them is 1, as when a mask meets the keys of its attention.
bool INTERFACE::Learn_covers(GLOB_SCOPE& glob, EXPR fact) {
  constexpr int64_t SAMPLE = 32;
  std::vector<int64_t> sizes =
      Mapped(glob.Given_dims(), [](const DIM_DATA& dim) { return std::clamp(+SAMPLE, dim.min, dim.max); });
  if (_broadcasts.empty() || fact.Evaluate(sizes) < 0) return false;
  const std::vector<DIM_ID> dims(fact.Dims().begin(), fact.Dims().end());
  bool has_learnt = false;
  for (const DIM_ID dim : dims) {
    const int64_t usual = std::exchange(sizes[dim.Value()], 1);
    for (const DIM_ID other : fact.Evaluate(sizes) < 0 ? dims : std::vector<DIM_ID>()) {
      const std::pair names(glob.Dims()[dim.Value()].name, glob.Dims()[other.Value()].name);
      if (other != dim && _broadcasts.contains(names)) has_learnt |= _facts.covers.insert(names).second;
    }
    sizes[dim.Value()] = usual;
  }
  return has_learnt;
}

void INTERFACE::Fix(GLOB_SCOPE& glob, EXPR size, EXPR value) {
  const std::optional<int64_t> number = value.Constant();
  if (!size.As_dim() || size.Is_measured() || !number || *number < size.Range().min || *number > size.Range().max)
    return;
  Range(glob.Dims()[size.As_dim().Value()].name) = {*number, *number};
  _has_fixed = true;
}

bool INTERFACE::Learn_from(GLOB_SCOPE& glob) {
  const std::vector<REQUIREMENT>& facts = glob.Requirements();
  bool has_learnt = std::exchange(_has_fixed, false);
  for (const REQUIREMENT& fact : facts) {
    if (fact.nonnegative.Is_measured()) continue;
    has_learnt |= Learn_covers(glob, fact.nonnegative);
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
      if (!_facts.aliases.emplace(alias, name).second) continue;
      range = {std::max(range.min, Range(alias).min), std::min(range.max, Range(alias).max)};
      has_learnt = true;
    }
  }
  return has_learnt;
}

bool INTERFACE::Try_other_branches() {
  _facts = {_options.dims, {}, {}};
  return _branches.Try_another();
}

int64_t INTERFACE::Bound_of(const std::string& tensor) const {
  const auto range = _options.dims.find(tensor);
  return range == _options.dims.end() ? DIM_DATA::LIMIT : range->second.max;
}

bool INTERFACE::Assume_bound(const std::string& tensor) {
  if (!_options.assumed_bound || !_options.dims.emplace(tensor, RANGE{0, *_options.assumed_bound}).second) return false;
  Warn(fmt::format("taking the size of {} to be at most {}; compiling needs --dim {}", Quote(tensor),
                   *_options.assumed_bound, Quote(tensor + "=0:N")));
  return true;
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
