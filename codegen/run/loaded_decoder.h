#pragma once

#include "air/decoder/decoder_info.h"
#include "codegen/run/loaded_model.h"

// A library's own model_decoder ends in at most two lists of this many lengths, so this one can stand for any.
#define MODEL_RANKS 1
#define MODEL_TARGET_CUDA 1
#define MODEL_RECURRENT 1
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
    // Shown the first sequence's logits before each of its tokens is drawn.
    std::function<void(std::span<const float>)> on_logits = {};
  };
  // Continues the prompts of the latest Prefill, and gives each one's new tokens.
  std::vector<TOKENS> Generate(const GENERATION& generation);

 private:
  int32_t Choose(int32_t sequence, int32_t row, model_sampler* sampler);
  void Decode(const int32_t* sequences, const int32_t* tokens, int32_t count);

  DECODER_INFO _info;
  model_decoder _decoder{};
  std::vector<float> _logits;
  int32_t _captured_count = 0;
  GENERATION _generation{};
  std::vector<TOKENS> _made;
};

}  // namespace air::codegen
