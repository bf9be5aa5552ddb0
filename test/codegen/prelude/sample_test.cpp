#include "codegen/prelude/decoder/sample.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace {

using FLOATS = std::vector<float>;

int32_t Sample(FLOATS logits, float temperature, int32_t top_k = 0, float top_p = 0, uint64_t seed = 0) {
  return airc_sample(logits.data(), static_cast<int32_t>(logits.size()), temperature, top_k, top_p, 0, &seed);
}

// Draws from the probabilities 0.1, 0.4, 0, 0.2 and 0.3. The `weights` need not add up to 1.
void Expect_frequencies(float temperature, int32_t top_k, float top_p, const FLOATS& weights) {
  constexpr int DRAWS = 10000;
  FLOATS counts(weights.size());
  uint64_t seed = 1;
  for (int i = 0; i < DRAWS; ++i) {
    FLOATS logits = {1, 4, 0, 2, 3};
    for (float& logit : logits) logit = std::log(logit) + 100;
    ++counts.at(static_cast<size_t>(airc_sample(logits.data(), 5, temperature, top_k, top_p, 0, &seed)));
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    const double mean = DRAWS * weights[i] / airc_mass(weights.data(), 5);
    EXPECT_NEAR(counts[i], mean, 4 * std::sqrt(mean)) << "token " << i;
  }
}

TEST(Sample, FrequenciesFollowTheTemperedDistribution) {
  Expect_frequencies(1, 0, 0, {1, 4, 0, 2, 3});
  Expect_frequencies(0.5, 99, 1, {1, 16, 0, 4, 9});
}

TEST(Sample, TopKComesBeforeTopPWhichKeepsTheTokenThatCrossesIt) {
  Expect_frequencies(1, 3, 0, {0, 4, 0, 2, 3});
  Expect_frequencies(1, 0, 0.75F, {0, 4, 0, 2, 3});
  Expect_frequencies(1, 3, 0.75F, {0, 4, 0, 0, 3});
  Expect_frequencies(1, 0, 0.01F, {0, 1, 0, 0, 0});
}

TEST(Sample, TheCutPartsNeighbouringFloatsAndKeepsTies) {
  const float next = std::nextafter(0.5F, 1.0F);
  FLOATS weights = {0.5F, next, 1, next, 0.25F};
  airc_keep_heaviest(weights.data(), 5, 2, 0);
  EXPECT_THAT(weights, testing::ElementsAre(0, next, 1, next, 0));
}

TEST(Sample, GreedyAndATopKOfOneTakeTheFirstOfTheGreatest) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(Sample({1, 3, 3, 2}, 0, 0, 0, seed), 1);
    EXPECT_EQ(Sample({1, 3, 3, 2}, 1e9F, 1, 0, seed), 1);
  }
}

TEST(Sample, TheGreatestAndANanAreFoundAnywhereInALongRow) {
  for (size_t at = 0; at < 200; ++at) {
    FLOATS logits(200, -1);
    logits[at] = logits.back() = 2;
    EXPECT_EQ(Sample(logits, 0), at);
    logits[at] = NAN;
    EXPECT_EQ(Sample(logits, 0), -1);
  }
}

TEST(Sample, BadLogitsAndBadSettingsGiveNoToken) {
  for (const FLOATS& logits : {FLOATS{2, NAN, 1}, {1, INFINITY}, {-INFINITY, -INFINITY}})
    EXPECT_EQ(Sample(logits, 0), -1);
  EXPECT_EQ(Sample({1, 2}, -1), -1);
  EXPECT_EQ(Sample({1, 2}, NAN), -1);
  EXPECT_EQ(Sample({1, 2}, 1, -1), -1);
  EXPECT_EQ(Sample({1, 2}, 1, 0, 1.5), -1);
}

}  // namespace
