#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "air/base/lists.h"

// The dimensions and tensors of a decoder's program, each list in the program's order. The reader of checkpoints builds
// them from here, DECODER_INFO checks them against it, and generated code gets an enumerator for each name.
namespace air::decoding {

constexpr std::string_view PREFILL = "prefill";
constexpr std::string_view DECODE = "decode";

// A state whose name ends so sums up a sequence's tokens. Each phase reads what the one before left in it, and then
// overwrites that, so a sequence cannot go back to an earlier length.
constexpr std::string_view RECURRENT_SUFFIX = ".recurrent";
inline bool Is_recurrent(std::string_view state) { return state.ends_with(RECURRENT_SUFFIX); }

// A paged cache is made of pages of this many positions, which is also a block of keys in any cache.
constexpr int64_t PAGE = 32;
// The first axis of a state whose name ends so is the pages that this table hands out.
inline std::string Paged_suffix(size_t table) { return ".pool" + std::to_string(table); }

// On keys or values that later layers read too: the number of the last of those, an i64.
constexpr std::string_view LAST_READER_KEY = "airc_last_reader";

// The dimensions' values in one call. Those of the other phase stay 0.
struct SIZES {
  // In the program's order.
  std::vector<int64_t> Dims() const;

  int64_t prefill_tokens = 0;
  int64_t prefill_rows = 0;  // The tokens that get logits.
  int64_t decode_tokens = 0;
};

struct DIM {
  std::string_view name;
  int64_t SIZES::*size;
};
inline constexpr DIM PREFILL_TOKEN_COUNT{"prefill_tokens", &SIZES::prefill_tokens};
inline constexpr DIM PREFILL_ROW_COUNT{"prefill_rows", &SIZES::prefill_rows};
inline constexpr DIM DECODE_TOKEN_COUNT{"decode_tokens", &SIZES::decode_tokens};
inline constexpr std::array DIMS = {&PREFILL_TOKEN_COUNT, &PREFILL_ROW_COUNT, &DECODE_TOKEN_COUNT};

// A prefill's tokens are runs of one sequence each. For each run, `prefill_place` has the sequence, the first token's
// position, and the length that the whole prompt will give the sequence. A run lasts until its sequence has that length
// or the tokens end. If the first has them all, nothing after it is read.
enum class PLACE_FIELD : uint8_t { SEQUENCE, POSITION, LENGTH };
constexpr std::array<std::string_view, 3> PLACE_FIELDS = {"sequence", "position", "length"};

// An input is i32[rows], and an output f32[rows, vocabulary].
struct TENSOR {
  std::string_view name;
  std::string_view phase;
  const DIM* rows;  // Null for the PLACE_FIELDS of each run.
};
inline constexpr TENSOR PREFILL_TOKENS{"prefill_tokens", PREFILL, &PREFILL_TOKEN_COUNT};
inline constexpr TENSOR PREFILL_PLACE{"prefill_place", PREFILL, nullptr};
inline constexpr TENSOR PREFILL_ROWS{"prefill_rows", PREFILL, &PREFILL_ROW_COUNT};
inline constexpr TENSOR DECODE_TOKENS{"decode_tokens", DECODE, &DECODE_TOKEN_COUNT};
inline constexpr TENSOR DECODE_SEQUENCES{"decode_sequences", DECODE, &DECODE_TOKEN_COUNT};
inline constexpr TENSOR DECODE_POSITIONS{"decode_positions", DECODE, &DECODE_TOKEN_COUNT};
inline constexpr std::array INPUTS = {&PREFILL_TOKENS, &PREFILL_PLACE,    &PREFILL_ROWS,
                                      &DECODE_TOKENS,  &DECODE_SEQUENCES, &DECODE_POSITIONS};

// With a paged cache, both phases read one more input: i32[table, sequence, position / PAGE], the page of each
// position.
constexpr std::string_view PAGES = "pages";

inline constexpr TENSOR PREFILL_LOGITS{"prefill_logits", PREFILL, &PREFILL_ROW_COUNT};
inline constexpr TENSOR DECODE_LOGITS{"decode_logits", DECODE, &DECODE_TOKEN_COUNT};
inline constexpr std::array OUTPUTS = {&PREFILL_LOGITS, &DECODE_LOGITS};

inline std::vector<int64_t> SIZES::Dims() const {
  return Mapped(DIMS, [&](const DIM* dim) { return this->*dim->size; });
}

}  // namespace air::decoding
