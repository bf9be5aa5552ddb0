#pragma once

#include "air/decoder/decoder_info.h"
#include "codegen/run/loaded_model.h"

// A library's own model_decoder has the same members up to its lengths.
#define MODEL_RANKS 1
#define MODEL_TARGET_CUDA 1
#define MODEL_MAX_BATCH air::DECODER_INFO::MAX_BATCH
extern "C" {
#include "codegen/prelude/decoder/decoder.h"
}

namespace air::codegen {

// A loaded program, through the decoder's interface of its library. Every refusal is a DIAGNOSTIC.
class LOADED_DECODER : LOADED_MODEL {
 public:
  using TOKENS = std::vector<int32_t>;

  LOADED_DECODER(GLOB_SCOPE& glob, int threads);
  LOADED_DECODER(const LOADED_DECODER&) = delete;
  LOADED_DECODER& operator=(const LOADED_DECODER&) = delete;
  ~LOADED_DECODER();

  const DECODER_INFO& Info() const { return _info; }
  // Makes each prompt the whole of the sequence of its number.
  void Prefill(const std::vector<TOKENS>& prompts);

  struct GENERATION {
    int32_t max_new_tokens;
    bool ignores_end;
    model_sampler sampler = {};
    model_controls controls = {};
    int32_t most_drafted = 0;
    LOADED_DECODER* draft = nullptr;  // Without one, drafts come from n-grams.
    // Shown the first sequence's logits before each of its tokens is drawn, and then the token.
    std::function<void(std::span<const float>)> on_logits = {};
    std::function<void(int32_t)> on_token = {};
  };
  // Continues the prompts of the latest Prefill, and gives each one's new tokens.
  std::vector<TOKENS> Generate(const GENERATION& generation);

 private:
  int32_t Choose(int32_t sequence, int32_t row, model_sampler* sampler, const model_controls* controls);
  void Decode(const int32_t* sequences, const int32_t* const* tokens, const int32_t* counts, int32_t count);
  int32_t Draft(int32_t sequence, const int32_t* tokens, int32_t known, int32_t count, model_sampler* sampler);

  DECODER_INFO _info;
  std::vector<uint64_t> _memory;  // Of the library's model_decoder.
  model_decoder& _decoder;
  std::vector<float> _logits;
  int32_t _captured_count = 0;
  GENERATION _generation{};
  std::vector<TOKENS> _prompts;
};

}  // namespace air::codegen
