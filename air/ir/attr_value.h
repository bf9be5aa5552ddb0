#pragma once

#include <optional>
#include <vector>

#include "air/ir/attr.h"
#include "air/ir/dtype.h"

// Reading attributes without knowing their C++ types, as printers must.
namespace air {

struct ATTR_NUMBERS {
  DTYPE dtype;
  bool is_array;
  std::vector<NUMBER> values;
};

// Nothing unless the value is a number or an array of numbers.
std::optional<ATTR_NUMBERS> Attr_numbers(STR_PTR value);

// In order of their keys, and the values of one key in their own order.
std::vector<ATTR_PTR> Sorted_attrs(ATTR_LIST attrs);

}  // namespace air
