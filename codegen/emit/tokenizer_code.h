#pragma once

#include <span>

// The C that generated programs have, for airc's own use. Each file needs those before it.
// clang-format off
#include "codegen/prelude/decoder/tokenizer_tables.h"
#include "codegen/prelude/decoder/utf8.h"
#include "codegen/prelude/decoder/nfc.h"
#include "codegen/prelude/decoder/pieces.h"
#include "codegen/prelude/decoder/bpe.h"
#include "codegen/prelude/decoder/encode.h"
#include "codegen/prelude/decoder/token_text.h"
// clang-format on

namespace air::codegen {

inline airc_tables As_tables(std::span<const uint32_t> words) { return reinterpret_cast<airc_tables>(words.data()); }

// The most that airc_stream_token writes: each byte of a token, and each that was held, may become a U+FFFD.
inline size_t Stream_text_size(std::span<const uint32_t> words) {
  return 3 * (size_t{words[airc_at_longest_text]} + 3) + 1;
}

}  // namespace air::codegen
