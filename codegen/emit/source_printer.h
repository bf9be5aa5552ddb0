#pragma once

#include "codegen/emit/prelude.h"
#include "codegen/emit/unit.h"

namespace air::codegen {

// What printing any part of a unit's source starts from.
class SOURCE_PRINTER {
 protected:
  explicit SOURCE_PRINTER(const UNIT& unit) : _unit(unit) {}

  template <typename... ARGS>
  void Line(fmt::format_string<ARGS...> format, ARGS&&... args) {
    _text += fmt::format(format, std::forward<ARGS>(args)...) + "\n";
  }
  void Include(std::string_view file, bool is_needed = true) {
    if (is_needed) _text.append("\n").append(Named_prelude(file, _unit.name));
  }

  const UNIT& _unit;
  std::string _text;
};

}  // namespace air::codegen
