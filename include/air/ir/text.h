#pragma once

#include <functional>
#include <map>
#include <string>

#include "air/ir/scope.h"

// The `.air` text form, which doc/ir.md describes. air/tensor/read.h reads it.
namespace air {

constexpr int AIR_FORMAT_VERSION = 2;

using CONSTANT_STORE = std::function<STORED_CONSTANT(const BLOB&)>;

// Constants that are not small go to `store`. Without one, they keep the place that they were read from, if any.
std::string Print_air(GLOB_SCOPE& glob, const CONSTANT_STORE& store = {});
// Writes FILE.air, and FILE.data beside it if there are large constants.
void Write_air(GLOB_SCOPE& glob, const std::string& path);

// A tensor type with more attributes, written as between its angle brackets: "device=cpu, requires_grad".
TYPE_PTR With_attrs_text(TYPE_PTR type, std::string_view text);

// What the user says of the sizes of a model's inputs, whatever its format.
struct SIZE_OPTIONS {
  // Narrows named dimensions. A range of one value makes the dimension a constant.
  std::map<std::string, RANGE> dims = {};
  // Fixes the shapes of inputs.
  std::map<std::string, std::vector<int64_t>> shapes = {};
};

}  // namespace air
