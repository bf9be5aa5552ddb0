#pragma once

#include "air/tensor/builder.h"

namespace air::opt {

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
FUNC_SCOPE Read_past_padding(const FUNC_SCOPE& func, const std::function<bool(const BODY& body)>& can_guard);

}  // namespace air::opt
