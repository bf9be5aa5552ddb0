#include <algorithm>
#include <numbers>

#include "air/opt/passes.h"
#include "air/opt/pattern.h"

namespace air::opt {
namespace {

// The x of 1 + erf(x / sqrt(2)).
PATTERN Gated(const PATTERN& gate) {
  const PATTERN scaled = gate.Other(OPCODE::ADD, 1).Operand(OPCODE::ERF, 0);
  if (scaled.Operand(OPCODE::DIV, 1).Is(std::numbers::sqrt2)) return scaled.Operand(OPCODE::DIV, 0);
  return scaled.Other(OPCODE::MUL, 1 / std::numbers::sqrt2);
}

// The x of a product of x, its gate and 1/2, however they are grouped.
PATTERN Gelu_input(const PATTERN& product) {
  for (const size_t side : {0U, 1U}) {
    const PATTERN pair = product.Operand(OPCODE::MUL, side);
    const std::array factors = {pair.Operand(OPCODE::MUL, 0), pair.Operand(OPCODE::MUL, 1),
                                product.Operand(OPCODE::MUL, 1 - side)};
    if (std::ranges::none_of(factors, [](const PATTERN& factor) { return factor.Is(0.5); })) continue;
    for (const PATTERN& factor : factors) {
      const PATTERN x = Gated(factor);
      if (std::find(factors.begin(), factors.end(), x) != factors.end()) return x;
    }
  }
  return {};
}

}  // namespace

FUNC_SCOPE Match_gelu(const FUNC_SCOPE& func) {
  return Rewrite(func, [](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR x = Gelu_input(PATTERN(match)).Tensor();
    if (!x || x.Type().Bare() != match.Node().Type().Bare()) return std::nullopt;
    build.Declare(match.Node().Type().Tensor_attrs());
    return build.Map({match.Image(x)}, [](SCALAR value) { return Apply(OPCODE::GELU, {value}); });
  });
}

}  // namespace air::opt
