#include "codegen/prelude/core/weights.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <set>
#include <string>

namespace {

using WORDS = std::array<uint64_t, 4>;

uint64_t Checksum(const WORDS& words) { return airc_checksum(AIRC_CHECKSUM_SEED, words.data(), sizeof words); }

WORDS Flipped(WORDS words, size_t bit) {
  words[bit / 64] ^= uint64_t{1} << (bit % 64);
  return words;
}

// The value is part of the file format: a change needs a new AIRC_WEIGHTS_VERSION.
TEST(Weights, TheChecksumIsStable) { EXPECT_EQ(Checksum({1, 2, 3, UINT64_MAX}), 0x76f142ba051e1ed1u); }

TEST(Weights, TheChecksumCanBeStreamed) {
  const WORDS words = {1, 2, 3, 4};
  const uint64_t state = airc_checksum(AIRC_CHECKSUM_SEED, words.data(), 8);
  EXPECT_EQ(airc_checksum(airc_checksum(state, nullptr, 0), &words[1], 24), Checksum(words));
}

TEST(Weights, TheChecksumSeesOrderAndLength) {
  const WORDS zeros = {};
  EXPECT_NE(Checksum({1, 2, 3, 4}), Checksum({2, 1, 3, 4}));
  EXPECT_NE(Checksum(zeros), airc_checksum(AIRC_CHECKSUM_SEED, zeros.data(), 24));
}

TEST(Weights, EveryFlipOfOneOrTwoBitsHasItsOwnChecksum) {
  std::set<uint64_t> seen = {Checksum({})};
  for (size_t first = 0; first < 8 * sizeof(WORDS); ++first) {
    const WORDS once = Flipped({}, first);
    ASSERT_TRUE(seen.insert(Checksum(once)).second);
    for (size_t second = 0; second < first; ++second) ASSERT_TRUE(seen.insert(Checksum(Flipped(once, second))).second);
  }
}

TEST(Weights, TheHeaderHasTheDocumentedBytes) {
  std::array<unsigned char, AIRC_WEIGHTS_HEADER_SIZE> header;
  header.fill(0xff);
  airc_write_weights_header(header.data(), 0x0100000240, 0x0807060504030201);
  std::string expected("AIRCWTS\0\1\0\0\0\0\0\0\0\x40\2\0\0\1\0\0\0\1\2\3\4\5\6\7\10", 32);
  expected.resize(64);
  EXPECT_EQ(std::string(header.begin(), header.end()), expected);
}

TEST(Weights, OnlyTheExpectedHeaderAndSizeMatch) {
  std::array<unsigned char, 128> file = {};
  airc_write_weights_header(file.data(), 128, 42);
  EXPECT_TRUE(airc_weights_match(file.data(), 128, 128, 42));
  EXPECT_FALSE(airc_weights_match(nullptr, 128, 128, 42));
  EXPECT_FALSE(airc_weights_match(file.data(), 64, 128, 42));
  EXPECT_FALSE(airc_weights_match(file.data(), 128, 128, 43));
  for (size_t i = 0; i < file.size(); ++i) {
    auto damaged = file;
    damaged[i] ^= 1;
    EXPECT_EQ(airc_weights_match(damaged.data(), 128, 128, 42), i >= AIRC_WEIGHTS_HEADER_SIZE) << "byte " << i;
  }
}

TEST(Weights, AFileShorterThanAHeaderNeverMatches) {
  std::array<unsigned char, AIRC_WEIGHTS_HEADER_SIZE> header = {};
  airc_write_weights_header(header.data(), 32, 42);
  EXPECT_FALSE(airc_weights_match(header.data(), 32, 32, 42));
}

}  // namespace
