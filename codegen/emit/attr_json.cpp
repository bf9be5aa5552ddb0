#include "codegen/emit/attr_json.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "air/base/text.h"
#include "air/ir/attr_value.h"
#include "air/ir/scope.h"

namespace air::codegen {
namespace {

JSON Sizes_json(GLOB_SCOPE& glob, const EXPRS& sizes) {
  return Mapped(sizes, [&](EXPR size) { return Size_json(glob, size); });
}

JSON Number_json(DTYPE dtype, NUMBER number) {
  if (dtype == DTYPE::BOOL) return number.integer != 0;
  if (dtype == DTYPE::U64) return static_cast<uint64_t>(number.integer);
  if (!Is_float(dtype)) return number.integer;
  return std::isfinite(number.real) ? JSON(number.real) : JSON(fmt::format("{}", number.real));
}

JSON Value_json(STR_PTR value) {
  if (value.Type().empty()) return value.View();
  const auto numbers = Attr_numbers(value);
  if (!numbers) {
    return {
        {"type", value.Type()},
        {"bytes", Join(value.View(), "", [](char c) { return fmt::format("{:02x}", static_cast<unsigned char>(c)); })}};
  }
  JSON list = Mapped(numbers->values, [&](NUMBER number) { return Number_json(numbers->dtype, number); });
  return numbers->is_array ? list : list[0];
}

}  // namespace

JSON Dims_json(std::span<const DIM_DATA> dims) {
  return Mapped(dims, [](const DIM_DATA& dim) { return JSON{{"name", dim.name}, {"min", dim.min}, {"max", dim.max}}; });
}

JSON Unlisted_dims_json(GLOB_SCOPE& glob) {
  const std::span<const DIM_DATA> dims = glob.Given_dims().subspan(glob.Listed_dims().size());
  JSON list = Dims_json(dims);
  for (size_t i = 0; i < dims.size(); ++i) list[i]["usual"] = Size_json(glob, {glob.Exprs(), dims[i].usual});
  return list;
}

JSON Size_json(GLOB_SCOPE& glob, EXPR size) {
  if (const auto value = size.Constant()) return *value;
  return size.As_dim() ? glob.Dims()[size.As_dim().Value()].name : size.Text();
}

void Add_type(JSON& entry, TYPE_PTR type) {
  const TENSOR_ATTRS& attrs = type.Tensor_attrs();
  entry["dtype"] = Name_of(type.Dtype());
  entry["shape"] = Sizes_json(type.Glob(), type.Shape());
  entry["is_contiguous"] = type.Is_contiguous();
  for (const ATTR_PTR attr : Sorted_attrs(type.Attrs())) {
    if (Is_tensor_key(attr.Key().View())) entry[std::string(attr.Key().View())] = Value_json(attr.Val());
  }
  // These three are text in the list when they are not plain numbers.
  if (!attrs.strides.empty()) entry["strides"] = Sizes_json(type.Glob(), attrs.strides);
  if (attrs.storage_offset) entry["storage_offset"] = Size_json(type.Glob(), attrs.storage_offset);
  if (attrs.named_dims.empty()) return;
  entry["named_dims"] = Mapped(attrs.named_dims, [](const auto& name) { return name.empty() ? JSON() : JSON(name); });
}

void Add_attributes(JSON& entry, const std::vector<ATTR_LIST>& lists, TYPE_PTR type) {
  std::map<std::string, std::vector<JSON>> values;
  const auto add = [&](ATTR_PTR attr) {
    const std::string key(attr.Key().View());
    if (attr.Val().Type() == ORIGIN_TYPE || key.starts_with(OWN_KEY_PREFIX)) return;
    const JSON value = Value_json(attr.Val());
    if (std::find(values[key].begin(), values[key].end(), value) == values[key].end()) values[key].push_back(value);
  };
  for (const ATTR_LIST list : lists) {
    for (const ATTR_PTR attr : list.Oldest_first()) add(attr);
  }
  // An annotation of the bare type holds for every tensor of that dtype and shape, whatever has been inferred of it.
  for (const TYPE_PTR annotated : {type, type.Bare()}) {
    for (const ATTR_PTR attr : annotated.Attrs()) {
      if (!Is_tensor_key(attr.Key().View())) add(attr);
    }
  }
  for (const auto& [key, all] : values) entry["attributes"][key] = all.size() == 1 ? all[0] : JSON(all);
}

}  // namespace air::codegen
