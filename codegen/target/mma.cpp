#include "codegen/target/mma.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "codegen/target/features.h"

namespace air::codegen {
namespace {

using namespace feature;
using enum DTYPE;

// The wrappers are in codegen/prelude/isa. Those for bytes take the unsigned operand first.
// clang-format off
constexpr auto MMAS = std::to_array<MMA>({
  // name           needs       m   n   k   left  right sums bits cost temporaries
  {"fma",           0,          1,  0,  1,  F32,  F32,  F32, 32,  1,   0, ""},
  {"wmma_f16",      SM_80,      16, 16, 16, F16,  F16,  F32, 16,  1,   0, ""},
  {"wmma_bf16",     SM_80,      16, 16, 16, BF16, BF16, F32, 16,  1,   0, ""},

  {"dot_u8_i8",     VECTORS,    1,  0,  4,  U8,   I8,   I32, 8,   16,  5, "airc_dot_bytes({0}, airc_splat_quad({1}), {2})"},
  {"dot_i8_u8",     VECTORS,    1,  0,  4,  I8,   U8,   I32, 8,   16,  5, "airc_dot_bytes({0}, {2}, airc_splat_quad({1}))"},
  {"pmaddwd_u8_i8", AVX2,       1,  0,  4,  U8,   I8,   I32, 8,   4,   5, "airc_pmaddwd({0}, airc_splat_quad({1}), {2})"},
  {"pmaddwd_i8_u8", AVX2,       1,  0,  4,  I8,   U8,   I32, 8,   4,   5, "airc_pmaddwd({0}, {2}, airc_splat_quad({1}))"},
  {"pmaddubsw",     AVX2,       1,  0,  4,  I8,   U8,   I32, 7,   3,   2, "airc_pmaddubsw({0}, {2}, airc_splat_quad({1}))"},
  {"pdpbusd_u8_i8", AVX512VNNI, 1,  0,  4,  U8,   I8,   I32, 8,   1,   0, "airc_pdpbusd({0}, airc_splat_quad({1}), {2})"},
  {"pdpbusd_i8_u8", AVX512VNNI, 1,  0,  4,  I8,   U8,   I32, 8,   1,   0, "airc_pdpbusd({0}, {2}, airc_splat_quad({1}))"},
  {"saddlp_u8_i8",  NEON,       1,  0,  4,  U8,   I8,   I32, 8,   6,   5, "airc_saddlp({0}, airc_splat_quad({1}), {2})"},
  {"saddlp_i8_u8",  NEON,       1,  0,  4,  I8,   U8,   I32, 8,   6,   5, "airc_saddlp({0}, {2}, airc_splat_quad({1}))"},
  {"udot_u8_i8",    NEON_DOT,   1,  0,  4,  U8,   I8,   I32, 8,   2,   5, "airc_udot({0}, airc_splat_quad({1}), {2})"},
  {"udot_i8_u8",    NEON_DOT,   1,  0,  4,  I8,   U8,   I32, 8,   3,   5, "airc_udot({0}, {2}, airc_splat_quad({1}))"},
  {"sdot",          NEON_DOT,   1,  0,  4,  I8,   U8,   I32, 7,   1,   0, "airc_sdot({0}, {2}, airc_splat_quad({1}))"},

  {"q8_block",      0,          1,  32, 32, I8,   I8,   F32, 8,   1,   0, "", "q8"},
  {"q4_block",      0,          1,  32, 32, I8,   U8,   F32, 4,   1,   0, "", "q4"},
});
// clang-format on

template <typename SUITS>
const MMA* Cheapest(const TARGET& target, const SUITS& suits) {
  const MMA* best = nullptr;
  for (const MMA& mma : MMAS) {
    if (Has_all(target.features, mma.needs) && suits(mma) && (best == nullptr || mma.cost < best->cost)) best = &mma;
  }
  return best;
}

}  // namespace

const MMA* Choose_mma(const TARGET& target, DTYPE left, DTYPE right, int64_t right_bits) {
  return Cheapest(target, [&](const MMA& mma) {
    return mma.format.empty() && mma.left == left && mma.right == right && mma.right_bits >= right_bits;
  });
}

const MMA& Choose_mma(const TARGET& target, const FORMAT& format) {
  const MMA* chosen = Cheapest(target, [&](const MMA& mma) { return mma.format == format.name; });
  if (chosen == nullptr && format.rounds_activations)
    chosen = Choose_mma(target, I8, format.is_signed ? I8 : U8, format.bits);
  return chosen != nullptr ? *chosen : Find_mma("fma");
}

const MMA& Find_mma(std::string_view name) {
  const auto* found = std::ranges::find(MMAS, name, &MMA::name);
  if (found == MMAS.end()) Fail("there is no multiply-accumulate instruction {}", Quote(name));
  return *found;
}

}  // namespace air::codegen
