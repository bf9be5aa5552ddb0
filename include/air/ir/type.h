#pragma once

#include "air/ir/attr.h"
#include "air/ir/dtype.h"
#include "air/ir/expr.h"
#include "air/ir/tensor_attrs.h"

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
  UNRANKED,  // A tensor whose rank is not known yet. Nothing can be computed from one.
};

struct TYPE_DATA {
  TYPE_KIND _kind;
  DTYPE _dtype;
  uint16_t _lanes;
  LIST_ID _shape;
  ID<TENSOR_ATTRS> _tensor_attrs;
  ATTR_ID _attr;
};
using TYPE_ID = ID<TYPE_DATA>;

// Types are interned, so an attribute set on one reaches all who use it. The tensor attributes are listed among them,
// but change only through With, which gives another type.
class TYPE_PTR : public ATTR_OWNER<TYPE_PTR> {
 public:
  static constexpr size_t MAX_RANK = 16;
  static constexpr int64_t MAX_BYTES = int64_t{1} << 40;

  TYPE_PTR() = default;
  TYPE_PTR(GLOB_SCOPE& glob, TYPE_ID id) : _glob(&glob), _id(id) {}
  const TYPE_PTR* operator->() const { return this; }
  bool operator==(const TYPE_PTR& other) const { return _id == other._id; }

  TYPE_ID Id() const { return _id; }
  GLOB_SCOPE& Glob() const { return *_glob; }
  TYPE_KIND Kind() const { return Data()._kind; }
  bool Is(TYPE_KIND kind) const { return Kind() == kind; }
  DTYPE Dtype() const { return Data()._dtype; }
  int Lanes() const { return Data()._lanes; }
  // Of an index; unset if there is none.
  EXPR Bound() const;

  size_t Rank() const;
  EXPRS Shape() const;
  EXPR Elements() const;
  EXPR Bytes() const;

  const TENSOR_ATTRS& Tensor_attrs() const;
  // Fails if the attributes contradict each other, the dtype or the shape.
  TYPE_PTR With(const TENSOR_ATTRS& attrs) const;
  // The dtype and the shape alone.
  TYPE_PTR Bare() const { return With({}); }
  // Those, and the strides, the storage offset and the encoding: all that a kernel needs to know.
  TYPE_PTR Storage_type() const;
  ENCODING Encoding() const { return Tensor_attrs().encoding; }
  bool Is_encoded() const { return Encoding() != ENCODING::NONE; }
  // What the storage is an array of.
  DTYPE Storage_dtype() const { return Is_encoded() ? Unit_of(Encoding()) : Dtype(); }

  EXPRS Strides() const;
  bool Is_contiguous() const { return Tensor_attrs().strides.empty(); }
  // Contiguous, and from the start of its storage.
  bool Is_plain() const { return Is_contiguous() && !Tensor_attrs().storage_offset; }
  // The position of an element in the storage.
  EXPR Offset(std::span<const EXPR> index) const;
  // One past the highest such position, unless the tensor is empty.
  EXPR Storage_elements() const;

  std::string Text() const;

  ATTR_TAB& Attr_tab() const;
  ATTR_ID Attr_id() const { return Data()._attr; }
  void Check_key(std::string_view key) const;
  void Set_attr_id(ATTR_ID list) const { Data()._attr = list; }

 private:
  TYPE_DATA& Data() const;

  GLOB_SCOPE* _glob = nullptr;
  TYPE_ID _id;
};

}  // namespace air
