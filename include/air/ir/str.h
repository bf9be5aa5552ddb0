#pragma once

#include <string_view>

#include "air/base/intern.h"

namespace air {

using STR_ID = ID<struct STR_DATA>;

// What the bytes of an interned string hold. Attribute values are strings too, and this is how they keep their type.
enum class STR_KIND : char { TEXT, BOOL, I32, I64, U32, U64, F32, F64, ORIGIN };

class STR_PTR {
 public:
  explicit STR_PTR(std::span<const char> stored) : _stored(stored) {}
  const STR_PTR* operator->() const { return this; }

  // Valid as long as the GLOB_SCOPE.
  const char* Char_str() const { return _stored.data(); }
  std::string_view View() const { return {_stored.data(), _stored.size() - 2}; }
  STR_KIND Kind() const { return static_cast<STR_KIND>(_stored.back()); }

 private:
  std::span<const char> _stored;  // The bytes, a NUL, the kind.
};

class STR_TAB {
 public:
  STR_ID Intern(std::string_view bytes, STR_KIND kind = STR_KIND::TEXT);
  STR_PTR operator[](STR_ID id) const { return STR_PTR(_strings[id]); }

 private:
  INTERN_TAB<STR_ID, char> _strings;
};

}  // namespace air
