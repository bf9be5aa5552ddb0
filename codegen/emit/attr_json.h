#pragma once

#include "air/base/json.h"
#include "air/ir/node.h"

// Types and attributes as the manifest writes them.
namespace air::codegen {

// A number, a dimension's name, or an expression as `.air` writes it.
JSON Dims_json(std::span<const DIM_DATA> dims);
// Each also has its `usual` size.
JSON Unlisted_dims_json(GLOB_SCOPE& glob);
JSON Size_json(GLOB_SCOPE& glob, EXPR size);

// Adds `dtype`, `shape`, `is_contiguous` and the tensor attributes that are set.
void Add_type(JSON& entry, TYPE_PTR type);

// Adds `attributes` with those of the lists and of the type that airc does not know, if there are any. A key with
// several values has a list of them.
void Add_attributes(JSON& entry, const std::vector<ATTR_LIST>& lists, TYPE_PTR type);

}  // namespace air::codegen
