#include "air/ir/expr_facts.h"

#include <gtest/gtest.h>

#include "air/ir/scope.h"
#include "air/tensor/size_arithmetic.h"

namespace air {
namespace {

class EXPR_FACTS_TEST : public testing::Test {
 protected:
  EXPR Measured(const std::string& name) {
    return glob.New_dim({name, 0, DIM_DATA::LIMIT, glob.Int(DIM_DATA::LIMIT).Id()});
  }

  GLOB_SCOPE glob;
  EXPR n = glob.New_dim({"n", 0, DIM_DATA::LIMIT});
  EXPR m = glob.New_dim({"m", 0, DIM_DATA::LIMIT});
};

TEST_F(EXPR_FACTS_TEST, ALimitFollowsOnlyFromAFactThatFallsLinearly) {
  const EXPR k = Measured("k");
  EXPECT_EQ(Limit_from(n - k * 3 + 1, k.As_dim()), (n + 1) / 3);
  EXPECT_FALSE(Limit_from(k - n, k.As_dim()));
  EXPECT_FALSE(Limit_from(n - k / 2, k.As_dim()));
}

TEST_F(EXPR_FACTS_TEST, ATightenedBoundReachesWhatIsMadeOfItsDimension) {
  const EXPR k = Measured("k");
  EXPECT_TRUE(Is_unbounded(k * 2 + n));
  EXPECT_FALSE(Is_unbounded(Min(k, 9)));
  Tighten_bound(k, n);
  EXPECT_FALSE(Is_unbounded(k * 2 + n));
}

TEST_F(EXPR_FACTS_TEST, AMaximumListsItsDimensions) {
  EXPECT_EQ(Maximised_dims(Max(n, m)), (std::vector{n.As_dim(), m.As_dim()}));
  EXPECT_TRUE(Maximised_dims(Max(n, m + 1)).empty());
}

TEST_F(EXPR_FACTS_TEST, PaddingAndRollingGiveShortSizes) {
  const EXPR quarter = n / 4;
  EXPECT_EQ(Shortened(quarter + Size_modulo(quarter, glob.Int(2))), (quarter + 1) / 2 * 2);
  EXPECT_EQ(quarter + Size_modulo(-Size_modulo(quarter, glob.Int(7)) + 7, glob.Int(7)), Round_up(quarter, 7));
  EXPECT_EQ(Shortened(Min(n, 3) + Max(n - 3, 0)), n);
  EXPECT_EQ(Shortened(Min(n, 3) + m), Min(n, 3) + m);
}

TEST_F(EXPR_FACTS_TEST, AQuotientCoversAQuotientByMore) {
  EXPECT_TRUE((n / 4 - n / 8).Is_nonnegative());
  EXPECT_FALSE((n / 8 - n / 4).Is_nonnegative());
  EXPECT_FALSE(((n - 9) / 4 - (n - 9) / 8).Is_nonnegative());
  EXPECT_FALSE((n / 4 - n / 8 * 3).Is_nonnegative());
}

}  // namespace
}  // namespace air
