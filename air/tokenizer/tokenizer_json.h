#pragma once

#include "air/base/json.h"
#include "air/tokenizer/description.h"

// The entries of tokenizer.json. A value of the wrong type throws one of PARSED_JSON's exceptions.
namespace air::tokenizer {

// The pattern that ByteLevel has built in.
constexpr std::string_view GPT2_WORDS = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Null if it is absent, or if `object` is no object.
const PARSED_JSON& Member(const PARSED_JSON& object, const std::string& key);
// As Python's `bool`.
bool Is_truthy(const PARSED_JSON& value);

DESCRIPTION Parse_description(const PARSED_JSON& file);
// These need no vocabulary in `file`.
PIPELINE Parse_pipeline(const PARSED_JSON& file);
DECODING Parse_decoding(const PARSED_JSON& file, const PIPELINE& pipeline);
// An object with a content and any options.
ADDED_TOKEN Parse_added_token(const PARSED_JSON& token);

}  // namespace air::tokenizer
