#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

// A BPE tokenizer in the terms of Hugging Face's `tokenizers`, whichever files it comes from.
namespace air::tokenizer {

constexpr uint32_t MAX_TOKENS = 1U << 22U;
constexpr size_t MAX_TOKEN_BYTES = 4096;
// SentencePiece's stand-in for a blank.
constexpr std::string_view METASPACE = "\u2581";

struct STEP {
  enum class KIND : uint8_t {
    NFC,
    REPLACE,       // `text` by `replacement`.
    PREPEND,       // `text` to each piece.
    PREFIX,        // The same, unless the piece starts with it.
    PREFIX_FIRST,  // The same, only at the start of the whole text.
    SPLIT_REGEX,
    SPLIT_TEXT,
    SPLIT_NUMERALS,
  };
  // What becomes of a match.
  enum class BEHAVIOR : uint8_t { ISOLATED, REMOVED, CONTIGUOUS, MERGED_WITH_PREVIOUS, MERGED_WITH_NEXT };
  bool operator==(const STEP&) const = default;
  bool Splits() const { return kind >= KIND::SPLIT_REGEX; }

  KIND kind;
  std::string text = {};
  std::string replacement = {};
  BEHAVIOR behavior = BEHAVIOR::ISOLATED;
  bool is_inverted = false;  // What lies between matches counts as the matches.
};

// All that decides a text's tokens, but for the vocabulary and the added tokens.
struct PIPELINE {
  bool operator==(const PIPELINE&) const = default;

  std::vector<STEP> normalizer;
  std::vector<STEP> pre_tokenizer;
  bool is_byte_level = false;
  bool has_byte_fallback = false;
  bool ignores_merges = false;
  bool fuses_unknown = false;
  std::optional<std::string> unknown;
  std::vector<uint32_t> before;  // The post-processor's tokens.
  std::vector<uint32_t> after;
};

// How a token becomes bytes.
struct DECODING {
  enum class LEADING_BLANK : uint8_t { KEPT, FIRST_DROPPED, ALL_OF_FIRST_TOKEN_DROPPED };

  std::string Text_of(const std::string& token) const;

  bool is_byte_level = false;
  bool has_byte_fallback = false;
  std::string blank;  // What stands for one, if anything does.
  LEADING_BLANK leading_blank = LEADING_BLANK::KEPT;
};

// The bytes for which a byte-level token's characters stand, unless one of them stands for none.
std::optional<std::string> Bytes_of(const std::string& token);

struct VOCABULARY {
  struct MERGE {
    uint32_t left, right, result;
  };

  // A token that it has keeps its number.
  void Add(const std::string& token, uint64_t number);
  void Add_merge(const std::string& left, const std::string& right);
  std::optional<uint32_t> Find(const std::string& token) const;

  std::unordered_map<std::string, uint32_t> numbers;
  std::vector<MERGE> merges;  // By rank.
};

struct ADDED_TOKEN {
  bool operator==(const ADDED_TOKEN&) const = default;

  std::string content;
  bool is_special = false;
  bool is_normalized = false;
  bool is_single_word = false;
  bool strips_left = false;
  bool strips_right = false;
};

class ADDED_TOKENS {
 public:
  bool operator==(const ADDED_TOKENS&) const = default;

  // A new token takes its number in the vocabulary, or else the next free one. A known one gets the new options, but
  // stays special.
  void Add(ADDED_TOKEN token, const VOCABULARY& vocabulary);
  std::optional<uint32_t> Find(const std::string& content) const;
  const std::map<uint32_t, ADDED_TOKEN>& By_number() const { return _tokens; }

 private:
  std::map<uint32_t, ADDED_TOKEN> _tokens;
  std::unordered_map<std::string, uint32_t> _numbers;
};

struct DESCRIPTION {
  // For each byte, the token that stands for it: its character at the byte level, or else its fallback.
  std::vector<std::optional<uint32_t>> Byte_tokens() const;
  // Whether no character is unknown.
  bool Covers_all_text() const;

  VOCABULARY vocabulary;
  ADDED_TOKENS added;
  PIPELINE pipeline;
  DECODING decoding;
  std::vector<std::string> remarks;  // On where transformers would give other tokens.
};

// Of a checkpoint's folder or a GGUF file. Nothing if it has no tokenizer. Fails for a damaged or unsupported one.
std::optional<DESCRIPTION> Read_description(const std::string& path);

}  // namespace air::tokenizer
