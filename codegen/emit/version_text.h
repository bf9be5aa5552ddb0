#pragma once

#include <functional>
#include <string>

#include "codegen/emit/unit.h"

namespace air::codegen {

// The statements that keep and check the write counters of codegen/prelude/core/versions.h. Without --checked, each is
// empty.
class VERSION_TEXT {
 public:
  explicit VERSION_TEXT(const UNIT& unit);

  std::string Declarations(const std::function<std::string(EXPR)>& spell) const;
  std::string Before(NODE_PTR launch) const;
  std::string At_end() const;

 private:
  std::string Check(NODE_PTR value) const;

  const UNIT& _unit;
  // Storages that pass from round to round of a repeat, or out of one. Their versions depend on the data.
  ID_MAP<NODE_ID, bool> _is_carried;
  NODES _tracked;
  ID_MAP<NODE_ID, size_t> _number;  // Of a tracked storage, or of a launch.
};

}  // namespace air::codegen
