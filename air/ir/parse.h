#pragma once

#include <map>

#include "air/ir/builder.h"
#include "air/ir/text.h"

namespace air {

// An operation that the entry function may name as if it were an opcode, with its type inferred.
struct SHORTHAND_CALL {
  std::string_view name;
  NODES operands;
  std::map<std::string, EXPRS, std::less<>> arguments;
  std::optional<DTYPE> dtype;  // Of the type that is written after the colon, if one is.
  TENSOR_ATTRS attrs;
};
// The layer that knows tensor operations supplies this. It builds into `func`.
using SHORTHAND = NODE_PTR (*)(FUNC_SCOPE& func, ORIGIN_ID origin, const SHORTHAND_CALL& call);

PROGRAM Parse_program(std::string_view text, const std::string& path, SIZE_OPTIONS sizes, SHORTHAND shorthand);

// Brings a program that has been read from a file of this version, and verified, up to AIR_FORMAT_VERSION.
void Migrate(GLOB_SCOPE& glob, int64_t version);

}  // namespace air
