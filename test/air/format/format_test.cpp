#include <gtest/gtest.h>

#include <random>

#include "air/format/block.h"
#include "air/ir/encoding.h"

namespace air::test {
namespace {

TEST(Format, TheReleasedEncodingsAreTheFirstRowsAndEveryNameFindsItsRow) {
  EXPECT_EQ(Name_of(ENCODING::BF16), "bf16");
  for (const ENCODING encoding : {ENCODING::Q8, ENCODING::Q4})
    EXPECT_EQ(Format_of(encoding).Block_bytes(), Block_bytes(encoding));
  ASSERT_LE(Formats().size(), 256);
  for (const FORMAT& format : Formats().subspan(1)) {
    const ENCODING encoding = Find_encoding(format.name).value();
    EXPECT_EQ(&Format_of(encoding), &format);
    EXPECT_EQ(Has_blocks(encoding), format.Has_blocks()) << format.name;
  }
}

TEST(Format, EveryBlockGivesBackWhatWasPackedIntoIt) {
  std::mt19937 random(0);
  for (const FORMAT& format : Formats()) {
    // test_gguf.py holds the others to their own library.
    if (!format.Has_blocks() || format.has_offsets || format.part != 0 || !format.table.empty()) continue;
    UNPACKED_BLOCK block(format);
    for (float& scale : block.scales) scale = static_cast<float>(random() % 64) / 8 - 4;
    for (float& zero : block.zeros)
      zero = static_cast<float>(format.zero ? static_cast<int64_t>(random() % 4) : format.Fixed_zero());
    for (auto& step : block.levels) {
      for (uint8_t& level : step) level = static_cast<uint8_t>(random() % (1U << format.Level_bits()));
    }
    std::vector<std::byte> bytes(static_cast<size_t>(format.Block_bytes()));
    Pack_block(format, block, bytes);
    for (size_t step = 0; step < block.levels.size(); ++step) {
      for (size_t column = 0; column < FORMAT::PANEL; ++column) {
        const uint8_t stored = block.levels[step][column];
        const auto level = static_cast<float>(format.is_signed ? static_cast<int8_t>(stored) : stored);
        ASSERT_EQ(Unpack_weight(format, bytes, static_cast<int64_t>(column), static_cast<int64_t>(step)),
                  (level - block.zeros[column]) * block.scales[column])
            << format.name;
      }
    }
  }
}

TEST(Format, AMatrixWithTheLayoutOfQ4IsQ4) {
  FORMAT wanted{{}, DTYPE::F16, 32, 4};
  EXPECT_EQ(Name_of(Lossless_encoding(wanted).value()), "u4x32_f16");
  wanted.rounds_activations = true;
  EXPECT_EQ(Lossless_encoding(wanted), ENCODING::Q4);
  wanted.block = 48;
  EXPECT_FALSE(Lossless_encoding(wanted));
}

}  // namespace
}  // namespace air::test
