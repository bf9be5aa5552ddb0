#pragma once

#include "air/ir/type.h"

namespace air {

struct SYM_DATA {
  STR_ID _name;
  TYPE_ID _type;
  ATTR_ID _attr;
};
using SYM_ID = ID<SYM_DATA>;

// What each scope has of its own: symbols, and the table that holds their attributes.
struct SYM_TAB {
  GLOB_SCOPE* glob;
  ATTR_TAB attr_tab;
  ARENA<SYM_DATA> syms = {};
};

class SYM_PTR : public ATTR_OWNER<SYM_PTR> {
 public:
  SYM_PTR() = default;
  SYM_PTR(SYM_TAB& tab, SYM_ID id) : _tab(&tab), _id(id) {}
  const SYM_PTR* operator->() const { return this; }
  explicit operator bool() const { return _tab != nullptr; }

  SYM_ID Id() const { return _id; }
  std::string_view Name() const { return Attr_tab().Strings()[_tab->syms[_id]._name].View(); }
  TYPE_PTR Type() const { return {*_tab->glob, _tab->syms[_id]._type}; }

  void Set_type(TYPE_PTR type) const { _tab->syms[_id]._type = type.Id(); }

  ATTR_TAB& Attr_tab() const { return _tab->attr_tab; }
  ATTR_ID Attr_id() const { return _tab->syms[_id]._attr; }
  void Set_attr_id(ATTR_ID list) const { _tab->syms[_id]._attr = list; }

 private:
  SYM_TAB* _tab = nullptr;
  SYM_ID _id;
};

}  // namespace air
