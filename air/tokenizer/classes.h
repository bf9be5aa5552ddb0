#pragma once

#include "air/tokenizer/tokenizer_json.h"

// What transformers' tokenizer classes add to a checkpoint's files, and which of them AutoTokenizer picks. The Python
// package has the same in _tokenizer_classes.py.
namespace air::tokenizer {

constexpr std::string_view GENERIC_CLASS = "TokenizersBackend";
constexpr std::string_view QWEN2_WORDS =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

struct TOKENIZER_CLASS {
  enum class FRAMING : uint8_t { FILE, BOS, NONE };
  using ROLES = std::vector<std::pair<std::string, std::string>>;

  // Null for one that takes tokenizer.json as it is, or that airc does not know.
  static const TOKENIZER_CLASS* Named(const std::string& name);

  ROLES defaults;  // The special tokens, where the files name none.
  // From tokenizer_config.json to entries of tokenizer.json, without a vocabulary.
  PARSED_JSON (*entries)(const PARSED_JSON& config);
  FRAMING framing = FRAMING::FILE;
  bool resets_special_tokens = false;  // They lose their own options, such as lstrip.
};

std::string Class_name(const PARSED_JSON& model_config, const PARSED_JSON& config, bool is_byte_level);

PARSED_JSON Llama_entries(const PARSED_JSON& config);
PARSED_JSON Gemma_entries(const PARSED_JSON& config);
// The patterns split a text in turn.
PARSED_JSON Byte_level_entries(const std::vector<std::string>& patterns, bool has_nfc, bool adds_space = false);

}  // namespace air::tokenizer
