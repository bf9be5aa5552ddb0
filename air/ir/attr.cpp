#include "air/ir/attr.h"

#include <climits>

#include "air/base/text.h"

namespace air {

STR_ID STR_TAB::Intern(std::string_view bytes, std::string_view type) {
  if (type.size() > UCHAR_MAX) Fail("the name of an attribute's type is longer than {} bytes", UCHAR_MAX);
  std::string stored(bytes);
  stored.append(1, '\0').append(type).append(1, static_cast<char>(type.size()));
  return _strings.Intern(stored);
}

STR_ID ATTR_TAB::Find(ATTR_ID list, STR_ID key) const {
  while (list && _cells[list]._key != key) list = _cells[list]._next;
  return list ? _cells[list]._value : STR_ID();
}

ATTR_ID ATTR_TAB::With(ATTR_ID list, STR_ID key, STR_ID value) { return _cells.Add({Without(list, key), key, value}); }

ATTR_ID ATTR_TAB::With_also(ATTR_ID list, STR_ID key, STR_ID value) {
  std::vector<STR_ID> values;
  for (ATTR_ID cell = list; cell; cell = _cells[cell]._next) {
    if (_cells[cell]._key != key) continue;
    if (_cells[cell]._value == value) return list;
    values.push_back(_cells[cell]._value);
  }
  list = With(list, key, value);
  for (size_t i = values.size(); i-- > 0;) list = _cells.Add({list, key, values[i]});
  return list;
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
  for (const ATTR_PTR attr : *this) {
    if (attr.Key().View() != key) continue;
    const auto name = [](std::string_view of) { return of.empty() ? "text" : Printable(of); };
    if (attr.Val().Type() != type)
      Fail("attribute {} holds {}, not {}", Quote(key), name(attr.Val().Type()), name(type));
    return attr.Val().View();
  }
  if (is_required) Fail("there is no attribute {}", Quote(key));
  return {};
}

STR_ID Intern_origin(STR_TAB& strings, ORIGIN_ID origin) {
  return strings.Intern({reinterpret_cast<const char*>(&origin), sizeof origin}, ORIGIN_TYPE);
}

ORIGIN_ID Read_origin(STR_PTR value) { return *reinterpret_cast<const ORIGIN_ID*>(value.Char_str()); }

}  // namespace air
