#pragma once

#include <string_view>

#include "air/ir/source.h"
#include "air/ir/str.h"

namespace air {

struct ATTR_DATA;
using ATTR_ID = ID<ATTR_DATA>;

// A cell never changes: an update makes a new head, so owners can share a list.
struct ATTR_DATA {
  ATTR_ID _next;
  STR_ID _key;
  STR_ID _value;
};
static_assert(sizeof(ATTR_DATA) == 12);

// The attribute lists of one scope. A list is named by its head, and the unset ID is the empty list.
class ATTR_TAB {
 public:
  explicit ATTR_TAB(STR_TAB& strings) : _strings(&strings) {}

  STR_TAB& Strings() const { return *_strings; }
  const ATTR_DATA& operator[](ATTR_ID id) const { return _cells[id]; }
  size_t Size() const { return _cells.Size(); }

  STR_ID Find(ATTR_ID list, STR_ID key) const;
  ATTR_ID With(ATTR_ID list, STR_ID key, STR_ID value);
  ATTR_ID Without(ATTR_ID list, STR_ID key);

 private:
  STR_TAB* _strings;
  ARENA<ATTR_DATA> _cells;
};

class ATTR_PTR {
 public:
  ATTR_PTR(const ATTR_TAB& tab, ATTR_ID id) : _tab(&tab), _id(id) {}
  const ATTR_PTR* operator->() const { return this; }

  STR_ID Key_id() const { return (*_tab)[_id]._key; }
  STR_ID Val_id() const { return (*_tab)[_id]._value; }
  STR_PTR Key() const { return _tab->Strings()[Key_id()]; }
  STR_PTR Val() const { return _tab->Strings()[Val_id()]; }

 private:
  const ATTR_TAB* _tab;
  ATTR_ID _id;
};

// Visits the most recently set attribute first.
class ATTR_ITER {
 public:
  ATTR_ITER() = default;
  ATTR_ITER(const ATTR_TAB& tab, ATTR_ID id) : _tab(&tab), _id(id) {}

  ATTR_ITER& operator++() {
    _id = (*_tab)[_id]._next;
    return *this;
  }
  ATTR_PTR operator*() const { return {*_tab, _id}; }
  bool operator==(const ATTR_ITER& other) const { return _id == other._id; }

 private:
  const ATTR_TAB* _tab = nullptr;
  ATTR_ID _id;
};

// One list, for reading.
class ATTR_LIST {
 public:
  ATTR_LIST(const ATTR_TAB& tab, ATTR_ID head) : _tab(&tab), _head(head) {}

  ATTR_ITER begin() const { return {*_tab, _head}; }
  ATTR_ITER end() const { return {*_tab, ATTR_ID()}; }
  bool Has(std::string_view key) const;
  // The value's bytes. Fails if the value is of another kind; a missing key gives null, or fails if `is_required`.
  const char* Find(std::string_view key, STR_KIND kind, bool is_required) const;

 private:
  const ATTR_TAB* _tab;
  ATTR_ID _head;
};

template <typename T>
constexpr STR_KIND Attr_kind() {
  if (std::is_same_v<T, bool>) return STR_KIND::BOOL;
  if (std::is_same_v<T, ORIGIN_ID>) return STR_KIND::ORIGIN;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? STR_KIND::F32 : STR_KIND::F64;
  if (std::is_signed_v<T>) return sizeof(T) == 4 ? STR_KIND::I32 : STR_KIND::I64;
  return sizeof(T) == 4 ? STR_KIND::U32 : STR_KIND::U64;
}

template <typename T>
concept ATTR_VALUE = std::is_same_v<T, bool> || std::is_same_v<T, ORIGIN_ID> ||
    (std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));

// The attribute interface of nodes, types and symbols. OWNER gives Attr_tab, Attr_id and Set_attr_id.
template <typename OWNER>
class ATTR_OWNER {
 public:
  ATTR_LIST Attrs() const { return {Self().Attr_tab(), Self().Attr_id()}; }
  ATTR_ITER Begin_attr() const { return Attrs().begin(); }
  ATTR_ITER End_attr() const { return Attrs().end(); }
  bool Has_attr(std::string_view key) const { return Attrs().Has(key); }

  // Null if the key is missing. Fails if the value is not text.
  const char* Attr(std::string_view key) const { return Attrs().Find(key, STR_KIND::TEXT, false); }
  // Fails if the key is missing or the value is not a T. The reference is valid as long as the GLOB_SCOPE.
  template <ATTR_VALUE T>
  const T& Attr(std::string_view key) const {
    return *reinterpret_cast<const T*>(Attrs().Find(key, Attr_kind<T>(), true));
  }

  void Set_attr(std::string_view key, std::string_view value) const { Set(key, value, STR_KIND::TEXT); }
  template <ATTR_VALUE T>
  void Set_attr(std::string_view key, const T& value) const {
    Set(key, {reinterpret_cast<const char*>(&value), sizeof value}, Attr_kind<T>());
  }
  void Erase_attr(std::string_view key) const {
    ATTR_TAB& tab = Self().Attr_tab();
    Self().Set_attr_id(tab.Without(Self().Attr_id(), tab.Strings().Intern(key)));
  }

 private:
  const OWNER& Self() const { return static_cast<const OWNER&>(*this); }
  void Set(std::string_view key, std::string_view bytes, STR_KIND kind) const {
    ATTR_TAB& tab = Self().Attr_tab();
    const STR_ID key_id = tab.Strings().Intern(key);
    Self().Set_attr_id(tab.With(Self().Attr_id(), key_id, tab.Strings().Intern(bytes, kind)));
  }
};

std::string_view Name_of(STR_KIND kind);

}  // namespace air
