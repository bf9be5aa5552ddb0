#pragma once

#include "air/tensor/builder.h"

namespace air::opt {

// A tensor or a literal, as an operand of a node that does a single thing. Queries on what is not there, or is not
// what was asked for, give an empty PATTERN, so they can be chained.
class PATTERN {
 public:
  PATTERN() = default;
  // It looks only into nodes that the matched one may absorb.
  PATTERN(const MATCH& match, NODE_PTR tensor) : _match(&match), _tensor(tensor) {}
  explicit PATTERN(const MATCH& match) : PATTERN(match, match.Node()) {}

  explicit operator bool() const { return _tensor || _literal; }
  // Empty patterns equal nothing.
  bool operator==(const PATTERN& other) const { return _tensor && _tensor == other._tensor; }
  NODE_PTR Tensor() const { return _tensor; }
  std::optional<double> Literal() const { return _literal; }
  // Whether this is a literal that f32 cannot tell from `value`.
  bool Is(double value) const;

  // An operand, if this is an elementwise `opcode` with plain broadcasting.
  PATTERN Operand(OPCODE opcode, size_t position) const;
  // For a commutative opcode: the operand beside the one that `is_known` accepts.
  PATTERN Other(OPCODE opcode, const std::function<bool(const PATTERN&)>& is_known) const;
  PATTERN Other(OPCODE opcode, double literal) const;
  // The numerator and the denominator of a / b or of a * (1 / b).
  std::pair<PATTERN, PATTERN> Quotient() const;

  // The input, if this folds whole axes and keeps them with size 1. `axes` is set if empty, and must agree otherwise.
  PATTERN Folded(OPCODE fold, std::vector<int64_t>& axes) const { return Reduced(fold, false, axes); }
  PATTERN Averaged(std::vector<int64_t>& axes) const { return Reduced(OPCODE::SUM, true, axes); }

 private:
  bool Opens_as(OPCODE opcode) const { return _tensor && _tensor.Is(opcode) && _match->May_absorb(_tensor); }
  PATTERN Reduced(OPCODE fold, bool is_mean, std::vector<int64_t>& axes) const;

  const MATCH* _match = nullptr;
  NODE_PTR _tensor;
  std::optional<double> _literal;
};

}  // namespace air::opt
