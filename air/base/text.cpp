#include "air/base/text.h"

#include <algorithm>
#include <cctype>
#include <tuple>
#include <vector>

namespace air {
namespace {

// The fewest edits that turn `wanted` into some tail of `candidate`, whatever their case.
size_t Distance(std::string_view wanted, std::string_view candidate) {
  const auto fold = [](char c) { return c == '/' ? '.' : std::tolower(static_cast<unsigned char>(c)); };
  std::vector<size_t> row(candidate.size() + 1);
  for (const char c : wanted) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (fold(c) == fold(candidate[i - 1]) ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string Dot_string(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '\n') {
      out += "\\n";
      continue;
    }
    for (const char shown : Printable({&c, 1})) {
      if (shown == '"' || shown == '\\') out += '\\';
      out += shown == '&' ? "&amp;" : std::string(1, shown);  // Graphviz reads entities even in plain strings.
    }
  }
  return out + '"';
}

std::string Suggestions(std::string_view wanted, std::span<const std::string> candidates) {
  constexpr size_t MAX_SUGGESTIONS = 3;
  constexpr size_t MAX_COMPARED = 96;
  const auto tail = [&](std::string_view text) {
    return text.substr(text.size() - std::min(text.size(), MAX_COMPARED));
  };
  std::vector<std::tuple<size_t, size_t, std::string_view>> ranked;
  for (const std::string& name : candidates) ranked.emplace_back(Distance(tail(wanted), tail(name)), name.size(), name);
  std::sort(ranked.begin(), ranked.end());
  ranked.resize(std::min(ranked.size(), MAX_SUGGESTIONS));
  if (ranked.empty()) return "";
  return "; did you mean " + Join(ranked, " or ", [](const auto& entry) { return Quote(std::get<2>(entry)); }) + "?";
}

std::string Scaled(double count) {
  std::string_view prefixes = " kMGTPE";
  for (; count >= 999.5 && prefixes.size() > 1; count /= 1000) prefixes.remove_prefix(1);
  return prefixes[0] == ' ' ? fmt::format("{:.3g}", count) : fmt::format("{:.3g} {}", count, prefixes[0]);
}

std::string Quote(std::string_view text, char mark) {
  std::string escaped;
  for (const char c : text) {
    if (c == mark || c == '\\') escaped += '\\';
    escaped += c;
  }
  return mark + Printable(escaped) + mark;
}

std::string Quoted_list(std::span<const std::string> names, size_t most) {
  const auto quoted = [](const std::string& name) { return Quote(name); };
  return Join(names.first(std::min(names.size(), most)), ", ", quoted) + (names.size() > most ? ", ..." : "");
}

std::string Printable(std::string_view text) {
  std::string out;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    out += byte < 0x20 || byte == 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return out;
}

bool Is_word_char(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

bool Is_identifier(std::string_view text) {
  return !text.empty() && (text[0] < '0' || text[0] > '9') && std::ranges::all_of(text, Is_word_char);
}

}  // namespace air
