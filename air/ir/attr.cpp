#include "air/ir/attr.h"

#include <algorithm>
#include <climits>
#include <optional>

#include "air/base/text.h"
#include "air/ir/attr_value.h"

namespace air {

STR_ID STR_TAB::Intern(std::string_view bytes, std::string_view type) {
  if (type.size() > UCHAR_MAX) Fail("the name of an attribute's type is longer than {} bytes", UCHAR_MAX);
  std::string stored(bytes);
  stored.append(1, '\0').append(type).append(1, static_cast<char>(type.size()));
  return _strings.Intern(stored);
}

STR_ID ATTR_TAB::Find(ATTR_ID list, STR_ID key) const {
  STR_ID oldest;
  for (; list; list = _cells[list]._next) {
    if (_cells[list]._key == key) oldest = _cells[list]._value;
  }
  return oldest;
}

ATTR_ID ATTR_TAB::With(ATTR_ID list, STR_ID key, STR_ID value) { return _cells.Add({Without(list, key), key, value}); }

ATTR_ID ATTR_TAB::With_also(ATTR_ID list, STR_ID key, STR_ID value) {
  for (ATTR_ID cell = list; cell; cell = _cells[cell]._next) {
    if (_cells[cell]._key == key && _cells[cell]._value == value) return list;
  }
  return _cells.Add({list, key, value});
}

ATTR_ID ATTR_TAB::Without(ATTR_ID list, STR_ID key) {
  // The cells past the key's last are shared, and those before it are copied.
  std::vector<ATTR_DATA> before;
  size_t copied = 0;
  for (ATTR_ID cell = Find(list, key) ? list : ATTR_ID(); cell; cell = _cells[cell]._next) {
    if (_cells[cell]._key != key) {
      before.push_back(_cells[cell]);
    } else {
      copied = before.size();
      list = _cells[cell]._next;
    }
  }
  while (copied-- > 0) list = _cells.Add({list, before[copied]._key, before[copied]._value});
  return list;
}

bool ATTR_LIST::Has(std::string_view key) const {
  ATTR_ITER it = begin();
  while (it != end() && (*it).Key().View() != key) ++it;
  return it != end();
}

std::string_view ATTR_LIST::Find(std::string_view key, std::string_view type, bool is_required) const {
  std::optional<STR_PTR> oldest;
  for (const ATTR_PTR attr : *this) {
    if (attr.Key().View() == key) oldest = attr.Val();
  }
  if (!oldest && is_required) Fail("there is no attribute {}", Quote(key));
  if (!oldest) return {};
  const auto name = [](std::string_view of) { return of.empty() ? "text" : Printable(of); };
  if (oldest->Type() != type) Fail("attribute {} holds {}, not {}", Quote(key), name(oldest->Type()), name(type));
  return oldest->View();
}

std::vector<ATTR_PTR> ATTR_LIST::Oldest_first() const {
  std::vector<ATTR_PTR> attrs;
  for (const ATTR_PTR attr : *this) attrs.push_back(attr);
  std::reverse(attrs.begin(), attrs.end());
  return attrs;
}

STR_ID Intern_origin(STR_TAB& strings, ORIGIN_ID origin) {
  return strings.Intern({reinterpret_cast<const char*>(&origin), sizeof origin}, ORIGIN_TYPE);
}

ORIGIN_ID Read_origin(STR_PTR value) { return *reinterpret_cast<const ORIGIN_ID*>(value.Char_str()); }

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
