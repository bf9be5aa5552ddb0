#pragma once

#include <functional>

#include "air/ir/scope.h"

// Decoder-only language models, as Hugging Face checkpoints or GGUF files.
namespace air::checkpoint {

struct IMPORT_OPTIONS {
  // NONE keeps each matrix in the type that it is stored in.
  ENCODING weights = ENCODING::NONE;
  DTYPE cache = DTYPE::F32;  // Or F16, or I8 with a scale for each head of each token.
  // Tokens in a sequence. 0 takes the model's own limit up to 4,096, and raises it for `needed_context` if it can.
  int64_t max_context = 0;
  int64_t needed_context = 0;
  int64_t max_batch = 1;
  // Without both phases the program is an ordinary one, for looking at that phase alone.
  bool has_prefill = true;
  bool has_decode = true;
  // Without weights, only config.json is read and the tensors are placeholders. That is enough to plan with.
  bool has_weights = true;
  // If there are any, the model has only these of its layers, numbered anew.
  std::vector<size_t> only_layers = {};
  // Told of what the checkpoint has and the program ignores: tensors, generation settings, an adapter.
  std::function<void(const std::string&)> warn = {};
  // Told of the checkpoint's settings for sampling and length, which the program takes from its caller instead.
  std::function<void(const std::string&)> note = {};
  // The folder of a PEFT adapter, which is merged into the weights.
  std::string lora = {};
  // Tokens in one pass of a decode step, if more than `max_batch`. A recurrent model takes one of each sequence.
  int64_t max_step = 0;
  // Tokens in a paged cache that all sequences share. With 0, each has room for the whole context.
  int64_t pool = 0;
};

// Reads a folder with config.json and safetensors, or a GGUF file, into a tensor-level program. Weights stay in the
// mapped files.
PROGRAM Import(const std::string& folder, const IMPORT_OPTIONS& options = {});

// By its name or its first bytes.
bool Is_gguf(const std::string& path);
// Those that a model or an adapter may be read from.
std::vector<std::string> Files_of(const std::string& path);

// Whether the folder has any safetensors, or the file that its config.json names as transformers_weights.
bool Has_weights(const std::string& folder);
// For each layer, the first that has the same structure.
std::vector<size_t> Like_layers(const std::string& folder);

// The values of `model_type` that it takes.
std::vector<std::string_view> Families();

}  // namespace air::checkpoint
