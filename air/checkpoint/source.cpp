#include "air/checkpoint/source.h"

#include <filesystem>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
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

// gpt-oss has NAME_blocks [experts, columns, blocks, 16], with neighbouring weights in one byte, beside NAME_scales.
STORED_TENSOR As_ggml_mxfp4(const STORED_TENSOR& nibbles, const STORED_TENSOR& scales) {
  constexpr size_t HALF = 16;
  if (nibbles.dtype != "U8" || scales.dtype != "U8" || scales.shape.size() != 3 ||
      nibbles.shape != Joined(scales.shape, {int64_t{HALF}}) ||
      scales.bytes.Size() != Byte_size(DTYPE::U8, scales.shape) || nibbles.bytes.Size() != HALF * scales.bytes.Size())
    Fail("it and its scales are not blocks of MXFP4");
  std::vector<std::byte> bytes(scales.bytes.Size() + nibbles.bytes.Size());
  std::byte* to = bytes.data();
  for (const std::byte* from = nibbles.bytes.Bytes().data(); const std::byte scale : scales.bytes.Bytes()) {
    *to++ = scale;
    for (size_t i = 0; i < HALF; ++i)
      *to++ = (from[i / 2] >> i % 2 * 4 & std::byte{15}) | from[HALF / 2 + i / 2] >> i % 2 * 4 << 4;
    from += HALF;
  }
  nibbles.bytes.Evict();
  return {"MXFP4",
          {scales.shape[0], scales.shape[2] * int64_t{2 * HALF}, scales.shape[1]},
          BLOB(std::move(bytes)),
          Find_encoding("mxfp4").value(),
          true};
}

STORED_TENSORS With_mxfp4_joined(STORED_TENSORS tensors) {
  constexpr std::string_view END = "_proj_blocks";
  for (const auto& entry : STORED_TENSORS(tensors)) {
    const std::string name = entry.first.substr(0, entry.first.rfind('_'));
    if (!entry.first.ends_with(END) || !tensors.contains(name + "_scales")) continue;
    const STORED_TENSOR scales = tensors.extract(name + "_scales").mapped();
    tensors[name] =
        Within([&] { return "the tensor " + Quote(entry.first); }, [&] { return As_ggml_mxfp4(entry.second, scales); });
    tensors.erase(entry.first);
  }
  return tensors;
}

}  // namespace

SOURCE SOURCE::Open(const std::string& path) {
  if (Is_gguf(path)) return Gguf_source(path);
  const char* const file = "config.json";
  return Within(
      [&] { return file; },
      [&]() -> SOURCE {
        const CONFIG own = CONFIG::Read(std::filesystem::path(path) / file);
        const auto read = [path, named = own.Text("transformers_weights", "")] {
          return With_mxfp4_joined(Read_weights(path, named));
        };
        if (!own.Has("text_config")) return {own, file, read};
        return {own.Child("text_config")
                    .Inheriting(own, {"tie_word_embeddings", "dtype", "torch_dtype", "eos_token_id",
                                      "quantization_config", "quantization"}),
                file, [read] { return Text_tensors(read()); },
                fmt::format("{} is multimodal; airc compiles only its text model", Quote(own.Text("model_type", "")))};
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
