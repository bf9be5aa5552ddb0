#pragma once

#include <algorithm>

#include "air/decoder/interface.h"
#include "air/ir/scope.h"

namespace air {

// What makes a program a decoder, and so gives it the interface of codegen/prelude/decoder/decoder.h: it has the
// dimensions and tensors of air/decoder/interface.h, within these limits.
struct DECODER_INFO {
  static constexpr int64_t MAX_BATCH = 256;
  static constexpr int64_t MAX_CONTEXT = int64_t{1} << 24U;

  // The layers that have one window share a table of pages.
  struct PAGE_TABLE {
    int64_t window;  // 0 for all of the context.
    int64_t pages;
  };

  // Nothing for any other program. Fails if the program claims to be a decoder, and has other tensors.
  static std::optional<DECODER_INFO> Of(GLOB_SCOPE& glob);
  void Record(GLOB_SCOPE& glob) const;
  static void Forget(GLOB_SCOPE& glob);

  decoding::SIZES Limits() const {
    return {.prefill_tokens = chunk, .prefill_rows = chunk, .decode_tokens = std::max(max_step, max_batch)};
  }
  // The most tokens of one sequence in a decode step.
  int64_t Step_tokens() const { return is_recurrent ? 1 : Limits().decode_tokens; }
  // Those that a prefill can take at once. A recurrent state moves on by one run.
  int64_t Runs() const { return is_recurrent || !packs_prompts ? 1 : std::min(max_batch, chunk); }
  // The shape of the input decoding::PAGES. It has room for a position past the context, where a sink stands.
  std::vector<int64_t> Pages_shape() const { return {std::ssize(tables), max_batch, max_context / decoding::PAGE + 1}; }
  // The most pages that a sequence holds at once in a table with this window.
  int64_t Most_pages(int64_t window) const;

  int64_t vocabulary;
  int64_t max_context;
  int64_t max_batch;  // Of each replica.
  int64_t chunk;      // The most tokens in one run of the prefill phase.
  std::vector<int64_t> end_tokens;
  bool is_recurrent = false;  // `Of` finds this from the states.
  int64_t max_step = 0;       // The most tokens in one run of the decode phase, if that is more than the batch.
  bool packs_prompts = false;
  std::vector<PAGE_TABLE> tables = {};  // None unless the cache is paged. The widest window is first.
  bool shares_prefixes = false;         // Whether a page depends on nothing but the tokens up to its end.
};

}  // namespace air
