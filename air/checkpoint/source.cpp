#include "air/checkpoint/source.h"

#include <filesystem>

#include "air/base/diagnostic.h"
#include "air/base/json.h"
#include "air/base/text.h"
#include "air/checkpoint/gguf_file.h"
#include "air/checkpoint/safetensors.h"

namespace air::checkpoint {
namespace {

// Releases of transformers have had the text model in several places. All else is left out.
STORED_TENSORS Text_tensors(const STORED_TENSORS& all) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> PREFIXES = {
      {{"model.language_model.", "model."},
       {"model.text_model.", "model."},
       {"language_model.", ""},
       {"lm_head.", "lm_head."}}};
  STORED_TENSORS tensors;
  for (const auto& [name, tensor] : all) {
    for (const auto& [old, own] : PREFIXES) {
      if (name.starts_with(old)) tensors.emplace(std::string(own) + name.substr(old.size()), tensor);
    }
  }
  return std::ranges::any_of(tensors, [](const auto& entry) { return entry.first.starts_with("model."); }) ? tensors
                                                                                                           : all;
}

}  // namespace

SOURCE SOURCE::Open(const std::string& path) {
  if (Is_gguf(path)) return Gguf_source(path);
  const char* const file = "config.json";
  return Within(
      [&] { return file; },
      [&]() -> SOURCE {
        const CONFIG config = CONFIG::Read(std::filesystem::path(path) / file);
        const auto read = [path, named = config.Text("transformers_weights", "")] { return Read_weights(path, named); };
        if (!config.Has("text_config")) return {config, file, read};
        return {
            config.Child("text_config")
                .Inheriting(config, {"tie_word_embeddings", "dtype", "torch_dtype", "eos_token_id",
                                     "quantization_config", "quantization"}),
            file, [read] { return Text_tensors(read()); },
            fmt::format("{} is multimodal; airc compiles only its text model", Quote(config.Text("model_type", "")))};
      });
}

std::vector<std::string> Files_of(const std::string& path) {
  if (Is_gguf(path)) return Gguf_parts(path);
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path)) {
    if (entry.path().extension() == ".json" || entry.path().extension() == ".safetensors")
      files.push_back(entry.path());
  }
  return files;
}

}  // namespace air::checkpoint
