#include "codegen/emit/tokenizer_text.h"

#include "air/base/text.h"
#include "air/decoder/stored_tokenizer.h"
#include "codegen/emit/prelude.h"
#include "codegen/emit/tokenizer_code.h"

namespace air::codegen {
namespace {

std::span<const uint32_t> Tables_of(const UNIT& unit) {
  return unit.decoder ? Stored_tokenizer(unit.glob, AIRC_TABLES_LAYOUT) : std::span<const uint32_t>();
}

// Lines of one string literal. The tables are megabytes, mostly of small numbers, so each escape is as short as can be.
std::string Compact_literal(std::span<const unsigned char> bytes) {
  constexpr size_t LINE_BYTES = 256;
  std::string text;
  for (size_t at = 0; at < bytes.size(); ++at) {
    const unsigned byte = bytes[at];
    if (at % LINE_BYTES == 0) text += at == 0 ? "\"" : "\"\n\"";
    // A question mark could start a trigraph, and an at sign one of the prelude's markers.
    if (byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\' && byte != '?' && byte != '@') {
      text += static_cast<char>(byte);
      continue;
    }
    const bool is_before_digit = at + 1 < bytes.size() && bytes[at + 1] >= '0' && bytes[at + 1] <= '7';
    text += '\\';
    for (const unsigned shift : {6U, 3U, 0U}) {
      if (is_before_digit || shift == 0 || byte >> shift != 0) text += static_cast<char>('0' + (byte >> shift & 7U));
    }
  }
  return text + "\"";
}

}  // namespace

std::string Tokenizer_declarations(const UNIT& unit) {
  const std::span<const uint32_t> words = Tables_of(unit);
  if (words.empty()) return "";
  std::string text = "\n";
  const auto define = [&](std::string_view macro, const auto& value) {
    text += fmt::format("#define {}{} {}\n", unit.macro_prefix, macro, value);
  };
  define("TOKENIZER", 1);
  if (words[airc_at_leading_blank] != airc_keep_blanks) define("LEADING_BLANK", 1);
  define("STREAM_TEXT_SIZE", Stream_text_size(words));
  define("ENCODE_SCRATCH_SIZE(length)", fmt::format("((size_t){}u * ((size_t)(length) + {}u))",
                                                    airc_scratch_per_byte(As_tables(words)), words[airc_at_extra]));
  return text + "\n" + Named_prelude("tokenizer.h", unit.name);
}

std::string Tokenizer_definitions(const UNIT& unit) {
  const std::span<const uint32_t> words = Tables_of(unit);
  if (words.empty()) return "";
  constexpr std::array FILES = {"tokenizer_tables.h", "utf8.h",       "nfc.h",      "pieces.h", "bpe.h",
                                "encode.h",           "token_text.h", "tokenizer.c"};
  return Replace_all(Join(FILES, "", [&](const char* file) { return "\n" + Named_prelude(file, unit.name); }),
                     "\"@tables\"", Compact_literal({As_tables(words), words.size_bytes()}));
}

JSON Tokenizer_json(const UNIT& unit) {
  const std::span<const uint32_t> words = Tables_of(unit);
  if (words.empty()) return {};
  return {{"tokens", words[airc_at_token_count]}, {"bytes", words.size_bytes()}};
}

}  // namespace air::codegen
