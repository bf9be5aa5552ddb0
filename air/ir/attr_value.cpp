#include "air/ir/attr_value.h"

#include <algorithm>

namespace air {

std::optional<ATTR_NUMBERS> Attr_numbers(STR_PTR value) {
  std::string_view type = value.Type();
  const bool is_array = type.ends_with(ARRAY_SUFFIX);
  if (is_array) type.remove_suffix(ARRAY_SUFFIX.size());
  const auto dtype = Find_dtype(type);
  if (!dtype) return std::nullopt;
  ATTR_NUMBERS numbers{*dtype, is_array, {}};
  const auto bytes = std::as_bytes(std::span(value.View()));
  const auto size = static_cast<size_t>(Size_of(*dtype));
  for (size_t at = 0; at + size <= bytes.size(); at += size) numbers.values.push_back(Read_element(*dtype, &bytes[at]));
  return numbers;
}

std::vector<ATTR_PTR> Sorted_attrs(ATTR_LIST attrs) {
  std::vector<ATTR_PTR> sorted = attrs.Oldest_first();
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](ATTR_PTR a, ATTR_PTR b) { return a.Key().View() < b.Key().View(); });
  return sorted;
}

}  // namespace air
