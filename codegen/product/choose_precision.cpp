#include "codegen/product/choose_precision.h"

#include <algorithm>

#include "codegen/product/module_choices.h"

namespace air::codegen {

bool Has_float_product(NODE_PTR node) {
  const auto is_f32 = [](NODE_PTR dot) { return dot.Dtype() == DTYPE::F32; };
  return (node.Is(OPCODE::CONTRACT) || node.Is(OPCODE::ATTENTION)) &&
         std::ranges::any_of(node.Func().Nodes(OPCODE::DOT), is_f32);
}

void Choose_precision(const FUNC_SCOPE& func, const std::vector<PRECISION_CHOICE>& choices,
                      const std::function<void(const PRECISION_CHOICE&)>& unused) {
  const MODULE_CHOICES modules(func.Glob().Sources(), choices);
  std::vector<bool> is_used(choices.size());
  for (const NODE_PTR node : func.Nodes()) {
    if (!Has_float_product(node)) continue;
    const std::optional<size_t> choice = modules.Of(node);
    if (choice) is_used[*choice] = true;
    // Even f32 is written down, so that it prevails if the node is merged with a coarser one.
    node.Set_attr(PRECISION::KEY, (choice ? *choices[*choice].precision : PRECISION::Of(node)).name);
  }
  for (size_t i = 0; i < choices.size(); ++i) {
    if (!is_used[i]) unused(choices[i]);
  }
}

}  // namespace air::codegen
