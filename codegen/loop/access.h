#pragma once

#include "air/tensor/body.h"

// How a body's loads move through memory as its axes advance.
namespace air::codegen {

// The axes that are longer than 1 and in `set`, in the order given.
NODES Axes_in(const BODY& body, NODES axes, AXIS_SET set = ~AXIS_SET{0});
EXPR Volume(const BODY& body, const NODES& axes);

// The folds among `root` and the nodes that it needs, inner ones first.
NODES Folds_in(NODE_PTR root);
// Two lists as one.
template <typename LIST>
LIST Joined(LIST first, const LIST& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}
// Each axis as an expression.
EXPRS Vars(const NODES& axes);

// Adds a part to a guard. Of two parts that differ by a constant, only the stricter stays.
void Add_guard(EXPRS& guard, EXPR part);

// The step of an expression as the axes, taken as one row-major index, advance by one. Nothing if it is not steady.
std::optional<EXPR> Flat_stride(const BODY& body, EXPR expr, const NODES& axes);

inline bool Is_zero_or_one(std::optional<EXPR> stride) { return stride && (stride->Constant() == 0 || *stride == 1); }

// Whether `root` can run over the axes as over one, with each load either standing still or stepping by one element.
bool Is_contiguous(const BODY& body, NODE_PTR root, const NODES& axes);

// Splits the axes so that the second part is the longest tail that `holds` for. It has the last axis in any case.
std::pair<NODES, NODES> Split_tail(const NODES& axes, const std::function<bool(const NODES&)>& holds);

}  // namespace air::codegen
