// A build takes seconds, so there is one for each setting, one for each module, and a few to check the result. The rest
// is estimated: the errors of modules add as squares, and a module has the same share of the error in every setting.
#include "codegen/profile/tuning.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace air::codegen {
namespace {

// Less than this is noise, and not worth any error.
constexpr double MIN_GAIN = 0.03;

class SEARCH {
 public:
  using RUN = std::function<TRIAL(const SETTINGS&, bool)>;

  SEARCH(double tolerance, const TRIAL& reference, const RUN& run)
      : _tolerance(tolerance),
        _run(run),
        _count(reference.module_ms.size()),
        _uniform{reference},
        _result{SETTINGS(_count), reference, reference, 0, std::vector<double>(_count)} {}

  TUNING Run(size_t settings) {
    while (_uniform.size() < settings) _uniform.push_back(Try(SETTINGS(_count, _uniform.size())));
    for (size_t setting = 1; setting < settings; ++setting) {
      const TRIAL& trial = _uniform[setting];
      if (!trial.module_ms.empty() && (_result.probe == 0 || trial.ms < _uniform[_result.probe].ms))
        _result.probe = setting;
    }
    if (_result.probe == 0) return _result;
    for (size_t module = 0; module < _count; ++module) {
      SETTINGS alone(_count);
      alone[module] = _result.probe;
      _result.errors[module] = _count == 1 ? _uniform[_result.probe].error : _run(alone, false).error;
    }

    // Each try corrects the budget by how far the estimate was off.
    constexpr int TRIES = 6;
    constexpr double MARGIN = 0.93;
    double budget = _tolerance;
    for (int i = 0; i < TRIES; ++i) {
      const auto [mixed, estimate] = Fastest_within(budget);
      if (_tried.contains(mixed) || estimate == 0) {
        if (!_failed.contains(mixed)) break;
        budget = estimate * MARGIN;
        continue;
      }
      const double error = Try(mixed).error;
      budget = estimate * std::clamp(_tolerance / error * MARGIN, 0.25, 2.0);
    }
    return _result;
  }

 private:
  TRIAL Try(const SETTINGS& settings) {
    const TRIAL trial = _run(settings, true);
    _tried.insert(settings);
    if (trial.error > _tolerance) {
      _failed.insert(settings);
    } else if (trial.ms < _result.best.ms && trial.ms < _result.reference.ms * (1 - MIN_GAIN)) {
      _result.settings = settings;
      _result.best = trial;
    }
    return trial;
  }

  double Squared_error(size_t module, size_t setting) const {
    constexpr double LEAST_SHARE = 1e-7;
    const auto squared = [](double error) { return std::pow(std::min(error, 1e3), 2); };
    double all = 0;
    for (const double error : _result.errors) all += squared(error);
    const double share = all > 0 ? squared(_result.errors[module]) / all : 1 / static_cast<double>(_count);
    return squared(_uniform[setting].error) * std::max(share, LEAST_SHARE);
  }

  // With its estimated error. Each step makes the change that gains the most time for its error.
  std::pair<SETTINGS, double> Fastest_within(double budget) const {
    SETTINGS settings(_count);
    double spent = 0;
    for (;;) {
      struct {
        size_t module, setting;
        double cost, worth;
      } best{};
      for (size_t module = 0; module < _count; ++module) {
        const double now = _uniform[settings[module]].module_ms[module];
        for (size_t setting = 1; setting < _uniform.size(); ++setting) {
          if (_uniform[setting].module_ms.empty()) continue;
          const double gain = now - _uniform[setting].module_ms[module];
          const double cost = Squared_error(module, setting) - Squared_error(module, settings[module]);
          const double worth = gain / std::max(cost, 1e-30);
          if (gain > now * MIN_GAIN && spent + cost <= budget * budget && worth > best.worth)
            best = {module, setting, cost, worth};
        }
      }
      if (best.worth == 0) return {settings, std::sqrt(spent)};
      settings[best.module] = best.setting;
      spent += best.cost;
    }
  }

  double _tolerance;
  const RUN& _run;
  size_t _count;
  std::vector<TRIAL> _uniform;  // With each setting for the whole model.
  std::set<SETTINGS> _tried, _failed;
  TUNING _result;
};

}  // namespace

std::vector<size_t> Modules_to_tune(const tag::MODULE_TREE& tree, const PROFILE& profile,
                                    const ID_MAP<SOURCE_ID, bool>& is_product) {
  constexpr size_t ENOUGH = 10;
  constexpr size_t MOST = 64;
  // A module's own products keep the reference's setting once it is divided.
  constexpr double MIN_COVERED = 0.8;
  const std::vector<tag::MODULE>& modules = tree.Modules();
  const auto products = [&](size_t module) {
    return std::ranges::count_if(modules[module].operations, [&](SOURCE_ID op) { return is_product[op]; });
  };
  std::vector<std::vector<size_t>> children(modules.size());
  for (size_t i = 1; i < modules.size(); ++i) {
    if (products(i) > 0) children[modules[i].parent].push_back(i);
  }
  const auto can_divide = [&](size_t module, size_t others) {
    int64_t held = 0;
    double ms = 0;
    for (const size_t child : children[module]) held += products(child), ms += profile.modules[child].ms;
    return held > 0 && others + children[module].size() <= MOST &&
           (held >= products(module) || ms >= MIN_COVERED * profile.modules[module].ms);
  };

  std::vector<size_t> chosen = {0};
  while (chosen.size() < ENOUGH) {
    auto slowest = chosen.end();
    for (auto at = chosen.begin(); at != chosen.end(); ++at) {
      if (can_divide(*at, chosen.size() - 1) &&
          (slowest == chosen.end() || profile.modules[*at].ms > profile.modules[*slowest].ms))
        slowest = at;
    }
    if (slowest == chosen.end()) break;
    const std::vector<size_t>& parts = children[*slowest];
    chosen.insert(chosen.erase(slowest), parts.begin(), parts.end());
  }
  return chosen;
}

TUNING Tune(size_t settings, double tolerance, const TRIAL& reference,
            const std::function<TRIAL(const SETTINGS&, bool)>& run) {
  return SEARCH(tolerance, reference, run).Run(settings);
}

}  // namespace air::codegen
