#pragma once

#include "air/decoder/interface.h"
#include "air/ir/scope.h"

namespace air {

// What makes a program a decoder, and so gives it the interface of codegen/prelude/decoder/decoder.h: it has the
// dimensions and tensors of air/decoder/interface.h, within these limits.
struct DECODER_INFO {
  static constexpr int64_t MAX_BATCH = 256;
  static constexpr int64_t MAX_CONTEXT = int64_t{1} << 24U;

  // Nothing for any other program. Fails if the program claims to be a decoder, and has other tensors.
  static std::optional<DECODER_INFO> Of(GLOB_SCOPE& glob);
  void Record(GLOB_SCOPE& glob) const;
  static void Forget(GLOB_SCOPE& glob);

  decoding::SIZES Limits() const {
    return {.prefill_tokens = chunk, .prefill_rows = chunk, .decode_tokens = max_batch};
  }

  int64_t vocabulary;
  int64_t max_context;
  int64_t max_batch;  // Of each replica.
  int64_t chunk;      // The most tokens in one run of the prefill phase.
  std::vector<int64_t> end_tokens;
  bool is_recurrent = false;  // `Of` finds this from the states.
};

}  // namespace air
