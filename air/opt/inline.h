#pragma once

#include "air/tensor/builder.h"

namespace air::opt {

// The value before it is converted.
inline NODE_PTR Uncast(NODE_PTR value) { return value.Is(OPCODE::CAST) ? value.Operand(0) : value; }

// The loads of one operand in a node's body.
NODES Loads_of(NODE_PTR node, const BODY& body, NODE_PTR operand);

// Builds `node` again with `loader` giving its operands' elements. Axis i of the result is axis order[i] of the
// node; no order keeps its own.
using ELEMENT_LOADER =
    std::function<SCALAR(BODY_BUILDER& body, NODE_PTR operand, const EXPRS& index, const EXPRS& guard)>;
NODE_PTR Rebuild(TENSOR_BUILDER& build, NODE_PTR node, const ELEMENT_LOADER& loader,
                 std::span<const int64_t> order = {});

// Builds the matched node again on the images of its operands. The bodies of the `inlined` ones are spliced in, by
// `splice` if there is one, which gets the image.
NODE_PTR Rebuild(const MATCH& match, TENSOR_BUILDER& build, const NODES& inlined = {},
                 const ELEMENT_LOADER& splice = {});

// Notes, on what is built next, that the operand and all that is inside it have no buffer.
void Note_lazy(const MATCH& match, BUILDER& build, NODE_PTR operand);

// Inlines a padded copy into each contraction whose schedule `can_guard` its loads at little cost.
using CAN_GUARD = std::function<bool(const BODY& contraction, const BODY& padding)>;
FUNC_SCOPE Read_past_padding(const FUNC_SCOPE& func, const CAN_GUARD& can_guard);
// Whether a node is one guarded load, perhaps converted, with zeros or a literal where the guard fails.
bool Is_padding(NODE_PTR node);

}  // namespace air::opt
