#include "air/tokenizer/gguf_tokenizer.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/tokenizer/classes.h"
#include "air/tokenizer/unicode.h"

namespace air::tokenizer {
namespace {

// A file only names the patterns that cut a text into words. They are the ones of those models' tokenizer.json.
struct NAMED_SPLITTING {
  std::vector<std::string> names;
  std::vector<std::string> patterns;
  bool has_nfc = false;
  // Its merges may not reach a word that is a token, and a text starts with BOS unless the file says otherwise.
  bool has_whole_words = false;
};

NAMED_SPLITTING Splitting_named(const std::string& name) {
  const std::string contractions = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  const auto cased = [&](const std::string& ending, const std::string& digits) {
    return lead + upper + "*" + lower + "+" + ending + "|" + lead + upper + "+" + lower + "*" + ending + R"(|\p{N})" +
           digits + R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*)" + spaces;
  };
  const std::string gpt2(GPT2_WORDS);
  const std::string llama3 = contractions + "|" + lead + R"(\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*)" + spaces;
  const std::vector<NAMED_SPLITTING> known = {
      {{"gpt-2", "phi-2", "olmo", "mpt", "granite-docling"}, {gpt2}},
      {{"smollm", "refact", "starcoder", "command-r", "exaone"}, {R"(\p{N})", gpt2}},
      {{"llama3", "llama-v3", "llama-bpe", "falcon3", "lfm2"}, {llama3}, false, true},
      {{"dbrx", "smaug-bpe"}, {llama3}},
      {{"qwen2", "deepseek-r1-qwen"}, {std::string(QWEN2_WORDS)}, true},
      {{"qwen35"},
       {contractions + "|" + lead + R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" + spaces},
       true},
      {{"tekken"}, {cased("", "")}, false, true},
      {{"gpt-4o"}, {cased(contractions + "?", "{1,3}")}},
      {{"deepseek-v3"},
       {R"(\p{N}{1,3})", "[\u4e00-\u9fa5\u3040-\u30ff]+",
        R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*)" + spaces}},
  };
  for (const NAMED_SPLITTING& splitting : known) {
    if (std::ranges::count(splitting.names, name) != 0) return splitting;
  }
  Fail("its splitting pattern is {}, which airc does not know", Quote(name));
}

std::string Valid_text(const PARSED_JSON& text) { return Utf8(Code_points(text.get_ref<const std::string&>())); }

// SentencePiece joins the two neighbours that make the token with the best score.
void Add_merges_by_score(VOCABULARY& vocabulary, const PARSED_JSON& scores) {
  std::vector<std::tuple<double, uint32_t, uint32_t, uint32_t>> found;
  for (const auto& [token, number] : vocabulary.numbers) {
    for (size_t cut = 1; cut < token.size(); ++cut) {
      const std::optional<uint32_t> left = vocabulary.Find(token.substr(0, cut));
      const std::optional<uint32_t> right = left ? vocabulary.Find(token.substr(cut)) : std::nullopt;
      if (!left || !right) continue;
      const double score = scores.at(number).get<double>();
      if (!std::isfinite(score)) Fail("the score of the token {} is not finite", Quote(token));
      if (found.size() == MAX_TOKENS) Fail("it has more than {} merges", MAX_TOKENS);
      found.emplace_back(-score, *left, number, *right);
    }
  }
  std::ranges::sort(found);
  for (const auto& [score, left, result, right] : found) vocabulary.merges.push_back({left, right, result});
}

void Add_listed_merges(VOCABULARY& vocabulary, const PARSED_JSON& merges) {
  if (!merges.is_array()) Fail("it has no merges");
  for (const PARSED_JSON& merge : merges) {
    const std::string both = Valid_text(merge);
    const size_t blank = both.find(' ');
    if (blank == std::string::npos) Fail("merge {} is not a pair of tokens", vocabulary.merges.size() + 1);
    vocabulary.Add_merge(both.substr(0, blank), both.substr(blank + 1));
  }
}

}  // namespace

std::optional<DESCRIPTION> Gguf_description(const PARSED_JSON& metadata) {
  enum TOKEN_TYPE : uint8_t { UNKNOWN = 2, CONTROL = 3, USER_DEFINED = 4 };
  const auto key = [&](const std::string& name) -> auto& { return Member(metadata, "tokenizer.ggml." + name); };
  const auto flag = [&](const char* name, bool absent) { return key(name).is_null() ? absent : Is_truthy(key(name)); };
  const auto text = [&](const char* name) { return key(name).is_string() ? key(name).get<std::string>() : ""; };
  if (key("tokens").is_null()) return std::nullopt;
  const std::vector<std::string> tokens = Mapped(key("tokens"), Valid_text);
  const auto token_of = [&](const std::string& role) {
    const PARSED_JSON& number = key(role + "_token_id");
    if (!number.is_null() && number.get<size_t>() >= tokens.size()) Fail("its {} token is out of range", role);
    return number.is_null() ? PARSED_JSON() : PARSED_JSON(tokens[number.get<size_t>()]);
  };

  const std::string model = text("model");
  PARSED_JSON entries;
  bool usually_has_bos = true;
  if (model == "gpt2") {
    const NAMED_SPLITTING splitting = Splitting_named(text("pre"));
    entries = Byte_level_entries(splitting.patterns, splitting.has_nfc);
    entries["model"]["ignore_merges"] = usually_has_bos = splitting.has_whole_words;
  } else if (model == "llama" && flag("add_space_prefix", true)) {
    entries = Llama_entries({{"legacy", true}});
  } else if (model == "llama" || model == "gemma4") {
    entries = Gemma_entries({{"unk_token", token_of("unknown")}});
  } else {
    Fail("its tokenizer is of the kind {}, and airc knows 'gpt2', 'llama' and 'gemma4'", Quote(model));
  }
  DESCRIPTION description;
  description.pipeline = Parse_pipeline(entries);
  description.decoding = Parse_decoding(entries, description.pipeline);

  VOCABULARY& vocabulary = description.vocabulary;
  for (size_t i = 0; i < tokens.size(); ++i) vocabulary.Add(tokens[i], i);
  model == "llama" ? Add_merges_by_score(vocabulary, key("scores")) : Add_listed_merges(vocabulary, key("merges"));
  const PARSED_JSON& types = key("token_type");
  for (size_t i = 0; i < std::min(tokens.size(), types.size()); ++i) {
    const int type = types.at(i).get<int>();
    if (type == UNKNOWN || type == CONTROL || type == USER_DEFINED)
      description.added.Add({.content = tokens[i], .is_special = type != USER_DEFINED}, vocabulary);
  }
  if (flag("add_bos_token", usually_has_bos) && !token_of("bos").is_null())
    description.pipeline.before = {vocabulary.numbers.at(token_of("bos"))};
  if (flag("add_eos_token", false)) description.pipeline.after = {vocabulary.numbers.at(token_of("eos"))};
  return description;
}

}  // namespace air::tokenizer
