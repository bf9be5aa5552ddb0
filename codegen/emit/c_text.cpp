#include "codegen/emit/c_text.h"

#include <array>
#include <cctype>
#include <cmath>

#include "air/base/text.h"

namespace air::codegen {

std::string Comment_text(std::string_view text) {
  std::string out;
  for (const char c : Printable(text)) {
    // A space breaks up comment marks and trigraphs.
    const char last = out.empty() ? ' ' : out.back();
    if ((last == '*' && c == '/') || (last == '/' && c == '*') || (last == '?' && c == '?')) out += ' ';
    out += c;
  }
  return out;
}

std::string Comment(const std::vector<std::string>& paragraphs, std::string_view indent) {
  constexpr size_t WIDTH = 112;
  std::vector<std::string> lines;
  for (const std::string& paragraph : paragraphs) {
    std::string rest = Comment_text(paragraph);
    while (rest.size() > WIDTH) {
      size_t cut = rest.rfind(", ", WIDTH);
      if (cut == std::string::npos) cut = rest.find(", ");
      if (cut == std::string::npos) break;
      lines.push_back(rest.substr(0, cut + 1));
      rest.replace(0, cut + 1, " ");
    }
    lines.push_back(rest.ends_with('\\') ? rest + "." : rest);
  }
  return fmt::format("{0}/* {1} */\n", indent, Join(lines, fmt::format("\n{} * ", indent)));
}

std::string String_literal(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\' || c == '?') out += '\\';
    out += byte < 0x20 || byte >= 0x7f ? fmt::format("\\{:03o}", byte) : std::string(1, c);
  }
  return out + '"';
}

std::string Number_literal(DTYPE dtype, NUMBER value) {
  if (!Is_float(dtype)) {
    if (dtype == DTYPE::U64) return fmt::format("UINT64_C({})", static_cast<uint64_t>(value.integer));
    if (value.integer == INT64_MIN) return "INT64_MIN";
    if (dtype == DTYPE::U32) return fmt::format("{}u", value.integer);
    return value.integer < 0 ? fmt::format("({})", value.integer) : std::to_string(value.integer);
  }
  if (std::isnan(value.real)) return "NAN";
  if (std::isinf(value.real)) return value.real < 0 ? "(-INFINITY)" : "INFINITY";
  std::string text =
      dtype == DTYPE::F64 ? fmt::format("{}", value.real) : fmt::format("{}", static_cast<float>(value.real));
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  if (dtype != DTYPE::F64) text += 'f';
  return text[0] == '-' ? "(" + text + ")" : text;
}

std::string_view C_type(DTYPE dtype) {
  constexpr std::array<std::string_view, 13> TYPES = {"uint8_t",  "int8_t",   "int16_t",  "int32_t",  "int64_t",
                                                      "uint8_t",  "uint16_t", "uint32_t", "uint64_t", "uint16_t",
                                                      "uint16_t", "float",    "double"};
  return TYPES[static_cast<size_t>(dtype)];
}

std::string Upper_case(std::string_view text) {
  std::string out;
  for (const char c : text) out += static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return out;
}

std::string WORDS::Take(std::string_view wish) {
  constexpr size_t MAX_LENGTH = 48;
  std::string stem;
  for (const char c : wish.substr(0, MAX_LENGTH)) {
    if (Is_word_char(c) && c != '_') {
      stem += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    } else if (!stem.empty() && stem.back() != '_') {
      stem += '_';
    }
  }
  if (stem.ends_with('_')) stem.pop_back();
  if (stem.empty()) stem = "unnamed";
  std::string word = stem;
  for (int suffix = 2; !_taken.insert(word).second; ++suffix) word = fmt::format("{}_{}", stem, suffix);
  return word;
}

}  // namespace air::codegen
