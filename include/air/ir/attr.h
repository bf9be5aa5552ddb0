#pragma once

#include <ranges>
#include <string>
#include <string_view>
#include <typeinfo>

#include "air/base/diagnostic.h"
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
//
// A key has one value until nodes that disagree on it are merged or fused. It then has them all, and a look-up gives
// the one that it had first.
class ATTR_TAB {
 public:
  explicit ATTR_TAB(STR_TAB& strings) : _strings(&strings) {}

  STR_TAB& Strings() const { return *_strings; }
  const ATTR_DATA& operator[](ATTR_ID id) const { return _cells[id]; }
  size_t Size() const { return _cells.Size(); }

  STR_ID Find(ATTR_ID list, STR_ID key) const;
  // Makes `value` the key's only value.
  ATTR_ID With(ATTR_ID list, STR_ID key, STR_ID value);
  // Gives the key one more value, unless it has that one already.
  ATTR_ID With_also(ATTR_ID list, STR_ID key, STR_ID value);
  // The same without looking, for copying a list.
  ATTR_ID Prepend(ATTR_ID list, STR_ID key, STR_ID value) { return _cells.Add({list, key, value}); }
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

// One list, for reading. A look-up changes no table.
class ATTR_LIST {
 public:
  ATTR_LIST(const ATTR_TAB& tab, ATTR_ID head) : _tab(&tab), _head(head) {}

  ATTR_ITER begin() const { return {*_tab, _head}; }
  ATTR_ITER end() const { return {*_tab, ATTR_ID()}; }
  std::vector<ATTR_PTR> Oldest_first() const;
  bool Has(std::string_view key) const;
  // The value's bytes. Fails if they are of another type; a missing key gives a null view, or fails if `is_required`.
  std::string_view Find(std::string_view key, std::string_view type, bool is_required) const;

 private:
  const ATTR_TAB* _tab;
  ATTR_ID _head;
};

// A typed value is stored as its bytes, so it must own all that it means.
template <typename T>
concept ATTR_VALUE = std::is_trivially_copyable_v<T> && alignof(T) <= 8 && !std::is_pointer_v<T> &&
                     !std::is_array_v<T> && !std::ranges::borrowed_range<T>;

// Keys that start so, and "origin", are airc's own.
constexpr std::string_view OWN_KEY_PREFIX = "airc_";

constexpr std::string_view ORIGIN_TYPE = "origin";
constexpr std::string_view ARRAY_SUFFIX = "[]";

// The name by which a value remembers its type: a dtype's for numbers, and the C++ ABI's for anything else.
template <ATTR_VALUE T>
std::string Attr_type() {
  if constexpr (std::is_same_v<T, bool>) {
    return "bool";
  } else if constexpr (std::is_same_v<T, ORIGIN_ID>) {
    return std::string(ORIGIN_TYPE);
  } else if constexpr (std::is_arithmetic_v<T>) {
    return (std::is_floating_point_v<T> ? "f" : std::is_signed_v<T> ? "i" : "u") + std::to_string(8 * sizeof(T));
  } else {
    return typeid(T).name();
  }
}

// The attribute interface of nodes, types and symbols. OWNER gives Attr_tab, Attr_id, Set_attr_id and Check_key.
// What the getters return is valid as long as the GLOB_SCOPE.
template <typename OWNER>
class ATTR_OWNER {
 public:
  ATTR_LIST Attrs() const { return {Self().Attr_tab(), Self().Attr_id()}; }
  ATTR_ITER Begin_attr() const { return Attrs().begin(); }
  ATTR_ITER End_attr() const { return Attrs().end(); }
  bool Has_attr(std::string_view key) const { return Attrs().Has(key); }

  // Null if the key is missing. Fails if the value is not text.
  const char* Attr(std::string_view key) const { return Attrs().Find(key, {}, false).data(); }
  // These fail if the key is missing or its value is of another type.
  template <ATTR_VALUE T>
  const T& Attr(std::string_view key) const {
    static const std::string type = Attr_type<T>();
    return *Items<T>(key, type, 1).data();
  }
  template <ATTR_VALUE T>
  std::span<const T> Attr_array(std::string_view key) const {
    return Items<T>(key, Attr_type<T>().append(ARRAY_SUFFIX), 0);
  }

  void Set_attr(std::string_view key, std::string_view value) const { Set(key, std::as_bytes(std::span(value)), {}); }
  template <ATTR_VALUE T>
  void Set_attr(std::string_view key, const T& value) const {
    Set(key, std::as_bytes(std::span(&value, 1)), Attr_type<T>());
  }
  template <ATTR_VALUE T>
  void Set_attr_array(std::string_view key, std::span<const T> values) const {
    Set(key, std::as_bytes(values), Attr_type<T>().append(ARRAY_SUFFIX));
  }
  void Erase_attr(std::string_view key) const {
    Self().Check_key(key);
    ATTR_TAB& tab = Self().Attr_tab();
    Self().Set_attr_id(tab.Without(Self().Attr_id(), tab.Strings().Intern(key)));
  }

  // Fails if the key may not be set or erased.
  void Check_key(std::string_view /*key*/) const {}

 private:
  const OWNER& Self() const { return static_cast<const OWNER&>(*this); }

  template <typename T>
  std::span<const T> Items(std::string_view key, std::string_view type, size_t at_least) const {
    const std::string_view bytes = Attrs().Find(key, type, true);
    if (bytes.size() % sizeof(T) != 0 || bytes.size() < at_least * sizeof(T))
      Fail("attribute '{}' has the wrong size for its type", key);
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  void Set(std::string_view key, std::span<const std::byte> bytes, std::string_view type) const {
    Self().Check_key(key);
    ATTR_TAB& tab = Self().Attr_tab();
    const STR_ID key_id = tab.Strings().Intern(key);
    const STR_ID value = tab.Strings().Intern({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, type);
    Self().Set_attr_id(tab.With(Self().Attr_id(), key_id, value));
  }
};

// An origin as an attribute's value, and back.
STR_ID Intern_origin(STR_TAB& strings, ORIGIN_ID origin);
ORIGIN_ID Read_origin(STR_PTR value);

}  // namespace air
