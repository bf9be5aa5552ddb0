#pragma once

#include <functional>
#include <vector>

#include "codegen/profile/profile.h"

// The search behind `airc tune`: for each module one of several settings, so that a model is as fast as it can be
// within a bound on its error. Setting 0 is the reference.
namespace air::codegen {

// Modules that share no operation and hold nearly all the products' time, as positions in the tree and in the profile.
// Slow ones are divided, as long as the modules stay few.
std::vector<size_t> Modules_to_tune(const tag::MODULE_TREE& tree, const PROFILE& profile,
                                    const ID_MAP<SOURCE_ID, bool>& is_product);

// A setting for each of those modules.
using SETTINGS = std::vector<size_t>;

struct TRIAL {
  double error = 0;
  double ms = 0;
  std::vector<double> module_ms = {};  // Empty if it was not timed, or could not be built.
};

struct TUNING {
  SETTINGS settings;
  TRIAL reference, best;
  size_t probe = 0;            // The fastest setting for the whole model,
  std::vector<double> errors;  // and the error when each module alone has it.
};

// `run` builds the model and measures its error, and if asked to, its times. The result's error was measured, not
// estimated.
TUNING Tune(size_t settings, double tolerance, const TRIAL& reference,
            const std::function<TRIAL(const SETTINGS& settings, bool times)>& run);

}  // namespace air::codegen
