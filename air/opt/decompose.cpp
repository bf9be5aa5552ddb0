#include "air/opt/passes.h"
#include "air/tensor/builder.h"
#include "air/tensor/composite.h"

namespace air::opt {

FUNC_SCOPE Decompose(const FUNC_SCOPE& func) {
  return Rewrite(func, [](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!Is_composite(node)) return std::nullopt;
    build.Declare(node.Type().Tensor_attrs());
    const NODE_PTR result = build.Compute(Composite_body(node, match.Image(node.Operand(0))));
    if (result.Is(OPCODE::REDUCE)) result.Set_attr(KIND_KEY, node.Is(OPCODE::SOFTMAX) ? "Softmax" : "Norm");
    return result;
  });
}

}  // namespace air::opt
