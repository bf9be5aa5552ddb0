#pragma once

#include <array>

#include "air/ir/scope.h"

namespace air {

// A bound on how far a float product may round its operands. Its sums stay f32.
struct PRECISION {
  // The attribute of a contraction or an attention that names its precision.
  static constexpr std::string_view KEY = "airc_precision";

  // Fails if there is none of that name.
  static const PRECISION& Named(std::string_view name);
  // The finest that the node has, since it may do the work of several. f32 if it has none.
  static const PRECISION& Of(NODE_PTR node);

  std::string_view name;
  int64_t bits;      // The significant bits that an operand keeps.
  double tolerance;  // What that may do to a whole model's outputs, as a share of the largest.
};

// The finest first.
inline constexpr std::array PRECISIONS = {PRECISION{"f32", 24, 0}, PRECISION{"bf16x3", 16, 1e-3},
                                          PRECISION{"tf32", 11, 1e-2}, PRECISION{"bf16", 8, 5e-2}};
inline constexpr int64_t F32_BITS = PRECISIONS.front().bits;
inline constexpr int64_t BF16_BITS = PRECISIONS.back().bits;

}  // namespace air
