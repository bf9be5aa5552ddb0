#include "air/tokenizer/tokenizer_json.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/tokenizer/unicode.h"

namespace air::tokenizer {
namespace {

using STEPS = std::vector<STEP>;

const std::string& Text_at(const PARSED_JSON& object, const char* key) {
  if (!Member(object, key).is_string()) Fail("{} is missing, or is not a string", key);
  return object[key].get_ref<const std::string&>();
}

bool Flag_at(const PARSED_JSON& object, const char* key, bool absent) {
  const PARSED_JSON& value = Member(object, key);
  if (!value.is_null() && !value.is_boolean()) Fail("{} is neither true nor false", key);
  return value.is_null() ? absent : value.get<bool>();
}

const PARSED_JSON& List_at(const PARSED_JSON& object, const char* key) {
  if (!Member(object, key).is_array()) Fail("{} is missing, or is not a list", key);
  return object[key];
}

const std::string& Short_text_at(const PARSED_JSON& object, const char* key) {
  constexpr size_t MAX_BYTES = 64;
  const std::string& text = Text_at(object, key);
  if (text.empty() || text.size() > MAX_BYTES) Fail("{} is empty, or longer than {} bytes", key, MAX_BYTES);
  return text;
}

uint32_t Token_number(const PARSED_JSON& number) {
  if (!number.is_number_unsigned() || number >= MAX_TOKENS) Fail("a token's number is not 0 to {}", MAX_TOKENS - 1);
  return number.get<uint32_t>();
}

void Flatten(const PARSED_JSON& entry, const char* list_key, std::vector<const PARSED_JSON*>& steps) {
  constexpr size_t MAX_STEPS = 16;
  if (entry.is_null()) return;
  if (Text_at(entry, "type") == "Sequence") {
    for (const PARSED_JSON& part : List_at(entry, list_key)) Flatten(part, list_key, steps);
    return;
  }
  if (steps.size() == MAX_STEPS) Fail("it has more than {} steps", MAX_STEPS);
  steps.push_back(&entry);
}

// Gives `read` the type and the entry of each step, through any Sequences. It returns whether it knows the type.
void Read_steps(const PARSED_JSON& file, const char* key, const char* list_key,
                const std::function<bool(const std::string&, const PARSED_JSON&)>& read) {
  Within([&] { return key; },
         [&] {
           std::vector<const PARSED_JSON*> steps;
           Flatten(Member(file, key), list_key, steps);
           for (const PARSED_JSON* step : steps) {
             const std::string& type = Text_at(*step, "type");
             if (!read(type, *step)) Fail("airc cannot reproduce this {}", Quote(type));
           }
         });
}

bool Has_text_pattern(const PARSED_JSON& step) { return Member(step, "pattern").contains("String"); }

bool Read_normalizer(const std::string& type, const PARSED_JSON& step, STEPS& steps) {
  if (type == "NFC" && steps.empty()) {
    steps.push_back({STEP::KIND::NFC});
  } else if (type == "Prepend") {
    steps.push_back({STEP::KIND::PREPEND, Short_text_at(step, "prepend")});
  } else if (type == "Replace" && Has_text_pattern(step)) {
    steps.push_back({STEP::KIND::REPLACE, Short_text_at(step["pattern"], "String"), Short_text_at(step, "content")});
  } else {
    return false;
  }
  return true;
}

void Read_split(const PARSED_JSON& step, PIPELINE& pipeline) {
  constexpr std::array<std::string_view, 5> BEHAVIORS = {"Isolated", "Removed", "Contiguous", "MergedWithPrevious",
                                                         "MergedWithNext"};
  const auto* const behavior = std::ranges::find(BEHAVIORS, Text_at(step, "behavior"));
  if (behavior == BEHAVIORS.end()) Fail("the behavior {} is unknown", Quote(Text_at(step, "behavior")));
  const bool is_text = Has_text_pattern(step);
  const STEP split{
      .kind = is_text ? STEP::KIND::SPLIT_TEXT : STEP::KIND::SPLIT_REGEX,
      .text = is_text ? Short_text_at(step["pattern"], "String") : Text_at(Member(step, "pattern"), "Regex"),
      .behavior = static_cast<STEP::BEHAVIOR>(behavior - BEHAVIORS.begin()),
      .is_inverted = Flag_at(step, "invert", false)};
  // Gemma splits at the blanks that it has just replaced.
  const bool is_idle = is_text && split.text == " " && !split.is_inverted && pipeline.pre_tokenizer.empty() &&
                       pipeline.normalizer == STEPS{{STEP::KIND::REPLACE, " ", std::string(METASPACE)}};
  if (!is_idle) pipeline.pre_tokenizer.push_back(split);
}

std::string Prepend_scheme(const PARSED_JSON& step) {
  if (!Flag_at(step, "add_prefix_space", true)) return "never";
  const std::string scheme = step.contains("prepend_scheme") ? Text_at(step, "prepend_scheme") : "always";
  if (scheme != "always" && scheme != "first" && scheme != "never") Fail("the scheme {} is unknown", Quote(scheme));
  return scheme;
}

void Read_metaspace(const PARSED_JSON& step, PIPELINE& pipeline) {
  STEPS& steps = pipeline.pre_tokenizer;
  const std::string& blank = Text_at(step, "replacement");
  if (Code_points(blank).size() != 1) Fail("the replacement is not one character");
  const std::string scheme = Prepend_scheme(step);
  // `tokenizers` goes by where a piece was in the text as it was given, which airc does not track through steps.
  if (scheme == "first" && !(steps.empty() && pipeline.normalizer.empty()))
    Fail("airc cannot reproduce a Metaspace with the scheme 'first' after other steps");
  steps.push_back({STEP::KIND::REPLACE, " ", blank});
  if (scheme != "never") steps.push_back({scheme == "first" ? STEP::KIND::PREFIX_FIRST : STEP::KIND::PREFIX, blank});
  if (Flag_at(step, "split", true))
    steps.push_back({.kind = STEP::KIND::SPLIT_TEXT, .text = blank, .behavior = STEP::BEHAVIOR::MERGED_WITH_NEXT});
}

bool Read_pre_tokenizer(const std::string& type, const PARSED_JSON& step, PIPELINE& pipeline) {
  STEPS& steps = pipeline.pre_tokenizer;
  if (pipeline.is_byte_level) Fail("airc cannot reproduce a step after ByteLevel");
  if (type == "ByteLevel") {
    pipeline.is_byte_level = true;
    if (Flag_at(step, "add_prefix_space", true)) steps.push_back({STEP::KIND::PREFIX, " "});
    if (Flag_at(step, "use_regex", true)) steps.push_back({STEP::KIND::SPLIT_REGEX, std::string(GPT2_WORDS)});
  } else if (type == "Digits") {
    const bool is_each = Flag_at(step, "individual_digits", false);
    steps.push_back({.kind = STEP::KIND::SPLIT_NUMERALS,
                     .behavior = is_each ? STEP::BEHAVIOR::ISOLATED : STEP::BEHAVIOR::CONTIGUOUS});
  } else if (type == "Split") {
    Read_split(step, pipeline);
  } else if (type == "Metaspace") {
    Read_metaspace(step, pipeline);
  } else {
    return false;
  }
  return true;
}

bool Read_post_processor(const std::string& type, const PARSED_JSON& step, PIPELINE& pipeline) {
  if (type == "ByteLevel") return true;  // It only changes offsets.
  if (!pipeline.before.empty() || !pipeline.after.empty()) return false;
  if (type == "RobertaProcessing" || type == "BertProcessing") {
    pipeline.before = {Token_number(List_at(step, "cls").at(1))};
    pipeline.after = {Token_number(List_at(step, "sep").at(1))};
    return true;
  }
  if (type != "TemplateProcessing") return false;
  int texts = 0;
  for (const PARSED_JSON& item : List_at(step, "single")) {
    if (item.contains("Sequence")) {
      if (Text_at(item["Sequence"], "id") != "A") return false;
      ++texts;
      continue;
    }
    const std::string& name = Text_at(Member(item, "SpecialToken"), "id");
    std::vector<uint32_t>& tokens = texts == 0 ? pipeline.before : pipeline.after;
    for (const PARSED_JSON& number : List_at(Member(Member(step, "special_tokens"), name), "ids"))
      tokens.push_back(Token_number(number));
    if (tokens.size() > MAX_TOKENS) return false;
  }
  return texts == 1;
}

void Read_model_options(const PARSED_JSON& model, PIPELINE& pipeline) {
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    if (Is_truthy(Member(model, key))) Fail("airc cannot reproduce BPE with {}", key);
  }
  pipeline.has_byte_fallback = Flag_at(model, "byte_fallback", false);
  pipeline.ignores_merges = Flag_at(model, "ignore_merges", false);
  pipeline.fuses_unknown = Flag_at(model, "fuse_unk", false);
  if (!Member(model, "unk_token").is_null()) pipeline.unknown = Text_at(model, "unk_token");
}

VOCABULARY Parse_vocabulary(const PARSED_JSON& model) {
  VOCABULARY vocabulary;
  if (!Member(model, "vocab").is_object()) Fail("vocab is missing, or is not an object");
  vocabulary.numbers.reserve(model["vocab"].size());
  for (const auto& [token, number] : model["vocab"].get_ref<const PARSED_JSON::object_t&>())
    vocabulary.Add(token, Token_number(number));
  for (const PARSED_JSON& merge : List_at(model, "merges")) {
    if (merge.is_array() && merge.size() == 2) {
      vocabulary.Add_merge(merge[0].get_ref<const std::string&>(), merge[1].get_ref<const std::string&>());
      continue;
    }
    const std::string both = merge.is_string() ? merge.get<std::string>() : "";
    if (both.starts_with("#version")) continue;
    if (std::ranges::count(both, ' ') != 1) Fail("merge {} is not a pair of tokens", vocabulary.merges.size() + 1);
    vocabulary.Add_merge(both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1));
  }
  return vocabulary;
}

}  // namespace

