#pragma once

#include <array>

#include "air/base/blob.h"
#include "air/ir/opcode.h"
#include "air/ir/symbol.h"

namespace air {

class FUNC_SCOPE;
using FUNC_ID = ID<FUNC_SCOPE>;

// A place in the data file beside a `.air` file.
struct STORED_CONSTANT {
  std::string file;
  uint64_t offset = 0;
};

struct CONST_DATA {
  TYPE_ID _type;
  BLOB _bytes;
  STORED_CONSTANT _stored;  // Where it was read from, if from such a file.
};
using CONST_ID = ID<CONST_DATA>;

struct NODE_DATA {
  OPCODE _opcode;
  uint16_t _operand_count;
  TYPE_ID _type;
  ATTR_ID _attr;
  LIST_ID _fields;                   // A word for each field.
  std::array<NODE_ID, 2> _operands;  // With more than two, the first is their position in NODE_TAB::spilled.
};
static_assert(sizeof(NODE_DATA) == 24);

// A function's tables. Handles point here, so moving the FUNC_SCOPE leaves them valid.
struct NODE_TAB {
  SYM_TAB locals;
  ARENA<NODE_DATA> nodes = {};
  std::vector<NODE_ID> spilled = {};
};

class NODE_PTR;
using NODES = std::vector<NODE_PTR>;

class NODE_PTR : public ATTR_OWNER<NODE_PTR> {
 public:
  static constexpr size_t MAX_OPERANDS = UINT16_MAX;
  static constexpr std::string_view ORIGIN_KEY = "origin";

  NODE_PTR() = default;
  NODE_PTR(NODE_TAB& tab, NODE_ID id) : _tab(&tab), _id(id) {}
  const NODE_PTR* operator->() const { return this; }
  explicit operator bool() const { return _tab != nullptr; }
  bool operator==(const NODE_PTR& other) const { return _tab == other._tab && _id == other._id; }

  NODE_ID Id() const { return _id; }
  GLOB_SCOPE& Glob() const { return *_tab->locals.glob; }
  // Another node of the same function.
  NODE_PTR Sibling(NODE_ID id) const { return {*_tab, id}; }

  OPCODE Opcode() const { return Data()._opcode; }
  bool Is(OPCODE opcode) const { return Opcode() == opcode; }
  const META_INFO& Meta() const { return Meta_info(Opcode()); }
  TYPE_PTR Type() const { return {Glob(), Data()._type}; }
  DTYPE Dtype() const { return Type().Dtype(); }
  EXPRS Shape() const { return Type().Shape(); }
  size_t Rank() const { return Type().Rank(); }
  // The value of a node of index type, for use in expressions.
  EXPR Var() const;

  size_t Operand_count() const { return Data()._operand_count; }
  NODE_PTR Operand(size_t position) const;
  NODES Operands(size_t first = 0) const;
  // The operands, then the nodes that its expressions name.
  NODES Inputs() const;

  // A typed view of the fields, from air/ir/views.h.
  template <typename VIEW>
  VIEW As() const {
    return VIEW::Of(*this);
  }
  std::span<const int64_t> Fields() const;
  int64_t Int(size_t field = 0) const { return Fields()[field]; }
  std::span<const int64_t> Ints(size_t field = 0) const;
  double Real(size_t field = 0) const;
  EXPR Expr(size_t field = 0) const;
  EXPRS Exprs(size_t field = 0) const;
  std::string_view Str(size_t field = 0) const;
  const FUNC_SCOPE& Func(size_t field = 0) const;
  const BLOB& Constant(size_t field = 0) const;
  SYM_PTR Sym(size_t field = 0) const;
  // The expressions in all its fields.
  EXPRS All_exprs() const;

  // Unset for opcodes without PROP_ATTR.
  ORIGIN_ID Origin() const;
  std::vector<std::string> Tags() const;
  // What the model calls this value: the result of the last operation in its origin.
  std::string Tensor_name() const;

  ATTR_TAB& Attr_tab() const { return _tab->locals.attr_tab; }
  ATTR_ID Attr_id() const { return Data()._attr; }
  // Fails if the opcode lacks PROP_ATTR.
  void Set_attr_id(ATTR_ID list) const;

 private:
  NODE_DATA& Data() const { return _tab->nodes[_id]; }

  NODE_TAB* _tab = nullptr;
  NODE_ID _id;
};

}  // namespace air
