#pragma once

#include "air/base/lists.h"
#include "air/tensor/body.h"

// How a body's loads move through memory as its axes advance.
namespace air::codegen {

// The axes that are longer than 1 and in `set`, in the order given.
NODES Axes_in(const BODY& body, NODES axes, AXIS_SET set = ~AXIS_SET{0});
EXPR Volume(const BODY& body, const NODES& axes);

// The folds among `root` and the nodes that it needs, inner ones first.
NODES Folds_in(NODE_PTR root);
// Whether data gives an index of the position that a scatter writes, and that varies along these axes.
bool Data_moves_place(const BODY& body, AXIS_SET axes);
// Each axis as an expression.
EXPRS Vars(const NODES& axes);

// Adds a part to a guard. Of two parts that differ by a constant, only the stricter stays.
void Add_guard(EXPRS& guard, EXPR part);

// The step of an expression as the axes, taken as one row-major index, advance by one. Nothing if it is not steady.
std::optional<EXPR> Flat_stride(const BODY& body, EXPR expr, const NODES& axes);

// The axes in the order in which the first load that they all move lies in memory.
NODES Outermost_first(NODE_PTR root, NODES axes);

inline bool Is_zero_or_one(std::optional<EXPR> stride) { return stride && (stride->Constant() == 0 || *stride == 1); }

// Whether `root` can run over the axes as over one: they move nothing but loads, each by a steady step.
bool Is_flat(const BODY& body, NODE_PTR root, const NODES& axes);
// The same, with each load either standing still or stepping by one element.
bool Is_contiguous(const BODY& body, NODE_PTR root, const NODES& axes);

// Splits the axes so that the second part is the longest tail that `holds` for. It has the last axis in any case.
std::pair<NODES, NODES> Split_tail(const NODES& axes, const std::function<bool(const NODES&)>& holds);

}  // namespace air::codegen
