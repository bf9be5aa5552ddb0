#include "air/base/text.h"

#include <algorithm>

namespace air {
namespace {

void Append_printable(std::string& out, char c) {
  const auto byte = static_cast<unsigned char>(c);
  if (byte < 0x20 || byte == 0x7f) {
    out += fmt::format("\\x{:02x}", byte);
  } else {
    out += c;
  }
}

}  // namespace

std::string Quote(std::string_view text, char mark) {
  std::string out(1, mark);
  for (const char c : text) {
    if (c == mark || c == '\\') out += '\\';
    Append_printable(out, c);
  }
  return out + mark;
}

std::string Printable(std::string_view text) {
  std::string out;
  for (const char c : text) Append_printable(out, c);
  return out;
}

bool Is_word_char(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

bool Is_identifier(std::string_view text) {
  return !text.empty() && (text[0] < '0' || text[0] > '9') && std::ranges::all_of(text, Is_word_char);
}

}  // namespace air
