#include "air/tokenizer/description.h"

#include <array>
#include <charconv>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/tokenizer/unicode.h"

namespace air::tokenizer {
namespace {

// GPT-2 writes a visible byte as its Latin-1 character, and the others, in order, as U+0100 and on.
constexpr std::array<int16_t, 0x144> BYTE_OF_CHARACTER = [] {
  std::array<int16_t, 0x144> bytes{};
  bytes.fill(-1);
  for (size_t byte = 0, next = 0x100; byte < 0x100; ++byte) {
    const bool is_visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    bytes.at(is_visible ? byte : next++) = static_cast<int16_t>(byte);
  }
  return bytes;
}();

void Check_length(const std::string& token) {
  if (token.size() > MAX_TOKEN_BYTES) Fail("a token is longer than {} bytes", MAX_TOKEN_BYTES);
}

template <typename MAP>
std::optional<uint32_t> Number_in(const MAP& numbers, const std::string& token) {
  const auto found = numbers.find(token);
  return found == numbers.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::optional<std::string> Bytes_of(const std::string& token) {
  std::string bytes;
  for (const char32_t code : Code_points(token)) {
    if (code >= BYTE_OF_CHARACTER.size() || BYTE_OF_CHARACTER[code] < 0) return std::nullopt;
    bytes += static_cast<char>(BYTE_OF_CHARACTER[code]);
  }
  return bytes;
}

std::string DECODING::Text_of(const std::string& token) const {
  if (is_byte_level) return Bytes_of(token).value_or(token);
  uint8_t byte = 0;
  if (has_byte_fallback && token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
      std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5])
    return {static_cast<char>(byte)};
  if (leading_blank == LEADING_BLANK::ALL_OF_FIRST_TOKEN_DROPPED && token.find(' ') != std::string::npos)
    Fail("the token {} has a blank, which a Metaspace decoder treats unlike {}", Quote(token), Quote(blank));
  std::string text = token;
  for (size_t at = 0; !blank.empty() && (at = text.find(blank, at)) != std::string::npos; ++at)
    text.replace(at, blank.size(), " ");
  return text;
}

void VOCABULARY::Add(const std::string& token, uint64_t number) {
  Check_length(token);
  if (number >= MAX_TOKENS) Fail("the token {} has a number past {}", Quote(token), MAX_TOKENS - 1);
  numbers.emplace(token, number);
}

void VOCABULARY::Add_merge(const std::string& left, const std::string& right) {
  const auto number = [&](const std::string& token) {
    const std::optional<uint32_t> found = Find(token);
    if (!found) Fail("a merge needs {}, which is not in the vocabulary", Quote(token.substr(0, MAX_TOKEN_BYTES)));
    return *found;
  };
  if (merges.size() == MAX_TOKENS) Fail("it has more than {} merges", MAX_TOKENS);
  merges.push_back({number(left), number(right), number(left + right)});
}

std::optional<uint32_t> VOCABULARY::Find(const std::string& token) const { return Number_in(numbers, token); }

void ADDED_TOKENS::Add(ADDED_TOKEN token, const VOCABULARY& vocabulary) {
  Check_length(token.content);
  if (token.content.empty()) return;
  const size_t next = std::max<size_t>(vocabulary.numbers.size(), _tokens.empty() ? 0 : _tokens.rbegin()->first + 1);
  const uint32_t number = Find(token.content).value_or(vocabulary.Find(token.content).value_or(next));
  if (number >= MAX_TOKENS) Fail("it has more than {} tokens", MAX_TOKENS);
  ADDED_TOKEN& entry = _tokens[number];
  if (!entry.content.empty() && entry.content != token.content)
    Fail("the added tokens {} and {} have one number", Quote(entry.content), Quote(token.content));
  _numbers[token.content] = number;
  token.is_special |= entry.is_special;
  entry = std::move(token);
}

std::optional<uint32_t> ADDED_TOKENS::Find(const std::string& content) const { return Number_in(_numbers, content); }

std::vector<std::optional<uint32_t>> DESCRIPTION::Byte_tokens() const {
  std::vector<std::optional<uint32_t>> tokens(0x100);
  for (char32_t code = 0; code < BYTE_OF_CHARACTER.size(); ++code) {
    if (BYTE_OF_CHARACTER[code] < 0) continue;
    const auto byte = static_cast<size_t>(BYTE_OF_CHARACTER[code]);
    if (pipeline.is_byte_level) {
      tokens[byte] = vocabulary.Find(Utf8({&code, 1}));
    } else if (pipeline.has_byte_fallback) {
      tokens[byte] = vocabulary.Find(fmt::format("<0x{:02X}>", byte));
    }
  }
  return tokens;
}

bool DESCRIPTION::Covers_all_text() const {
  const std::vector<std::optional<uint32_t>> tokens = Byte_tokens();
  for (size_t byte = 0; byte <= 0xf4; ++byte) {
    const bool is_character = !pipeline.is_byte_level && byte < 0x80 && vocabulary.Find({static_cast<char>(byte)});
    if (!tokens[byte] && !is_character && byte != 0xc0 && byte != 0xc1) return false;
  }
  return true;
}

}  // namespace air::tokenizer
