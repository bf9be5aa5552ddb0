#pragma once

#include <functional>

#include "air/ir/scope.h"

namespace air::codegen {

// A format for the weights of the modules that a pattern of tag::Select names, or of the whole model if it is empty.
struct WEIGHT_CHOICE {
  std::string modules;
  ENCODING encoding;
};

// Stores the constant matrices of float products, and the tables of embeddings, as the choice with the longest path
// says. It must come before fusion. `unused` is told of each choice that no weights fall under.
FUNC_SCOPE Choose_weights(const FUNC_SCOPE& func, const std::vector<WEIGHT_CHOICE>& choices,
                          const std::function<void(const WEIGHT_CHOICE&)>& unused);

}  // namespace air::codegen
