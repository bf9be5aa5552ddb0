#include "air/onnx/value.h"

#include "air/base/diagnostic.h"
#include "air/onnx/idioms.h"

namespace air::onnx {

FORM::FORM(const VALUE& value) : _is_optional(value.is_present), _small_type(value.small_type) {
  if (value.labels) Fail("a ZipMap's result can only be an output of the model");
  if (value.tensor) {
    _kind = KIND::TENSOR;
    _dtype = value.tensor.Dtype();
    _shapes = {value.tensor.Shape()};
  } else if (value.sequence) {
    _kind = value.sequence->Is_list() ? KIND::LIST : KIND::BUFFER;
    _dtype = value.sequence->dtype;
    _shapes = Mapped(value.sequence->items, &NODE_PTR::Shape);
    if (_kind == KIND::BUFFER) _items = value.sequence->shape;
  }
}

bool FORM::Differs_in_rank(const FORM& other) const {
  return _kind == KIND::TENSOR && other._kind == KIND::TENSOR && _shapes[0].size() != other._shapes[0].size();
}

bool FORM::Widen(const FORM& other, DIM_ID inner) {
  const FORM old = *this;
  if (_kind == KIND::ABSENT) *this = other;
  _is_optional = old._is_optional || other._is_optional;
  if (other._kind == KIND::ABSENT && _kind != KIND::BUFFER) return _is_optional != old._is_optional;
  const FORM& next = other._kind == KIND::ABSENT ? old : other;
  if ((_kind == KIND::TENSOR) != (next._kind == KIND::TENSOR))
    Fail("it gives both a tensor and a sequence for one value");
  // A tensor's dtype is checked where the error can give both shapes.
  if (_small_type != next._small_type || (_kind != KIND::TENSOR && _dtype != next._dtype))
    Fail("it gives two element types for one value");
  const auto ranks = [](const FORM& form) { return Mapped(form._shapes, &EXPRS::size); };
  if (_kind == KIND::BUFFER || next._kind == KIND::BUFFER || (_kind == KIND::LIST && ranks(*this) != ranks(next))) {
    _kind = KIND::BUFFER;
    for (const FORM* form : {&old, &next}) {
      for (const EXPRS& shape : form->_shapes) _items = ITEM_SHAPE::Joined(_items, ITEM_SHAPE(shape));
      if (form->_items) _items = ITEM_SHAPE::Joined(_items, *form->_items);
    }
    _items = _items.value().Outside(inner);
    _shapes.clear();
  }
  return _kind != old._kind || _is_optional != old._is_optional || _items != old._items;
}

NODES FORM::Tensors_of(TENSOR_BUILDER& build, const VALUE& value) const {
  NODES tensors;
  if (_is_optional) tensors.push_back(value.is_present ? value.is_present : build.Constant(DTYPE::BOOL, 1));
  if (_kind == KIND::BUFFER) {
    const SEQUENCE buffer = Buffered(build, value.sequence ? *value.sequence : SEQUENCE{_dtype}, _items);
    tensors.insert(tensors.end(), {buffer.elements, buffer.table});
  } else if (value.tensor) {
    tensors.push_back(value.tensor);
  } else if (value.sequence) {
    tensors.insert(tensors.end(), value.sequence->items.begin(), value.sequence->items.end());
  } else {
    for (const EXPRS& shape : _shapes) {
      const auto least = [](EXPR size) { return size.Is_measured() ? size.Lift(0) : size; };
      tensors.push_back(Filled(build, Mapped(shape, least), _dtype, 0));
    }
  }
  return tensors;
}

VALUE FORM::Value_of(std::span<const NODE_PTR>& tensors) const {
  const auto take = [&] { return std::exchange(tensors, tensors.subspan(1))[0]; };
  const NODE_PTR is_present = _is_optional ? take() : NODE_PTR();
  VALUE value;
  if (_kind == KIND::TENSOR) {
    value = {take(), _small_type};
  } else if (_kind == KIND::LIST) {
    value = VALUE(SEQUENCE{_dtype, Mapped(_shapes, [&](const EXPRS&) { return take(); })});
  } else if (_kind == KIND::BUFFER) {
    value = VALUE(SEQUENCE{_dtype, {}, take(), take(), _items.value()});
  }
  value.is_present = is_present;
  return value;
}

std::vector<FORM> Forms_of(const VALUES& values) {
  return Mapped(values, [](const VALUE& value) { return FORM(value); });
}

NODES Tensors_of(TENSOR_BUILDER& build, const std::vector<FORM>& forms, const VALUES& values) {
  NODES tensors;
  for (size_t i = 0; i < forms.size(); ++i)
    std::ranges::copy(forms[i].Tensors_of(build, values.at(i)), std::back_inserter(tensors));
  return tensors;
}

VALUES Values_of(const std::vector<FORM>& forms, std::span<const NODE_PTR> tensors) {
  return Mapped(forms, [&](const FORM& form) { return form.Value_of(tensors); });
}

}  // namespace air::onnx
