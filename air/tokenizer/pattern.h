#pragma once

#include "air/tokenizer/unicode.h"

namespace air::tokenizer {

// A regular expression as a tree.
struct PATTERN {
  enum class KIND : uint8_t { CHARACTER, SEQUENCE, CHOICE, REPEAT, AHEAD, NOT_AHEAD };
  static constexpr int UNBOUNDED = -1;

  // The part of Oniguruma's syntax that doc/tokenizers.md lists. Fails for the rest.
  static PATTERN Parse(std::string_view text);
  static PATTERN Literal(std::string_view text);
  static PATTERN Of(CODE_SET set, KIND kind = KIND::CHARACTER) { return {.kind = kind, .set = std::move(set)}; }
  static PATTERN Repeat(PATTERN part, int least, int most);

  bool May_be_empty() const;

  KIND kind;
  CODE_SET set = {};                // Of a character, or of the next one for a look-ahead.
  std::vector<PATTERN> parts = {};  // An earlier choice wins.
  int least = 0;
  int most = 0;
  bool is_lazy = false;
};

}  // namespace air::tokenizer
