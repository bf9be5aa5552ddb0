#pragma once

#include "air/decoder/decoder_info.h"
#include "codegen/run/loaded_model.h"

// A library's own model_decoder has at most this many lengths, at its end, so this one can stand for any.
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
  // These return a row of logits, or one for each sequence.
  std::span<float> Prefill(int32_t sequence, const TOKENS& tokens);
  std::span<float> Decode(const TOKENS& sequences, const TOKENS& tokens);
  void Reset(int32_t sequence);
  int32_t Sample(model_sampler& sampler, std::span<float> logits) const;

 private:
  DECODER_INFO _info;
  model_decoder _decoder{};
  std::vector<float> _logits;
  size_t _captured_count = 0;
};

}  // namespace air::codegen
