#pragma once

#include "air/base/json.h"
#include "codegen/emit/unit.h"

// What a decoder adds to each generated file.
namespace air::codegen {

std::string Decoder_macros(const UNIT& unit);
// The enumerators and tables that codegen/prelude/decoder builds on.
std::string Decoder_tables(const UNIT& unit);
// The functions of its interface.
std::string Decoder_definitions(const UNIT& unit);
JSON Decoder_json(const UNIT& unit);

}  // namespace air::codegen
