#pragma once

#include "air/base/json.h"
#include "codegen/emit/unit.h"

// What a decoder's tokenizer adds to its files. Each is empty if it has none.
namespace air::codegen {

std::string Tokenizer_declarations(const UNIT& unit);
std::string Tokenizer_definitions(const UNIT& unit);
JSON Tokenizer_json(const UNIT& unit);

}  // namespace air::codegen
