#pragma once

#include "air/tokenizer/description.h"

namespace air::codegen {

// As codegen/prelude/decoder/tokenizer_tables.h lays them out. Fails for a tokenizer that they cannot reproduce.
std::vector<uint32_t> Tokenizer_tables(const tokenizer::DESCRIPTION& description);

}  // namespace air::codegen
