#include "air/ir/type.h"

#include "air/base/diagnostic.h"
#include "air/ir/scope.h"
#include "air/ir/tensor_attrs_form.h"

namespace air {

TYPE_DATA& TYPE_PTR::Data() const { return _glob->_types[_id]; }
ATTR_TAB& TYPE_PTR::Attr_tab() const { return _glob->Attr_tab(); }
size_t TYPE_PTR::Rank() const { return _glob->List(Data()._shape).size(); }
EXPRS TYPE_PTR::Shape() const { return _glob->Expr_list(Data()._shape); }
EXPR TYPE_PTR::Bound() const { return Rank() == 0 ? EXPR() : Shape()[0]; }
EXPR TYPE_PTR::Elements() const { return _glob->Product(Shape()); }

EXPR TYPE_PTR::Bytes() const { return (Is_encoded() ? Storage_elements() : Elements()) * Size_of(Storage_dtype()); }

void TYPE_PTR::Check_key(std::string_view key) const {
  if (Is_tensor_key(key)) Fail("`{}` is part of a type's identity, and changes only by making a new type", key);
}

const TENSOR_ATTRS& TYPE_PTR::Tensor_attrs() const { return _glob->_tensor_attrs[Data()._tensor_attrs.Value()]; }

TYPE_PTR TYPE_PTR::With(const TENSOR_ATTRS& attrs) const {
  const TYPE_DATA data = Data();
  const bool is_bare = data._tensor_attrs.Value() == 0;
  const TYPE_PTR bare = is_bare ? *this : _glob->Intern_type(data._kind, data._dtype, data._lanes, Shape());
  if (attrs.strides.empty() && Tensor_attrs_text(attrs).empty()) return bare;
  if (!Is(TYPE_KIND::TENSOR) && !Is(TYPE_KIND::UNRANKED)) Fail("{} is not a tensor type", Text());
  return Within([&] { return bare.Text(); },
                [&] {
                  if (Is(TYPE_KIND::UNRANKED) && (!attrs.strides.empty() || !attrs.named_dims.empty()))
                    Fail("strides and named_dims need a rank");
                  return _glob->Intern_type(data._kind, data._dtype, data._lanes, Shape(), Normalised(attrs, bare));
                });
}

TYPE_PTR TYPE_PTR::Storage_type() const {
  return With(
      {.strides = Tensor_attrs().strides, .storage_offset = Tensor_attrs().storage_offset, .encoding = Encoding()});
}

EXPRS TYPE_PTR::Strides() const {
  if (!Is_contiguous()) return Tensor_attrs().strides;
  EXPRS strides = Shape();
  EXPR step = _glob->Int(1);
  for (size_t axis = strides.size(); axis-- > 0;) {
    const EXPR size = std::exchange(strides[axis], step);
    step = step * size;
  }
  return strides;
}

EXPR TYPE_PTR::Offset(std::span<const EXPR> index) const {
  const EXPRS shape = Shape();
  if (Is_encoded()) return Encoded_offset(Encoding(), shape, index);
  const TENSOR_ATTRS& attrs = Tensor_attrs();
  EXPR offset = _glob->Int(0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    offset = attrs.strides.empty() ? offset * shape[axis] + index[axis] : offset + index[axis] * attrs.strides[axis];
  }
  return attrs.storage_offset ? offset + attrs.storage_offset : offset;
}

EXPR TYPE_PTR::Storage_elements() const {
  if (Is_encoded()) {
    EXPRS panels = Shape();
    panels[Rank() - 2] = Ceil_div(panels[Rank() - 2], encoding::PANEL);
    panels.back() = Panel_units(Encoding(), panels.back());
    return _glob->Product(panels);
  }
  if (Is_plain() || Elements() == 0) return Elements();
  EXPRS highest = Shape();
  const EXPRS strides = Strides();
  for (size_t axis = 0; axis < highest.size(); ++axis)
    highest[axis] = (-strides[axis]).Is_nonnegative() ? _glob->Int(0) : highest[axis] - 1;
  return Offset(highest) + 1;
}

std::string TYPE_PTR::Text() const {
  const std::string_view dtype = Name_of(Dtype());
  std::string attrs = Tensor_attrs_text(Tensor_attrs());
  if (!attrs.empty()) attrs = "<" + attrs + ">";
  switch (Kind()) {
    case TYPE_KIND::SCALAR: return std::string(dtype);
    case TYPE_KIND::VECTOR: return fmt::format("{}<{}>", dtype, Lanes());
    case TYPE_KIND::INDEX:
      return (Dtype() == DTYPE::I32 ? "index32" : "index") + (Bound() ? "<" + Bound().Text() + ">" : "");
    case TYPE_KIND::POINTER: return fmt::format("{}*", dtype);
    case TYPE_KIND::TENSOR: return fmt::format("{}{}{}", dtype, Shape_text(Shape()), attrs);
    case TYPE_KIND::UNRANKED: return fmt::format("{}[*]{}", dtype, attrs);
    default: return "none";
  }
}

}  // namespace air
