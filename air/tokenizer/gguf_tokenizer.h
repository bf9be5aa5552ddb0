#pragma once

#include "air/base/json.h"
#include "air/tokenizer/description.h"

namespace air::tokenizer {

// From a GGUF file's keys, as the Python package's _gguf_tokenizer.py reads them. Nothing if they have no tokens.
std::optional<DESCRIPTION> Gguf_description(const PARSED_JSON& metadata);

}  // namespace air::tokenizer
