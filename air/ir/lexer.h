#pragma once

#include <string>
#include <string_view>

#include "air/ir/dtype.h"

namespace air {

// Reads the tokens of `.air` text. Blanks and comments are skipped; the end of a line is not.
class LEXER {
 public:
  explicit LEXER(std::string_view text);

  // "line:column" of the last token looked at.
  std::string Position() const;
  bool At_end();
  // The next character, or '\n' at the end of the text.
  char Peek();
  // Punctuation, or a whole word.
  bool Accept(std::string_view token);
  void Expect(std::string_view token);
  // Passes the end of this line and any empty lines after it.
  void End_line();

  std::string_view Word();
  std::string String();
  std::string Word_or_string() { return Peek() == '"' ? String() : std::string(Word()); }
  NUMBER Number(DTYPE dtype);
  int64_t Integer() { return Number(DTYPE::I64).integer; }
  uint64_t Unsigned() { return static_cast<uint64_t>(Number(DTYPE::U64).integer); }

  // `open`, items apart by commas, `close`.
  template <typename ITEM>
  void List(std::string_view open, std::string_view close, const ITEM& item) {
    Expect(open);
    if (Accept(close)) return;
    item();
    while (Accept(",")) item();
    Expect(close);
  }

 private:
  [[noreturn]] void Fail_expecting(std::string_view wanted);

  std::string_view _text;
  size_t _at = 0;
  size_t _token = 0;
};

}  // namespace air
