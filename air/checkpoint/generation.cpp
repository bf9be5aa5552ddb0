#include <algorithm>
#include <filesystem>
#include <iterator>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/checkpoint/config.h"

namespace air::checkpoint {
namespace {

namespace fs = std::filesystem;

// A key of transformers' GenerationConfig, and the number, if there is one, at which it does nothing.
struct SETTING {
  const char* key;
  std::optional<double> neutral = {};
};

void List_active(const CONFIG& config, std::initializer_list<SETTING> settings, std::vector<std::string>& active) {
  for (const SETTING& setting : settings) {
    if (config.Is_active(setting.key, setting.neutral)) active.push_back(config.Assignment(setting.key));
  }
}

// test_checkpoint_settings.py checks that the other keys of GenerationConfig leave the tokens as they are.
std::vector<std::string> Unsupported_settings(const CONFIG& config) {
  std::vector<std::string> active;
  // Penalties, and banned or forced tokens.
  List_active(config,
              {{"repetition_penalty", 1},
               {"encoder_repetition_penalty", 1},
               {"no_repeat_ngram_size", 0},
               {"encoder_no_repeat_ngram_size", 0},
               {"bad_words_ids"},
               {"suppress_tokens"},
               {"begin_suppress_tokens"},
               {"sequence_bias"},
               {"forced_bos_token_id"},
               {"forced_eos_token_id"},
               {"force_bos_token_to_be_generated"},
               {"guidance_scale", 1},
               {"watermarking_config"},
               {"token_healing"}},
              active);
  // Where a sequence ends.
  List_active(config,
              {{"min_length", 0},
               {"min_new_tokens", 0},
               {"exponential_decay_length_penalty"},
               {"stop_strings"},
               {"max_time"},
               {"is_assistant"}},
              active);
  // Cuts of the distribution. They count without do_sample too, since the caller may sample.
  List_active(config, {{"min_p", 0}, {"typical_p", 1}, {"top_h"}, {"epsilon_cutoff", 0}, {"eta_cutoff", 0}}, active);
  // Other ways to search.
  List_active(config,
              {{"num_beams", 1},
               {"num_return_sequences", 1},
               {"penalty_alpha", 0},
               {"dola_layers"},
               {"constraints"},
               {"force_words_ids"},
               {"assistant_ensemble_weight", 1}},
              active);
  if (config.Is_active("num_beams", 1)) {
    List_active(config, {{"length_penalty", 1}, {"early_stopping"}, {"num_beam_groups", 1}, {"diversity_penalty", 0}},
                active);
  }
  if (config.Text("cache_implementation", "") == "quantized")
    active.push_back(config.Assignment("cache_implementation"));
  return active;
}

std::vector<std::string> Settings_left_to_caller(const CONFIG& config) {
  std::vector<std::string> active;
  if (config.Is_active("do_sample", 0))
    List_active(config, {{"do_sample"}, {"temperature", 1}, {"top_k", 0}, {"top_p", 1}}, active);
  // Older versions of transformers saved their default length, 20, with every model.
  List_active(config, {{"max_new_tokens"}, {"max_length", 20}}, active);
  return active;
}

}  // namespace

GENERATION_CONFIG Read_generation_config(const std::string& folder, const CONFIG& config,
                                         const std::string& config_name, int64_t vocabulary) {
  const fs::path own = fs::path(folder) / "generation_config.json";
  std::error_code ignored;
  const bool has_own = fs::exists(fs::symlink_status(own, ignored));
  GENERATION_CONFIG result;
  result.file = has_own ? own.filename().string() : config_name;
  std::vector<int64_t>& tokens = result.end_tokens;
  tokens = Within([&] { return config_name; }, [&] { return config.Integers("eos_token_id"); });
  Within([&] { return result.file; },
         [&] {
           const CONFIG settings = has_own ? CONFIG::Read(own) : config;
           std::ranges::copy(settings.Integers("eos_token_id"), std::back_inserter(tokens));
           result.unsupported = Unsupported_settings(settings);
           result.left_to_caller = Settings_left_to_caller(settings);
         });
  std::erase_if(tokens, [&](int64_t token) { return token < 0 || token >= vocabulary; });
  Sort_unique(tokens);
  return result;
}

}  // namespace air::checkpoint
