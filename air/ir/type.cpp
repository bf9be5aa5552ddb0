#include "air/ir/type.h"

#include "air/base/diagnostic.h"
#include "air/ir/scope.h"

namespace air {

TYPE_DATA& TYPE_PTR::Data() const { return _glob->_types[_id]; }
ATTR_TAB& TYPE_PTR::Attr_tab() const { return _glob->Attr_tab(); }
size_t TYPE_PTR::Rank() const { return _glob->List(Data()._shape).size(); }
EXPRS TYPE_PTR::Shape() const { return _glob->Expr_list(Data()._shape); }
EXPR TYPE_PTR::Bound() const { return Rank() == 0 ? EXPR() : Shape()[0]; }
EXPR TYPE_PTR::Elements() const { return _glob->Product(Shape()); }

EXPR TYPE_PTR::Offset(std::span<const EXPR> index) const {
  const EXPRS shape = Shape();
  EXPR offset = _glob->Int(0);
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + index[axis];
  return offset;
}

std::string TYPE_PTR::Text() const {
  const std::string_view dtype = Name_of(Dtype());
  switch (Kind()) {
    case TYPE_KIND::SCALAR: return std::string(dtype);
    case TYPE_KIND::VECTOR: return fmt::format("{}<{}>", dtype, Lanes());
    case TYPE_KIND::INDEX: return Bound() ? fmt::format("index<{}>", Bound().Text()) : "index";
    case TYPE_KIND::POINTER: return fmt::format("{}*", dtype);
    case TYPE_KIND::TENSOR: return fmt::format("{}{}", dtype, Shape_text(Shape()));
    default: return "none";
  }
}

}  // namespace air
