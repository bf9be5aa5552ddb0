#pragma once

#include <string_view>

#include "air/base/intern.h"

namespace air {

using STR_ID = ID<struct STR_DATA>;

// Interned bytes. Attribute values are strings too, so a string also has the name of the type that its bytes hold.
class STR_PTR {
 public:
  explicit STR_PTR(std::span<const char> stored) : _stored(stored) {}
  const STR_PTR* operator->() const { return this; }

  // Valid as long as the GLOB_SCOPE.
  const char* Char_str() const { return _stored.data(); }
  std::string_view View() const { return {_stored.data(), _stored.size() - Type().size() - 2}; }
  // Empty for text.
  std::string_view Type() const {
    const auto length = static_cast<unsigned char>(_stored.back());
    return {&_stored.back() - length, length};
  }

 private:
  std::span<const char> _stored;  // The bytes, a NUL, the type's name, and that name's length.
};

class STR_TAB {
 public:
  STR_ID Intern(std::string_view bytes, std::string_view type = {});
  STR_PTR operator[](STR_ID id) const { return STR_PTR(_strings[id]); }

 private:
  INTERN_TAB<STR_ID, char> _strings;
};

}  // namespace air
