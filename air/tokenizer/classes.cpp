#include "air/tokenizer/classes.h"

namespace air::tokenizer {
namespace {

PARSED_JSON Replacement(std::string_view old, std::string_view content) {
  return {{"type", "Replace"}, {"pattern", {{"String", old}}}, {"content", content}};
}

PARSED_JSON Sentencepiece_entries(const PARSED_JSON& unknown, bool strips_blank) {
  PARSED_JSON steps = {Replacement(METASPACE, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}};
  if (strips_blank) steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  return {{"model", {{"fuse_unk", true}, {"byte_fallback", true}, {"unk_token", unknown}}},
          {"decoder", {{"type", "Sequence"}, {"decoders", steps}}}};
}

PARSED_JSON Metaspace_entries(const PARSED_JSON& config, const PARSED_JSON& unknown, bool is_legacy) {
  const bool has_blank = Member(config, "add_prefix_space") != false;
  const char* const scheme = !has_blank ? "never" : is_legacy ? "always" : "first";
  PARSED_JSON entries = Sentencepiece_entries(unknown, has_blank);
  entries["pre_tokenizer"] = {
      {"type", "Metaspace"}, {"replacement", METASPACE}, {"prepend_scheme", scheme}, {"split", false}};
  return entries;
}

PARSED_JSON Code_llama_entries(const PARSED_JSON& config) {
  return Metaspace_entries(config, Member(config, "unk_token"), false);
}

bool Adds_space(const PARSED_JSON& config) { return Is_truthy(Member(config, "add_prefix_space")); }

template <bool HAS_NFC>
PARSED_JSON Gpt2_entries(const PARSED_JSON& config) {
  PARSED_JSON entries = Byte_level_entries({}, HAS_NFC, Adds_space(config));
  entries["pre_tokenizer"]["pretokenizers"][0]["use_regex"] = true;
  return entries;
}

PARSED_JSON Qwen2_entries(const PARSED_JSON& config) {
  return Byte_level_entries({std::string(QWEN2_WORDS)}, true, Adds_space(config));
}

}  // namespace

PARSED_JSON Llama_entries(const PARSED_JSON& config) {
  return Metaspace_entries(config, nullptr, Is_truthy(Member(config, "legacy")));
}

PARSED_JSON Gemma_entries(const PARSED_JSON& config) {
  PARSED_JSON entries = Sentencepiece_entries(Member(config, "unk_token"), false);
  entries["normalizer"] = Replacement(" ", METASPACE);
  return entries;
}

PARSED_JSON Byte_level_entries(const std::vector<std::string>& patterns, bool has_nfc, bool adds_space) {
  PARSED_JSON steps = PARSED_JSON::array();
  for (const std::string& pattern : patterns)
    steps.push_back({{"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}});
  steps.push_back({{"type", "ByteLevel"}, {"add_prefix_space", adds_space}, {"use_regex", false}});
  return {{"normalizer", has_nfc ? PARSED_JSON{{"type", "NFC"}} : PARSED_JSON()},
          {"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", steps}}},
          {"decoder", {{"type", "ByteLevel"}}}};
}

const TOKENIZER_CLASS* TOKENIZER_CLASS::Named(const std::string& name) {
  constexpr const char* END = "<|endoftext|>";
  static const std::map<std::string, TOKENIZER_CLASS> CLASSES = {
      {"CodeLlamaTokenizer",
       {{{"bos_token", "<s>"},
         {"eos_token", "</s>"},
         {"unk_token", "<unk>"},
         {"prefix_token", "\u2581<PRE>"},
         {"middle_token", "\u2581<MID>"},
         {"suffix_token", "\u2581<SUF>"},
         {"eot_token", "\u2581<EOT>"},
         {"fill_token", "<FILL_ME>"}},
        Code_llama_entries,
        FRAMING::BOS}},
      {"GemmaTokenizer",
       {{{"bos_token", "<bos>"},
         {"eos_token", "<eos>"},
         {"unk_token", "<unk>"},
         {"pad_token", "<pad>"},
         {"mask_token", "<mask>"}},
        Gemma_entries}},
      {"GPT2Tokenizer",
       {{{"bos_token", END}, {"eos_token", END}, {"unk_token", END}, {"pad_token", ""}}, Gpt2_entries<false>}},
      {"GPTNeoXTokenizer",
       {{{"bos_token", END}, {"eos_token", END}, {"unk_token", END}, {"pad_token", "<|padding|>"}},
        Gpt2_entries<true>,
        FRAMING::NONE}},
      {"LlamaTokenizer", {{{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}}, Llama_entries}},
      {"Qwen2Tokenizer",
       {{{"eos_token", END}, {"unk_token", END}, {"pad_token", END}}, Qwen2_entries, FRAMING::FILE, true}},
  };
  const auto found = CLASSES.find(name);
  return found == CLASSES.end() ? nullptr : &found->second;
}

std::string Class_name(const PARSED_JSON& model_config, const PARSED_JSON& config, bool is_byte_level) {
  const std::string generic(GENERIC_CLASS);
  // The class for a checkpoint that names none, and whether it also overrides the one that is named.
  const std::map<PARSED_JSON, std::pair<std::string, bool>> families = {{"gemma3_text", {"GemmaTokenizer", false}},
                                                                        {"gpt2", {"GPT2Tokenizer", false}},
                                                                        {"mistral", {generic, true}},
                                                                        {"mixtral", {generic, true}},
                                                                        {"phi3", {generic, true}},
                                                                        {"qwen2", {"Qwen2Tokenizer", true}},
                                                                        {"qwen3", {"Qwen2Tokenizer", false}},
                                                                        {"qwen3_moe", {"Qwen2Tokenizer", false}}};
  const auto family = families.find(Member(model_config, "model_type"));
  const auto [usual, overrides] = family == families.end() ? std::pair{generic, false} : family->second;
  std::string name = usual;
  for (const PARSED_JSON* file : {&model_config, &config}) {
    if (Is_truthy(Member(*file, "tokenizer_class"))) name = (*file)["tokenizer_class"].get<std::string>();
  }
  if (name.ends_with("Fast")) name.resize(name.size() - 4);
  const PARSED_JSON& code = Member(config, "auto_map");
  // A checkpoint that brings its own tokenizer code is taken at its word, even where that code is not run.
  if (!Is_truthy(code.is_object() ? Member(code, "AutoTokenizer") : code)) {
    if (overrides) return usual;
    if (name == "LlamaTokenizer" && is_byte_level) name = generic;
  }
  return name == "PreTrainedTokenizer" || name == "PythonBackend" || name == "BloomTokenizer" ? generic : name;
}

}  // namespace air::tokenizer
