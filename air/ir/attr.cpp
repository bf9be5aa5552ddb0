#include "air/ir/attr.h"

#include <array>

#include "air/base/diagnostic.h"
#include "air/base/text.h"

namespace air {

STR_ID STR_TAB::Intern(std::string_view bytes, STR_KIND kind) {
  std::string stored(bytes);
  stored += '\0';
  stored += static_cast<char>(kind);
  return _strings.Intern(stored);
}

std::string_view Name_of(STR_KIND kind) {
  constexpr std::array<std::string_view, 9> NAMES = {"text", "bool", "i32", "i64",   "u32",
                                                     "u64",  "f32",  "f64", "origin"};
  return NAMES[static_cast<size_t>(kind)];
}

STR_ID ATTR_TAB::Find(ATTR_ID list, STR_ID key) const {
  while (list && _cells[list]._key != key) list = _cells[list]._next;
  return list ? _cells[list]._value : STR_ID();
}

ATTR_ID ATTR_TAB::With(ATTR_ID list, STR_ID key, STR_ID value) {
  if (Find(list, key) == value) return list;
  return _cells.Add({Without(list, key), key, value});
}

ATTR_ID ATTR_TAB::Without(ATTR_ID list, STR_ID key) {
  if (!Find(list, key)) return list;
  std::vector<ATTR_DATA> before;
  for (; _cells[list]._key != key; list = _cells[list]._next) before.push_back(_cells[list]);
  ATTR_ID rest = _cells[list]._next;
  for (size_t i = before.size(); i-- > 0;) rest = _cells.Add({rest, before[i]._key, before[i]._value});
  return rest;
}

bool ATTR_LIST::Has(std::string_view key) const {
  return static_cast<bool>(_tab->Find(_head, _tab->Strings().Intern(key)));
}

const char* ATTR_LIST::Find(std::string_view key, STR_KIND kind, bool is_required) const {
  const STR_ID found = _tab->Find(_head, _tab->Strings().Intern(key));
  if (!found && is_required) Fail("there is no attribute {}", Quote(key));
  if (!found) return nullptr;
  const STR_PTR value = _tab->Strings()[found];
  if (value.Kind() != kind) Fail("attribute {} holds {}, not {}", Quote(key), Name_of(value.Kind()), Name_of(kind));
  return value.Char_str();
}

}  // namespace air
