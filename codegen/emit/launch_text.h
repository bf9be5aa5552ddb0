#pragma once

#include "codegen/emit/sequence_text.h"
#include "codegen/emit/signature.h"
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

// The entry function as the host runs it, with each launch under a comment on where it came from.
class LAUNCH_TEXT {
 public:
  explicit LAUNCH_TEXT(const UNIT& unit);

  // Defines `run_launches`.
  std::string Function() const;
  // Defines `find_offsets`, for the offsets in the workspace that have names, if there are any.
  std::string Offsets_function() const;
  // Declares and fills `offsets`.
  std::string Offsets() const;
  // A size, in terms of `dims`, `measured` and `offsets`.
  std::string Text(EXPR expr) const;

  bool Calls_kernel(NODE_PTR launch) const;

 private:
  const SIGNATURE& Signature(const FUNC_SCOPE& kernel) const;
  std::string Pointer(NODE_PTR value, bool is_read) const;
  std::string Arguments(const LAUNCH& launch) const;
  std::string Call(NODE_PTR node, const LAUNCH& launch) const;
  std::string On_first_thread(std::string_view condition) const;
  std::string Fetch(NODE_PTR scalar, const std::string& variable) const;
  std::string Unless(const std::string& is_wrong) const;
  void Add_hook(STEPS& steps, size_t launch) const;
  void Add_launch(STEPS& steps, NODE_PTR node, size_t number) const;
  STEP Repeat(NODE_PTR node) const;
  STEP Output_shapes() const;
  std::string Tape() const;
  // Tells the caller the outputs' shapes, and later sections the sizes that have been measured.
  void End_run(STEPS& steps) const;
  STEPS Steps() const;

  const UNIT& _unit;
  VERSION_TEXT _versions;
  ID_MAP<SYM_ID, std::string> _slots;
  std::vector<std::string> _dims;
  NODES _offsets;
  ID_MAP<NODE_ID, size_t> _offset_numbers;
  mutable std::map<FUNC_ID, SIGNATURE> _signatures;
};

// A launch's kind and modules, as a C string.
std::string Label_literal(NODE_PTR launch);

}  // namespace air::codegen
