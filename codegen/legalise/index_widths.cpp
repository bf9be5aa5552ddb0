#include "codegen/legalise/kernel_copy.h"
#include "codegen/legalise/legalise.h"

namespace air::codegen {
namespace {

const FUNC_SCOPE& With_narrow_indices(const FUNC_SCOPE& kernel) {
  GLOB_SCOPE& glob = kernel.Glob();
  // Nodes keep their IDs, so the expressions that name them stay as they are.
  FUNC_SCOPE narrow(glob);
  for (const NODE_PTR node : kernel.Nodes()) {
    NODES operands = node.Operands();
    for (NODE_PTR& operand : operands) operand = narrow.Node(operand.Id());
    const bool is_narrow = node.Type().Is(TYPE_KIND::INDEX) && May_be_narrow(node);
    narrow.New_node(node.Opcode(), is_narrow ? glob.Index32_type(node.Type().Bound()) : node.Type(), operands,
                    node.Fields());
  }
  return glob.Intern_func(std::move(narrow));
}

}  // namespace

FUNC_SCOPE Choose_index_widths(const FUNC_SCOPE& entry, const TARGET& target) {
  ID_MAP<FUNC_ID, const FUNC_SCOPE*> narrowed;
  return Edit_launches(entry, [&](LAUNCH& launch, NODE_PTR /*node*/) {
    if (target.lanes > 1) return;
    const FUNC_SCOPE*& kernel = narrowed[launch.kernel->Id()];
    if (kernel == nullptr) kernel = &With_narrow_indices(*launch.kernel);
    launch.kernel = kernel;
  });
}

}  // namespace air::codegen
