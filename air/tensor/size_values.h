#pragma once

#include "air/tensor/size_arithmetic.h"

namespace air {

// Knows the elements of small integer tensors as expressions, where they depend only on shapes and constants. This is
// how a chain of Shape, Gather and Concat becomes the target of a Reshape.
class SIZE_VALUES {
 public:
  static constexpr int64_t MAX_ELEMENTS = 64;

  // Nodes may be added to `func` between calls.
  explicit SIZE_VALUES(const FUNC_SCOPE& func) : _func(&func) {}
  std::optional<EXPRS> Of(NODE_PTR tensor);
  // Its elements as far as they can be followed. Each is exact, or an estimate.
  std::optional<FRACTIONS> Estimate(NODE_PTR tensor);
  // States a tensor's elements, as after a `measure`, or takes that back.
  void Assume(NODE_PTR tensor, std::optional<EXPRS> elements);
  // Whether it is small enough, and of a type that sizes have.
  static bool May_know(NODE_PTR tensor);

 private:
  std::optional<FRACTIONS> Compute(NODE_PTR tensor) const;

  const FUNC_SCOPE* _func;
  std::vector<std::optional<FRACTIONS>> _known;
  ID_MAP<NODE_ID, std::optional<EXPRS>> _assumed;
};

}  // namespace air
