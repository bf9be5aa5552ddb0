#include "air/opt/passes.h"
#include "air/opt/pattern.h"

namespace air::opt {

// e / sum(e), where e is exp(x - max(x)) or just exp(x).
FUNC_SCOPE Match_softmax(const FUNC_SCOPE& func) {
  return Rewrite(func, [](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const auto [powers, total] = PATTERN(match).Quotient();
    std::vector<int64_t> axes;
    if (total.Folded(OPCODE::SUM, axes) != powers) return std::nullopt;
    PATTERN x = powers.Operand(OPCODE::EXP, 0);
    if (x.Operand(OPCODE::SUB, 1).Folded(OPCODE::GREATEST, axes) == x.Operand(OPCODE::SUB, 0))
      x = x.Operand(OPCODE::SUB, 0);
    if (!x.Tensor() || x.Tensor().Shape() != match.Node().Shape()) return std::nullopt;
    return build.Softmax(match.Image(x.Tensor()), axes);
  });
}

}  // namespace air::opt
