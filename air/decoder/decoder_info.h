#pragma once

#include "air/ir/scope.h"

namespace air {

// What makes a program a decoder, and so gives it the interface of codegen/prelude/decoder/decoder.h. It has the phases
// PREFILL and DECODE, and these tensors:
//
//   prefill_tokens i32[T], prefill_place i32[3], prefill_rows i32[R]       ->  prefill_logits f32[R, vocabulary]
//   decode_tokens i32[B], decode_sequences i32[B], decode_positions i32[B] ->  decode_logits f32[B, vocabulary]
//
// The place is the sequence, the first token's position, and the length that the whole prompt will give the sequence.
// The rows are the tokens that get logits.
struct DECODER_INFO {
  static constexpr std::string_view PREFILL = "prefill";
  static constexpr std::string_view DECODE = "decode";
  static constexpr int64_t MAX_BATCH = 256;
  static constexpr int64_t MAX_CONTEXT = int64_t{1} << 24U;

  // Nothing for any other program. Fails if the program claims to be a decoder, and has other tensors.
  static std::optional<DECODER_INFO> Of(GLOB_SCOPE& glob);
  void Record(GLOB_SCOPE& glob) const;
  static void Forget(GLOB_SCOPE& glob);

  int64_t vocabulary;
  int64_t max_context;
  int64_t max_batch;  // Of each replica.
  int64_t chunk;      // The greatest T and R.
  std::vector<int64_t> end_tokens;
};

}  // namespace air
