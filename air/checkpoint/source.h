#pragma once

#include "air/checkpoint/config.h"
#include "air/checkpoint/import.h"
#include "air/checkpoint/stored_tensor.h"

namespace air::checkpoint {

// A decoder as transformers saves its text model, whichever files it comes from.
struct SOURCE {
  // A folder, or a GGUF file.
  static SOURCE Open(const std::string& path);

  CONFIG config;
  std::string config_name;  // For messages.
  std::function<STORED_TENSORS()> read_tensors;
  std::string note = {};  // On what is left out.
};

// Undoes what llama.cpp's converter does.
SOURCE Gguf_source(const std::string& path);

// Adds a PEFT adapter's products to the weights, in f32. `table` names the embedding if the head is tied to it.
void Merge_lora(const std::string& folder, STORED_TENSORS& tensors, const std::string& base, const std::string& table);

}  // namespace air::checkpoint
