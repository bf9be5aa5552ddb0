#pragma once

#include "air/ir/scope.h"

namespace air {

// Knows the elements of small integer tensors as expressions, where they depend only on shapes and constants. This is
// how a chain of Shape, Gather and Concat becomes the target of a Reshape.
class SIZE_VALUES {
 public:
  static constexpr int64_t MAX_ELEMENTS = 64;

  // Nodes may be added to `func` between calls.
  explicit SIZE_VALUES(const FUNC_SCOPE& func) : _func(&func) {}
  std::optional<EXPRS> Of(NODE_PTR tensor);

 private:
  std::optional<EXPRS> Compute(NODE_PTR tensor) const;

  const FUNC_SCOPE* _func;
  std::vector<std::optional<EXPRS>> _known;
};

}  // namespace air
