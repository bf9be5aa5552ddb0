#pragma once

#include "air/checkpoint/config.h"

namespace air::checkpoint {

// What a checkpoint asks of transformers' generate(). Settings are listed as `key=value`, without the neutral ones.
struct GENERATION_CONFIG {
  // generation_config.json, or else config.json, where older checkpoints keep the settings.
  std::string file;
  // Those of both files, sorted.
  std::vector<int64_t> end_tokens;
  // They change the tokens, and airc has nothing like them.
  std::vector<std::string> unsupported;
  // airc has these, but takes them from its caller.
  std::vector<std::string> left_to_caller;
};

GENERATION_CONFIG Read_generation_config(const std::string& folder, const CONFIG& config, int64_t vocabulary);

}  // namespace air::checkpoint
