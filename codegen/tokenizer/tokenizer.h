#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "air/ir/scope.h"

namespace air::codegen {

// A compiled tokenizer. It runs the C code that generated programs have, on the tables that they get.
class TOKENIZER {
 public:
  struct ENCODE_OPTIONS {
    bool adds_special = true;    // Such as a BOS token.
    bool parses_special = true;  // A special token's name in the text is that token.
  };
  // What has been decoded of one text.
  struct STREAM {
    unsigned char has_begun = 0;  // 1 for tokens that continue a text, whose leading blank is then kept.
    std::array<unsigned char, 4> held = {};
  };

  // Of a checkpoint's folder or a GGUF file. Nothing if it has none. Fails, with the reason, for one that is damaged
  // or that airc cannot reproduce. `note` is told where transformers would give other tokens.
  static std::optional<TOKENIZER> Read(const std::string& path, const std::function<void(const std::string&)>& note);
  // The one that a program has recorded.
  static std::optional<TOKENIZER> Of(GLOB_SCOPE& glob);
  // The program's source will then have it.
  void Record(GLOB_SCOPE& glob) const;

  std::vector<int32_t> Encode(std::string_view text, ENCODE_OPTIONS options) const;
  bool Is_special(int32_t token) const;
  // The whole characters that the token completes. -1 ends the text.
  std::string Stream(STREAM& stream, int32_t token) const;
  // A whole text, without its special tokens.
  std::string Decode(std::span<const int32_t> tokens, bool continues_text) const;

 private:
  explicit TOKENIZER(std::vector<uint32_t> tables) : _tables(std::move(tables)) {}

  std::vector<uint32_t> _tables;
};

}  // namespace air::codegen
