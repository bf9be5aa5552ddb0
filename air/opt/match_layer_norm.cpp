#include "air/opt/passes.h"
#include "air/opt/pattern.h"

namespace air::opt {

// d / sqrt(mean(d * d) + epsilon), where d is x - mean(x).
FUNC_SCOPE Match_layer_norm(const FUNC_SCOPE& func) {
  return Rewrite(func, [](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const auto [centred, deviation] = PATTERN(match).Quotient();
    std::vector<int64_t> axes;
    const PATTERN x = centred.Operand(OPCODE::SUB, 0);
    if (centred.Operand(OPCODE::SUB, 1).Averaged(axes) != x || x.Tensor().Shape() != match.Node().Shape())
      return std::nullopt;

    const auto is_variance = [&axes, d = centred](const PATTERN& mean) {
      const PATTERN squares = mean.Averaged(axes);
      return squares.Operand(OPCODE::MUL, 0) == d && squares.Operand(OPCODE::MUL, 1) == d;
    };
    const auto epsilon = deviation.Operand(OPCODE::SQRT, 0).Other(OPCODE::ADD, is_variance).Literal();
    if (!epsilon) return std::nullopt;
    return build.Layer_norm(match.Image(x.Tensor()), axes, *epsilon);
  });
}

}  // namespace air::opt
