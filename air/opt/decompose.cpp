#include "air/ir/launch_kind.h"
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
    if (result.Is(OPCODE::REDUCE))
      result.Set_attr(KIND_KEY, Name_of(node.Is(OPCODE::SOFTMAX) ? LAUNCH_KIND::SOFTMAX : LAUNCH_KIND::NORM));
    return result;
  });
}

}  // namespace air::opt
