#include "codegen/target/mma.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "codegen/target/features.h"

namespace air::codegen {
namespace {

using namespace feature;
using enum DTYPE;

// The wrappers are in codegen/prelude/isa and codegen/prelude/cuda. Those for bytes take the unsigned operand first.
// clang-format off
constexpr auto MMAS = std::to_array<MMA>({
  // name           needs       m   n   k   left  right sums bits cost temporaries
  {"fma",           0,          1,  0,  1,  F32,  F32,  F32, 32,  1,   0, ""},
  {"mma_f16",       SM_80,      16, 16, 16, F16,  F16,  F32, 16,  1,   0, "airc_mma_f16({0}, {1}, {2})"},
  {"mma_bf16",      SM_80,      16, 16, 16, BF16, BF16, F32, 16,  1,   0, "airc_mma_bf16({0}, {1}, {2})"},
  {"mma_tf32",      SM_80,      16, 16, 8,  F32,  F32,  F32, 11,  1,   0, "airc_mma_tf32({0}, {1}, {2})"},
  {"mma_u8_i8",     SM_80,      16, 16, 32, U8,   I8,   I32, 8,   1,   0, "airc_mma_bytes({0}, {1}, {2})"},
  {"mma_i8_i8",     SM_80,      16, 16, 32, I8,   I8,   I32, 8,   1,   0, "airc_mma_bytes({0}, {1}, {2})"},

  {"dot_u8_i8",     VECTORS,    1,  0,  4,  U8,   I8,   I32, 8,   16,  5, "airc_dot_bytes({0}, airc_splat_quad({1}), {2})"},
  {"dot_i8_u8",     VECTORS,    1,  0,  4,  I8,   U8,   I32, 8,   16,  5, "airc_dot_bytes({0}, {2}, airc_splat_quad({1}))"},
  {"pmaddwd_u8_i8", SSE2,       1,  0,  4,  U8,   I8,   I32, 8,   4,   5, "airc_pmaddwd({0}, airc_splat_quad({1}), {2})"},
  {"pmaddwd_i8_u8", SSE2,       1,  0,  4,  I8,   U8,   I32, 8,   4,   5, "airc_pmaddwd({0}, {2}, airc_splat_quad({1}))"},
  {"dot_i16_u8_i8", WASM,       1,  0,  4,  U8,   I8,   I32, 8,   4,   5, "airc_pmaddwd({0}, airc_splat_quad({1}), {2})"},
  {"dot_i16_i8_u8", WASM,       1,  0,  4,  I8,   U8,   I32, 8,   4,   5, "airc_pmaddwd({0}, {2}, airc_splat_quad({1}))"},
  {"pmaddubsw_u8_i8", AVX2,     1,  0,  4,  U8,   I8,   I32, 7,   3,   2, "airc_pmaddubsw({0}, airc_splat_quad({1}), {2})"},
  {"pmaddubsw",     AVX2,       1,  0,  4,  I8,   U8,   I32, 7,   3,   2, "airc_pmaddubsw({0}, {2}, airc_splat_quad({1}))"},
  {"pdpbusd_u8_i8", AVX512VNNI, 1,  0,  4,  U8,   I8,   I32, 8,   1,   0, "airc_pdpbusd({0}, airc_splat_quad({1}), {2})"},
  {"pdpbusd_i8_u8", AVX512VNNI, 1,  0,  4,  I8,   U8,   I32, 8,   1,   0, "airc_pdpbusd({0}, {2}, airc_splat_quad({1}))"},
  {"vex_pdpbusd_u8_i8", AVXVNNI, 1, 0,  4,  U8,   I8,   I32, 8,   1,   0, "airc_pdpbusd({0}, airc_splat_quad({1}), {2})"},
  {"vex_pdpbusd_i8_u8", AVXVNNI, 1, 0,  4,  I8,   U8,   I32, 8,   1,   0, "airc_pdpbusd({0}, {2}, airc_splat_quad({1}))"},
  {"saddlp_u8_i8",  NEON,       1,  0,  4,  U8,   I8,   I32, 8,   6,   5, "airc_saddlp({0}, airc_splat_quad({1}), {2})"},
  {"saddlp_i8_u8",  NEON,       1,  0,  4,  I8,   U8,   I32, 8,   6,   5, "airc_saddlp({0}, {2}, airc_splat_quad({1}))"},
  {"udot_u8_i8",    NEON_DOT,   1,  0,  4,  U8,   I8,   I32, 8,   2,   5, "airc_udot({0}, airc_splat_quad({1}), {2})"},
  {"udot_i8_u8",    NEON_DOT,   1,  0,  4,  I8,   U8,   I32, 8,   3,   5, "airc_udot({0}, {2}, airc_splat_quad({1}))"},
  {"sdot",          NEON_DOT,   1,  0,  4,  I8,   U8,   I32, 7,   1,   0, "airc_sdot({0}, {2}, airc_splat_quad({1}))"},
  {"usdot_u8_i8",   I8MM,       1,  0,  4,  U8,   I8,   I32, 8,   1,   0, "airc_usdot({0}, airc_splat_quad({1}), {2})"},
  {"usdot_i8_u8",   I8MM,       1,  0,  4,  I8,   U8,   I32, 8,   1,   0, "airc_usdot({0}, {2}, airc_splat_quad({1}))"},

  // A product of tiles takes 32 where nothing else limits it. Loading its operands from the second cache doubles that.
  {"tdpbf16ps",     AMX,        16, 16, 32, BF16, BF16, F32, 16,  64,  0, "airc_tdpbf16ps({0}, {1}, {2})", "", true},
  {"tdpbusd",       AMX,        16, 16, 64, U8,   I8,   I32, 8,   64,  0, "airc_tdpbusd({0}, {1}, {2})", "", true},
  {"dpbf16ps",      AVX512BF16, 1,  0,  2,  BF16, BF16, F32, 16,  1,   0, "airc_dpbf16ps({0}, airc_splat_quad({1}), {2})", "", true},
  {"bfmmla",        I8MM,       2,  2,  4,  BF16, BF16, F32, 16,  1.5, 0, "airc_bfmmla({0}, airc_two_rows({1}), {2})", "", true},
  {"usmmla",        I8MM,       2,  2,  8,  U8,   I8,   I32, 8,   1.25, 0, "airc_usmmla({0}, airc_two_rows({1}), {2})", "", true},

  {"mla_row",       0,          1,  1,  8,  I16,  I8,   I32, 8,   28,  0, "airc_mla_row"},
  {"mla_rows",      0,          4,  1,  2,  I16,  I8,   I32, 8,   18,  0, "airc_mla_rows"},
  {"smlad_row",     DSP,        1,  1,  16, I16,  I8,   I32, 8,   19,  0, "airc_smlad_row", "", false, true},
  {"smlad_rows",    DSP,        4,  1,  4,  I16,  I8,   I32, 8,   15,  0, "airc_smlad_rows", "", false, true},
  {"vmladava_row",  HELIUM,     1,  1,  16, I8,   I8,   I32, 8,   3,   0, "airc_vmladava_row"},
  {"vmladava_rows", HELIUM,     4,  1,  16, I8,   I8,   I32, 8,   9,   0, "airc_vmladava_rows"},

  {"q8_block",      0,          1,  32, 32, I8,   I8,   F32, 8,   1,   0, "", "q8"},
  {"q4_block",      0,          1,  32, 32, I8,   U8,   F32, 4,   1,   0, "", "q4"},
});
// clang-format on

template <typename SUITS>
const MMA* Cheapest(const TARGET& target, const SUITS& suits) {
  const MMA* best = nullptr;
  for (const MMA& mma : MMAS) {
    if (Has_all(target.features, mma.needs) && suits(mma) && (best == nullptr || mma.Rate(target) > best->Rate(target)))
      best = &mma;
  }
  return best;
}

}  // namespace

const MMA* Choose_mma(const TARGET& target, DTYPE left, DTYPE right, int64_t right_bits) {
  return Cheapest(target, [&](const MMA& mma) {
    return mma.format.empty() && !mma.is_staged && mma.n != 1 && mma.left == left && mma.right == right &&
           mma.right_bits >= right_bits;
  });
}

const MMA& Choose_mma(const TARGET& target, const FORMAT& format) {
  const MMA* chosen = Cheapest(target, [&](const MMA& mma) { return mma.format == format.name; });
  if (chosen == nullptr && format.rounds_activations)
    chosen = Choose_mma(target, I8, format.is_signed ? I8 : U8, format.Level_bits());
  return chosen != nullptr ? *chosen : Find_mma("fma");
}

const MMA* Choose_staged_mma(const TARGET& target, DTYPE left, DTYPE right) {
  return Cheapest(target, [&](const MMA& mma) { return mma.is_staged && mma.left == left && mma.right == right; });
}

const MMA& Choose_loop_mma(const TARGET& target, int64_t rows) {
  return *Cheapest(target, [&](const MMA& mma) { return mma.n == 1 && mma.m == rows; });
}

const MMA& Find_mma(std::string_view name) {
  const auto* found = std::ranges::find(MMAS, name, &MMA::name);
  if (found == MMAS.end()) Fail("there is no multiply-accumulate instruction {}", Quote(name));
  return *found;
}

}  // namespace air::codegen
