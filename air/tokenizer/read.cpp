// Finds a model's tokenizer files, and puts together what they say.
#include <algorithm>
#include <filesystem>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/checkpoint/gguf_file.h"
#include "air/checkpoint/import.h"
#include "air/tokenizer/declared_tokens.h"
#include "air/tokenizer/gguf_tokenizer.h"

namespace air::tokenizer {
namespace {

namespace fs = std::filesystem;

// As `Within`, and a value of the wrong type is a diagnostic too.
template <typename WORK>
auto Reading(std::string_view place, const WORK& work) {
  try {
    return Within([&] { return place; }, work);
  } catch (const PARSED_JSON::exception& error) {
    const std::string_view what = error.what();
    Fail("{}: it is malformed: {}", place, Printable(what.substr(what.find("] ") + 2)));
  }
}

// A link to an absent file counts, so that it is reported.
bool Is_present(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(file, ignored));
}

// Copying and comparing values recurses.
void Check_depth(const PARSED_JSON& value, int levels_left) {
  if (!value.is_structured()) return;
  if (levels_left == 0) Fail("it is nested too deeply");
  for (const PARSED_JSON& item : value) Check_depth(item, levels_left - 1);
}

PARSED_JSON Read_object(const fs::path& folder, const char* name) {
  constexpr int MAX_DEPTH = 64;
  if (!Is_present(folder / name)) return PARSED_JSON::object();
  return Reading(name, [&] {
    PARSED_JSON object = Read_json(folder / name);
    if (!object.is_object()) Fail("it is not a JSON object");
    Check_depth(object, MAX_DEPTH);
    return object;
  });
}

// transformers' class keeps only the vocabulary and the post-processor of tokenizer.json.
bool Class_agrees(const TOKENIZER_CLASS& kind, const TOKENIZER_FILES& files, const DECLARED_TOKENS& declared,
                  const DESCRIPTION& description) {
  ADDED_TOKENS added;
  declared.Add_to(added, description.vocabulary);
  PARSED_JSON config = files.config;
  config["unk_token"] = declared.Content_of_role("unk_token");
  PARSED_JSON entries = kind.entries(config);
  if (kind.framing == TOKENIZER_CLASS::FRAMING::FILE)
    entries["post_processor"] = Member(files.tokenizer, "post_processor");
  PIPELINE pipeline = Parse_pipeline(entries);
  if (const PARSED_JSON bos = declared.Content_of_role("bos_token");
      kind.framing == TOKENIZER_CLASS::FRAMING::BOS && !bos.is_null())
    pipeline.before = {added.Find(bos).value_or(MAX_TOKENS)};
  if (description.Covers_all_text()) {
    pipeline.unknown = description.pipeline.unknown;
    pipeline.fuses_unknown = description.pipeline.fuses_unknown;
  }
  return added == description.added && pipeline == description.pipeline;
}

void Apply_config(const TOKENIZER_FILES& files, const PARSED_JSON& model_config, DESCRIPTION& description) {
  const bool is_byte_level = description.pipeline.is_byte_level || description.decoding.is_byte_level;
  const std::string name = Class_name(model_config, files.config, is_byte_level);
  const TOKENIZER_CLASS* const kind = TOKENIZER_CLASS::Named(name);
  const DECLARED_TOKENS declared(files, kind);
  declared.Add_to(description.added, description.vocabulary);

  if (kind != nullptr && !Class_agrees(*kind, files, declared, description)) {
    description.remarks.push_back(fmt::format(
        "the compiled tokenizer follows tokenizer.json; transformers and the Python package use {}'s own steps, which "
        "give some texts other tokens",
        name));
  }
  std::vector<std::string> ignored =
      Filtered<std::string>({"fast_tokenizer_files", "fix_mistral_regex", "sanitize_control_tokens",
                             "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"},
                            [&](const std::string& key) { return Is_truthy(Member(files.config, key)); });
  if (kind == nullptr && name != GENERIC_CLASS) ignored.push_back("the tokenizer_class " + Quote(name));
  if (!ignored.empty()) {
    description.remarks.push_back(
        fmt::format("the compiled tokenizer follows tokenizer.json and ignores {}, so it can differ from transformers'",
                    Join(ignored)));
  }
}

}  // namespace

std::optional<DESCRIPTION> Read_description(const std::string& path) {
  if (checkpoint::Is_gguf(path))
    return Reading("tokenizer.ggml", [&] { return Gguf_description(checkpoint::Read_gguf(path).metadata); });
  const fs::path folder = path;
  if (!Is_present(folder / "tokenizer.json")) {
    for (const char* other : {"tokenizer.model", "vocab.json", "tekken.json", "tokenizer_config.json"}) {
      if (Is_present(folder / other)) Fail("it has {} but no tokenizer.json, which save_pretrained writes", other);
    }
    return std::nullopt;
  }
  TOKENIZER_FILES files{Read_object(folder, "tokenizer.json"), Read_object(folder, "tokenizer_config.json")};
  if (!files.config.contains("added_tokens_decoder")) {
    files.special_tokens_map = Read_object(folder, "special_tokens_map.json");
    files.added_tokens = Read_object(folder, "added_tokens.json");
  }
  DESCRIPTION description = Reading("tokenizer.json", [&] { return Parse_description(files.tokenizer); });
  const PARSED_JSON model_config = Read_object(folder, "config.json");
  Reading("the added and special tokens", [&] { Apply_config(files, model_config, description); });
  return description;
}

}  // namespace air::tokenizer
