#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "air/base/id.h"

namespace air {

// An operation of the source model, or one of its inputs or stored tensors.
struct SOURCE_OP {
  static constexpr std::string_view INPUT = "Input";
  static constexpr std::string_view INITIALIZER = "Initializer";

  bool Is_operation() const { return type != INPUT && type != INITIALIZER; }
  // "MatMul 'name' in /module"
  std::string Describe() const;

  std::string type;
  std::string name;
  std::vector<std::string> tags = {};     // Module paths, such as "/encoder/layer.0".
  std::vector<std::string> aliases = {};  // Other paths to the same modules, such as "/BertEncoder/BertLayer.0".
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  uint64_t file_offset = 0;
  uint64_t file_size = 0;
};
using SOURCE_ID = ID<SOURCE_OP>;

// A set of source operations: one, or the union of two sets.
struct ORIGIN_DATA;
using ORIGIN_ID = ID<ORIGIN_DATA>;
struct ORIGIN_DATA {
  SOURCE_ID _source;
  ORIGIN_ID _left;
  ORIGIN_ID _right;
};

// Why a source operation is in no launch.
enum class REMOVAL : uint8_t { NONE, DEAD, FOLDED, IDENTITY };
std::string_view Name_of(REMOVAL removal);

class SOURCE_TAB {
 public:
  SOURCE_ID Add(SOURCE_OP op);
  size_t Size() const { return _entries.size(); }
  const SOURCE_OP& operator[](SOURCE_ID id) const { return _entries[id.Value()].op; }

  // All but the inputs and stored tensors.
  std::vector<SOURCE_ID> Operations() const;

  ORIGIN_ID Origin(SOURCE_ID id) const { return _entries[id.Value()].origin; }
  // Takes constant time. Either side may be unset.
  ORIGIN_ID Union(ORIGIN_ID a, ORIGIN_ID b);
  // The operations in any of the origins, in ID order.
  std::vector<SOURCE_ID> Flatten(std::span<const ORIGIN_ID> origins) const;
  std::vector<SOURCE_ID> Flatten(ORIGIN_ID origin) const { return Flatten({&origin, 1}); }
  // The distinct module paths of those operations, in the model's order.
  std::vector<std::string> Tags(ORIGIN_ID origin) const;

  REMOVAL Removal(SOURCE_ID id) const { return _entries[id.Value()].removal; }
  void Record_removal(SOURCE_ID id, REMOVAL reason) { _entries[id.Value()].removal = reason; }

 private:
  struct ENTRY {
    SOURCE_OP op;
    ORIGIN_ID origin;
    REMOVAL removal = REMOVAL::NONE;
  };
  std::vector<ENTRY> _entries;
  ARENA<ORIGIN_DATA> _origins;
};

}  // namespace air
