#include "codegen/profile/tuning.h"

#include <gtest/gtest.h>

#include <cmath>

namespace air::codegen {
namespace {

// Three modules of 10 ms. Setting 1 halves the time, setting 2 quarters it with ten times the error, and 3 is slower.
struct MADE_UP_MODEL {
  TRIAL operator()(const SETTINGS& settings, bool /*times*/) const {
    constexpr std::array SPEEDS = {1.0, 2.0, 4.0, 0.5};
    constexpr std::array ERRORS = {0.0, 1.0, 10.0, 0.1};
    TRIAL trial;
    for (size_t i = 0; i < settings.size(); ++i) {
      const double error = ERRORS[settings[i]] * sensitivities[i];
      trial.error = adds_up ? trial.error + error : std::hypot(trial.error, error);
      trial.ms += trial.module_ms.emplace_back(10 / SPEEDS[settings[i]]);
    }
    return trial;
  }

  TUNING Tuned(double tolerance) const { return Tune(4, tolerance, (*this)({0, 0, 0}, true), *this); }

  std::array<double, 3> sensitivities = {0.001, 1, 0.02};
  bool adds_up = false;
};

TEST(Tuning, EachModuleGetsTheFastestSettingThatItCanBear) {
  const MADE_UP_MODEL model;
  EXPECT_EQ(model.Tuned(0).settings, (SETTINGS{0, 0, 0}));
  EXPECT_EQ(model.Tuned(0.05).settings, (SETTINGS{2, 0, 1}));
  EXPECT_EQ(model.Tuned(2).settings, (SETTINGS{2, 1, 2}));
  EXPECT_EQ(model.Tuned(100).settings, (SETTINGS{2, 2, 2}));
}

TEST(Tuning, EachModulesErrorIsMeasuredAtTheFastestSetting) {
  const TUNING tuning = MADE_UP_MODEL().Tuned(0);
  EXPECT_EQ(tuning.probe, 2);
  EXPECT_EQ(tuning.errors, (std::vector{0.01, 10.0, 0.2}));
}

TEST(Tuning, TheResultIsWithinTheToleranceEvenIfErrorsDoNotAddAsExpected) {
  const MADE_UP_MODEL model{{1, 1, 1}, true};
  for (const double tolerance : {0.5, 1.9, 2.5, 11.5, 25.0}) {
    const TUNING tuning = model.Tuned(tolerance);
    EXPECT_LE(model(tuning.settings, true).error, tolerance);
    EXPECT_EQ(tuning.best.ms<30, tolerance> 1) << tolerance;
  }
}

}  // namespace
}  // namespace air::codegen
