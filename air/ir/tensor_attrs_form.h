#pragma once

#include "air/ir/type.h"

namespace air {

// Checks the attributes against each other and against the dtype and shape, and puts them in their one normal form.
TENSOR_ATTRS Normalised(TENSOR_ATTRS attrs, TYPE_PTR bare);

// Whether the strides are those of a row-major tensor with its axes in some order. That needs no proof about sizes.
bool Is_dense(const EXPRS& shape, const EXPRS& strides);

// "device=cpu, requires_grad". Equal attributes have equal text.
std::string Tensor_attrs_text(const TENSOR_ATTRS& attrs);

// The same facts as an attribute list, for TYPE_PTR::Attr.
ATTR_ID Tensor_attr_list(ATTR_TAB& tab, const TENSOR_ATTRS& attrs);

}  // namespace air
