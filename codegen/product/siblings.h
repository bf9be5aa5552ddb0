#pragma once

#include "air/tensor/builder.h"

// Products of the same rows, as queries, keys and values are.
namespace air::codegen {

ID_MAP<NODE_ID, NODES> Users_of(const FUNC_SCOPE& func);
bool Has_kernel(NODE_PTR node);

// The tensor whose rows a node multiplies along its last axis, or null if it cannot be a sibling.
using ROWS_OF = NODE_PTR (*)(NODE_PTR node);
using FITS_GROUP = bool (*)(const NODES& group, NODE_PTR next);
// Has the users of siblings read them from one map, where they lie side by side, each from the start of a panel. It is
// for the target to make one kernel of that.
FUNC_SCOPE Join_siblings(const FUNC_SCOPE& func, ROWS_OF rows_of, FITS_GROUP fits);

// A node's index, from its column and the index along its other axes that are longer than 1.
EXPRS Whole_index(NODE_PTR node, const EXPRS& row, EXPR column);
// Whether a node reads the rows of an operand as its own, and their columns once each, in order.
bool Reads_in_order(NODE_PTR node, const BODY& body, NODE_PTR operand);

}  // namespace air::codegen
