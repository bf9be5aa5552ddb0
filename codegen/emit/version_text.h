#pragma once

#include <functional>
#include <string>

#include "codegen/emit/sequence_text.h"
#include "codegen/emit/unit.h"

namespace air::codegen {

// The statements that keep and check the write counters of codegen/prelude/core/versions.h. Without --checked, there
// are none.
class VERSION_TEXT {
 public:
  explicit VERSION_TEXT(const UNIT& unit);

  // They use the arrays `storages`, of this many, and `written`, the version that each launch left.
  size_t Storage_count() const { return _tracked.size(); }
  STEPS Start(const std::function<std::string(EXPR)>& spell) const;
  void Add_launch(STEPS& steps, NODE_PTR launch) const;
  void Add_end(STEPS& steps) const;

 private:
  void Add_check(STEPS& steps, NODE_PTR value) const;

  const UNIT& _unit;
  // Storages that pass from round to round of a repeat, or out of one. Their versions depend on the data.
  ID_MAP<NODE_ID, bool> _is_carried;
  NODES _tracked;
  ID_MAP<NODE_ID, size_t> _number;  // Of a tracked storage, or of a launch.
};

}  // namespace air::codegen
