#pragma once

#include <fmt/core.h>

#include <span>
#include <string>
#include <string_view>

#include "air/base/lists.h"

namespace air {

// `text` between `mark`s, with marks, backslashes and control characters escaped, so that it stays on one line.
std::string Quote(std::string_view text, char mark = '\'');

// The first `most` names, each quoted, and "..." if there are more.
std::string Quoted_list(std::span<const std::string> names, size_t most = SIZE_MAX);

// `text` as it is, but with control characters escaped.
std::string Printable(std::string_view text);

// `text` as a string of Graphviz's DOT. A line feed breaks the line; nothing else has a meaning.
std::string Dot_string(std::string_view text);

// "; did you mean 'a' or 'b'?", with the few candidates that are nearest to `wanted`. Empty if there are none.
std::string Suggestions(std::string_view wanted, std::span<const std::string> candidates);

// "2.87 G"
std::string Scaled(double count);

bool Is_word_char(char c);
bool Is_identifier(std::string_view text);

template <typename RANGE, typename SHOW>
std::string Join(const RANGE& items, std::string_view separator, const SHOW& show) {
  std::string text;
  bool is_first = true;
  for (const auto& item : items) {
    if (!is_first) text += separator;
    text += show(item);
    is_first = false;
  }
  return text;
}

template <typename RANGE>
std::string Join(const RANGE& items, std::string_view separator = ", ") {
  return Join(items, separator, [](const auto& item) { return fmt::format("{}", item); });
}

}  // namespace air
