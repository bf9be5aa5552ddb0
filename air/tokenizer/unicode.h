#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Unicode as Hugging Face's `tokenizers` 0.23 has it, whichever version ICU has. Its parts differ: patterns know
// Unicode 16, the Digits pre-tokenizer 17, and NFC 9.
namespace air::tokenizer {

constexpr char32_t CODE_POINT_COUNT = 0x110000;

class CODE_SET {
 public:
  CODE_SET() = default;
  CODE_SET(char32_t first, char32_t last) : _edges{first, last + 1} {}
  explicit CODE_SET(char32_t only) : CODE_SET(only, only) {}
  bool operator==(const CODE_SET&) const = default;

  CODE_SET operator|(const CODE_SET& other) const;
  CODE_SET operator~() const;
  bool Has(char32_t code) const;
  // The code points at which the set begins and ends in turn.
  const std::vector<char32_t>& Edges() const { return _edges; }
  // `code` must be past all that the set has.
  void Append(char32_t code);

 private:
  std::vector<char32_t> _edges;
};

// A general category such as "Lu", or a group such as "L".
std::optional<CODE_SET> Category(std::string_view name);
CODE_SET White_space();
// What an added token with `single_word` may not touch.
CODE_SET Word_characters();
// What the Digits pre-tokenizer cuts out.
CODE_SET Numerals();

// Without the Hangul syllables. The lists are sorted.
struct NFC_DATA {
  std::vector<std::array<uint32_t, 2>> classes;         // A code point and its combining class, unless that is 0.
  std::vector<std::array<uint32_t, 5>> decompositions;  // A code point and all its parts, padded with 0.
  std::vector<std::array<uint32_t, 3>> compositions;    // Two code points and the one that they make.
};
NFC_DATA Nfc_data();

// Invalid bytes become U+FFFD.
std::u32string Code_points(std::string_view text);
std::string Utf8(std::u32string_view codes);

}  // namespace air::tokenizer
