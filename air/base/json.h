#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace air {

// What airc writes keeps its keys in the order given. What it reads has them sorted, to be looked up quickly.
using JSON = nlohmann::ordered_json;
using PARSED_JSON = nlohmann::json;

// Takes UTF-8, and UTF-16 with a byte order mark. Python's NaN and Infinity are read as null, or as the JSON in
// `not_finite`. Errors do not name the file.
PARSED_JSON Read_json(const std::string& path);
PARSED_JSON Parse_json(std::string_view text, std::string_view not_finite = "null");

// With a final newline. Bytes that are not UTF-8 become U+FFFD.
std::string Json_text(const JSON& json);

// Adds a key that the object is known to lack, without the search that would make a long object quadratic.
void Append(JSON& object, std::string key, JSON value);

}  // namespace air
