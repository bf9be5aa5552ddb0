#pragma once

#include <functional>

#include "air/ir/precision.h"

namespace air::codegen {

// A precision for the modules that a pattern of tag::Select names, or for the whole model if it is empty.
struct PRECISION_CHOICE {
  std::string modules;
  const PRECISION* precision;
};

// Whether a node sums products of floats.
bool Has_float_product(NODE_PTR node);

// Gives each float product the precision of the choice with the longest path. One under no choice keeps its own.
// `unused` is told of each choice that no product falls under.
void Choose_precision(const FUNC_SCOPE& func, const std::vector<PRECISION_CHOICE>& choices,
                      const std::function<void(const PRECISION_CHOICE&)>& unused);

}  // namespace air::codegen
