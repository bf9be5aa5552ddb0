#pragma once

#include "air/ir/attr.h"
#include "air/ir/dtype.h"
#include "air/ir/expr.h"

namespace air {

class GLOB_SCOPE;
using LIST_ID = ID<struct LIST_DATA>;

enum class TYPE_KIND : uint8_t {
  NONE,
  SCALAR,
  VECTOR,
  INDEX,  // An integer in [0, bound) that expressions can name. The bound is optional.
  POINTER,
  TENSOR,
};

struct TYPE_DATA {
  TYPE_KIND _kind;
  DTYPE _dtype;
  uint16_t _lanes;
  LIST_ID _shape;
  ATTR_ID _attr;
};
using TYPE_ID = ID<TYPE_DATA>;

// Types are interned, so an attribute set on one reaches all who use it.
class TYPE_PTR : public ATTR_OWNER<TYPE_PTR> {
 public:
  static constexpr size_t MAX_RANK = 16;
  static constexpr int64_t MAX_BYTES = int64_t{1} << 40;

  TYPE_PTR() = default;
  TYPE_PTR(GLOB_SCOPE& glob, TYPE_ID id) : _glob(&glob), _id(id) {}
  const TYPE_PTR* operator->() const { return this; }
  bool operator==(const TYPE_PTR& other) const { return _id == other._id; }

  TYPE_ID Id() const { return _id; }
  TYPE_KIND Kind() const { return Data()._kind; }
  bool Is(TYPE_KIND kind) const { return Kind() == kind; }
  DTYPE Dtype() const { return Data()._dtype; }
  int Lanes() const { return Data()._lanes; }
  // Of an index; unset if there is none.
  EXPR Bound() const;

  size_t Rank() const;
  EXPRS Shape() const;
  EXPR Elements() const;
  EXPR Bytes() const { return Elements() * Size_of(Dtype()); }
  // The row-major position of an element.
  EXPR Offset(std::span<const EXPR> index) const;

  std::string Text() const;

  ATTR_TAB& Attr_tab() const;
  ATTR_ID Attr_id() const { return Data()._attr; }
  void Set_attr_id(ATTR_ID list) const { Data()._attr = list; }

 private:
  TYPE_DATA& Data() const;

  GLOB_SCOPE* _glob = nullptr;
  TYPE_ID _id;
};

}  // namespace air
