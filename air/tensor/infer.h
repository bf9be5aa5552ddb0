#pragma once

#include "air/tensor/body.h"

namespace air {

// What any result takes from its operands: their device, and whether one requires_grad or is_distributed.
TENSOR_ATTRS Inherited_attrs(const NODES& operands, DTYPE result);

// Those, and what follows from how the body reads: an axis that alone moves a named dimension takes its name, and
// elements that are only moved stay quantised.
TENSOR_ATTRS Inferred_attrs(const BODY& body, const NODES& operands);

// What is declared wins where it says anything. Strides are never inferred, and are left out.
TENSOR_ATTRS Overlay(TENSOR_ATTRS inferred, const TENSOR_ATTRS& declared);

// Fails if broadcasting would line up dimensions that have different names.
void Check_names_line_up(const NODES& operands);

// Whether a node has the elements of its one operand, in the same order.
bool Is_reshape(NODE_PTR node);
// Whether it only reorders that operand's axes.
bool Is_transpose(NODE_PTR node);

// The strides and the offset, in its operand's storage, of a view whose index is linear in each axis.
std::optional<TYPE_PTR> Strided_type(const BODY& view);

}  // namespace air