const PARSED_JSON& Member(const PARSED_JSON& object, const std::string& key) {
  static const PARSED_JSON ABSENT;
  const auto found = object.find(key);
  return found == object.end() ? ABSENT : *found;
}

bool Is_truthy(const PARSED_JSON& value) {
  if (value.is_string()) return !value.get_ref<const std::string&>().empty();
  return value.is_number() ? value != 0 : value.is_boolean() ? value.get<bool>() : !value.empty();
}

PIPELINE Parse_pipeline(const PARSED_JSON& file) {
  PIPELINE pipeline;
  Read_steps(file, "normalizer", "normalizers",
             [&](const auto& type, const auto& step) { return Read_normalizer(type, step, pipeline.normalizer); });
  Read_steps(file, "pre_tokenizer", "pretokenizers",
             [&](const auto& type, const auto& step) { return Read_pre_tokenizer(type, step, pipeline); });
  Read_steps(file, "post_processor", "processors",
             [&](const auto& type, const auto& step) { return Read_post_processor(type, step, pipeline); });
  Read_model_options(Member(file, "model"), pipeline);
  return pipeline;
}

DECODING Parse_decoding(const PARSED_JSON& file, const PIPELINE& pipeline) {
  if (Member(file, "decoder").is_null())
    return {pipeline.is_byte_level, pipeline.has_byte_fallback, std::string(METASPACE)};
  // The steps must come in this order, since each would also change what a later one makes.
  enum STAGE : uint8_t { START, BLANKS, BYTES, FUSED, END } stage = START;
  DECODING decoding;
  Read_steps(file, "decoder", "decoders", [&](const std::string& type, const PARSED_JSON& step) {
    const STAGE before = stage;
    if (type == "ByteLevel" && before == START) {
      decoding.is_byte_level = true;
      stage = END;
    } else if (type == "Replace" && Has_text_pattern(step) && Member(step, "content") == " ") {
      decoding.blank = Short_text_at(step["pattern"], "String");
      stage = BLANKS;
    } else if (type == "Metaspace") {
      decoding.blank = Short_text_at(step, "replacement");
      if (Prepend_scheme(step) != "never") decoding.leading_blank = DECODING::LEADING_BLANK::ALL_OF_FIRST_TOKEN_DROPPED;
      stage = BLANKS;
    } else if (type == "ByteFallback" && decoding.leading_blank == DECODING::LEADING_BLANK::KEPT) {
      decoding.has_byte_fallback = true;
      stage = BYTES;
    } else if (type == "Fuse") {
      stage = FUSED;
    } else if (type == "Strip" && before == FUSED && decoding.leading_blank == DECODING::LEADING_BLANK::KEPT &&
               Member(step, "content") == " " && Member(step, "start") == 1 && Member(step, "stop") == 0) {
      decoding.leading_blank = DECODING::LEADING_BLANK::FIRST_DROPPED;
      stage = END;
    }
    return stage > before;
  });
  return decoding;
}

ADDED_TOKEN Parse_added_token(const PARSED_JSON& token) {
  const bool is_special = Flag_at(token, "special", false);
  return {.content = Text_at(token, "content"),
          .is_special = is_special,
          .is_normalized = Flag_at(token, "normalized", !is_special),
          .is_single_word = Flag_at(token, "single_word", false),
          .strips_left = Flag_at(token, "lstrip", false),
          .strips_right = Flag_at(token, "rstrip", false)};
}

DESCRIPTION Parse_description(const PARSED_JSON& file) {
  const PARSED_JSON& model = Member(file, "model");
  if (model.contains("type") && Text_at(model, "type") != "BPE")
    Fail("its model is {}, and airc knows only BPE", Quote(Text_at(model, "type")));
  DESCRIPTION description;
  description.pipeline = Parse_pipeline(file);
  description.decoding = Parse_decoding(file, description.pipeline);
  description.vocabulary = Parse_vocabulary(model);
  if (!file.contains("added_tokens")) return description;
  for (const PARSED_JSON& token : List_at(file, "added_tokens"))
    description.added.Add(Parse_added_token(token), description.vocabulary);
  return description;
}

}  // namespace air::tokenizer
