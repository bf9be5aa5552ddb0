#pragma once

#include "air/checkpoint/module_builder.h"
#include "air/decoder/decoder_info.h"

namespace air::checkpoint {

// The tokens of one phase. Each function gives an integer for the token in a row.
struct TOKEN_ROWS {
  using QUERY = std::function<SCALAR(BODY_BUILDER& body, EXPR row)>;

  // A prefill's rows are consecutive tokens: of one sequence, unless they `have_runs`.
  bool Are_consecutive() const { return out.has_value(); }

  EXPR count;
  VALUE tokens;
  std::vector<VALUE> places;  // What the three below read.
  QUERY sequence;
  QUERY position;
  QUERY length;              // Of its sequence, once all that the caller gave with it is in.
  std::optional<VALUE> out;  // The rows that get logits, if not all.
  VALUE pages = {};          // Of a paged cache.
  bool have_runs = false;
};

// Declares a decoder's inputs, and says where each phase's tokens stand.
class PHASE_INPUTS {
 public:
  PHASE_INPUTS(MODULE_BUILDER& build, const DECODER_INFO& info, bool has_prefill, bool has_decode);

  EXPR Count(std::string_view phase) const { return Tokens(phase).node.Shape()[0]; }
  // To be called within the phase.
  TOKEN_ROWS Rows(std::string_view phase) const;

 private:
  const VALUE& Tokens(std::string_view phase) const {
    return _inputs.at(phase == decoding::PREFILL ? &decoding::PREFILL_TOKENS : &decoding::DECODE_TOKENS);
  }
  VALUE Places_of_rows() const;
  TOKEN_ROWS Prefill_rows() const;
  TOKEN_ROWS Decode_rows() const;

  MODULE_BUILDER& _build;
  int64_t _runs;
  std::map<const decoding::TENSOR*, VALUE> _inputs;
  VALUE _pages;
};

}  // namespace air::checkpoint
