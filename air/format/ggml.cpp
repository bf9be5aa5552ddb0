#include "air/format/ggml.h"

#include <cmath>

#include "air/format/floats.h"

namespace air {
namespace {

constexpr std::array<int8_t, 16> NON_LINEAR = {-127, -104, -83, -65, -49, -35, -22, -10,
                                               1,    13,   25,  38,  53,  69,  89,  113};
// Twice the values of a float with a sign, two bits of exponent and one of mantissa.
constexpr std::array<int8_t, 16> DOUBLED_E2M1 = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

float Half_at(const uint8_t* from) { return Widened_half(static_cast<uint16_t>(from[0] | from[1] << 8U), DTYPE::F16); }
unsigned Bits_at(const uint8_t* from, size_t bit, unsigned count) {
  return from[bit / 8] >> bit % 8 & ((1U << count) - 1);
}

// Runs of 2 * `half` levels, of which the first half has the low nibbles of `half` bytes.
void Unpack_nibbles(const uint8_t* from, size_t half, size_t column, UNPACKED_BLOCK& to) {
  UNPACKED_BLOCK::BYTES* const levels = to.levels.data();
  for (size_t first = 0, count = to.levels.size(); first < count; first += 2 * half) {
    for (size_t i = 0; i < half; ++i) {
      const uint8_t byte = from[first / 2 + i];
      levels[first + i][column] = byte & 15U;
      levels[first + half + i][column] = byte >> 4U;
    }
  }
}

template <typename HIGH>
void Add_high_bits(size_t column, UNPACKED_BLOCK& to, const HIGH& high) {
  UNPACKED_BLOCK::BYTES* const levels = to.levels.data();
  for (size_t i = 0, count = to.levels.size(); i < count; ++i) levels[i][column] |= static_cast<uint8_t>(high(i) << 4U);
}

void Unpack_q8_0(const uint8_t* from, size_t column, UNPACKED_BLOCK& to) {
  to.scales[column] = Half_at(from);
  for (size_t i = 0; i < to.levels.size(); ++i) to.levels[i][column] = from[2 + i];
}

// A scale, perhaps an offset, perhaps a fifth bit for each of the 32 levels, and their nibbles.
template <bool HAS_OFFSET, bool HAS_FIFTH_BITS>
void Unpack_small(const uint8_t* from, size_t column, UNPACKED_BLOCK& to) {
  to.scales[column] = Half_at(from);
  if (HAS_OFFSET) to.zeros[column] = Half_at(from + 2);
  from += HAS_OFFSET ? 4 : 2;
  Unpack_nibbles(from + (HAS_FIFTH_BITS ? 4 : 0), 16, column, to);
  if (HAS_FIFTH_BITS) Add_high_bits(column, to, [&](size_t i) { return Bits_at(from, i, 1); });
}

// A scale, a negated offset, eight factors of six bits for each, perhaps the levels' fifth bits, and their nibbles.
template <bool HAS_FIFTH_BITS>
void Unpack_k(const uint8_t* from, size_t column, UNPACKED_BLOCK& to) {
  to.scales[column] = Half_at(from);
  to.zeros[column] = -Half_at(from + 2);
  for (size_t i = 0; i < 4; ++i) {
    const unsigned scale = from[4 + i];
    const unsigned offset = from[8 + i];
    const unsigned nibbles = from[12 + i];
    to.factors[i][column] = static_cast<int8_t>(scale & 63U);
    to.offset_factors[i][column] = static_cast<int8_t>(offset & 63U);
    to.factors[i + 4][column] = static_cast<int8_t>(scale >> 6U << 4U | (nibbles & 15U));
    to.offset_factors[i + 4][column] = static_cast<int8_t>(offset >> 6U << 4U | nibbles >> 4U);
  }
  Unpack_nibbles(from + (HAS_FIFTH_BITS ? 48 : 16), 32, column, to);
  if (HAS_FIFTH_BITS) Add_high_bits(column, to, [&](size_t i) { return Bits_at(from + 16, i % 32 * 8 + i / 32, 1); });
}

void Unpack_q6_k(const uint8_t* from, size_t column, UNPACKED_BLOCK& to) {
  Unpack_nibbles(from, 64, column, to);
  Add_high_bits(column, to, [&](size_t i) { return Bits_at(from + 128 + i / 128 * 32 + i % 32, i % 128 / 32 * 2, 2); });
  for (size_t i = 0; i < to.factors.size(); ++i) to.factors[i][column] = static_cast<int8_t>(from[192 + i]);
  to.scales[column] = Half_at(from + 208);
}

void Unpack_iq4_xs(const uint8_t* from, size_t column, UNPACKED_BLOCK& to) {
  to.scales[column] = Half_at(from);
  for (size_t i = 0; i < to.factors.size(); ++i)
    to.factors[i][column] = static_cast<int8_t>((Bits_at(from + 2, 2 * i, 2) << 4U | Bits_at(from + 4, 4 * i, 4)) - 32);
  Unpack_nibbles(from + 8, 16, column, to);
}

// The scale is a power of two, which a bf16 holds exactly.
void Unpack_mxfp4(const uint8_t* from, size_t column, UNPACKED_BLOCK& to) {
  to.scales[column] = std::ldexp(1.0F, from[0] - 128);
  Unpack_nibbles(from + 1, 16, column, to);
}

// clang-format off
constexpr auto GGML_BLOCKS = std::to_array<GGML_BLOCK>({
  {2,  "Q4_0",   "q4",     18,  Unpack_small<false, false>},
  {3,  "Q4_1",   "q4_1",   20,  Unpack_small<true, false>},
  {6,  "Q5_0",   "q5_0",   22,  Unpack_small<false, true>},
  {7,  "Q5_1",   "q5_1",   24,  Unpack_small<true, true>},
  {8,  "Q8_0",   "q8",     34,  Unpack_q8_0},
  {12, "Q4_K",   "q4_k",   144, Unpack_k<false>},
  {13, "Q5_K",   "q5_k",   176, Unpack_k<true>},
  {14, "Q6_K",   "q6_k",   210, Unpack_q6_k},
  {20, "IQ4_NL", "iq4_nl", 18,  Unpack_small<false, false>},
  {23, "IQ4_XS", "iq4_xs", 136, Unpack_iq4_xs},
  {39, "MXFP4",  "mxfp4",  17,  Unpack_mxfp4},
});
// clang-format on

}  // namespace

// Those that airc does not quantise to.
std::vector<FORMAT> Ggml_formats() {
  using enum DTYPE;
  // clang-format off
  return {
    // name    real  block bits signed zero rounds quantise high offsets part table
    {"q4_1",   F16,  32,   4,   false, F16, true,  nullptr, 0,   true},
    {"q5_0",   F16,  32,   4,   false, {},  true,  nullptr, 1},
    {"q5_1",   F16,  32,   4,   false, F16, true,  nullptr, 1,   true},
    {"iq4_nl", F16,  32,   4,   false, {},  true,  nullptr, 0,   false,  0,   NON_LINEAR},
    {"iq4_xs", F16,  256,  4,   false, {},  true,  nullptr, 0,   false,  32,  NON_LINEAR},
    {"mxfp4",  BF16, 32,   4,   false, {},  true,  nullptr, 0,   false,  0,   DOUBLED_E2M1},
  };
  // clang-format on
}

std::span<const GGML_BLOCK> Ggml_blocks() { return GGML_BLOCKS; }

const GGML_BLOCK* Ggml_block_of(const FORMAT& format) {
  const auto* found = std::ranges::find(GGML_BLOCKS, format.name, &GGML_BLOCK::format);
  return found == GGML_BLOCKS.end() ? nullptr : found;
}

}  // namespace air
