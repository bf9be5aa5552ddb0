#include "codegen/legalise/legalise.h"

#include "air/ir/launch_kind.h"
#include "codegen/legalise/kernel_copy.h"

namespace air::codegen {
namespace {

const FUNC_SCOPE& With_narrow_indices(const FUNC_SCOPE& kernel) {
  GLOB_SCOPE& glob = kernel.Glob();
  // Nodes keep their IDs, so the expressions that name them stay as they are.
  FUNC_SCOPE narrow(glob);
  for (const NODE_PTR node : kernel.Nodes()) {
    const NODES operands = Mapped(node.Operands(), [&](NODE_PTR operand) { return narrow.Node(operand.Id()); });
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
    if (!target.is_cuda) return;
    const FUNC_SCOPE*& kernel = narrowed[launch.kernel->Id()];
    if (kernel == nullptr) kernel = &With_narrow_indices(*launch.kernel);
    launch.kernel = kernel;
  });
}

FUNC_SCOPE Set_launch_conditions(const FUNC_SCOPE& entry, const TARGET& target) {
  const bool has_threads = Host_of(target) == HOST::THREADS;
  ID_MAP<FUNC_ID, std::optional<bool>> is_parallel;
  return Edit_launches(entry, [&](LAUNCH& launch, NODE_PTR node) {
    std::optional<bool>& parallel = is_parallel[launch.kernel->Id()];
    if (!parallel) parallel = !launch.kernel->Nodes(OPCODE::THREAD).empty();
    launch.is_single = has_threads && !*parallel;

    // A kernel may take its sizes to be positive, and CUDA refuses a grid without blocks. An exchange that happens to
    // be empty still has to meet the other ranks.
    const EXPR elements = node.Type().Elements();
    const bool has_grid = !has_threads && !Is_exchange(node) && Kind_of(node) != LAUNCH_KIND::TRANSFER;
    const EXPR work = has_grid ? Min(elements, launch.schedule.tasks) : elements;
    const bool is_skipped = Is_exchange(node) ? work == 0 : work.Range().min <= 0;
    launch.guard = is_skipped ? EXPRS{work - 1} : EXPRS();
  });
}

FUNC_SCOPE Place_barriers(const FUNC_SCOPE& entry, const TARGET& target, bool is_timed) {
  const bool has_threads = Host_of(target) == HOST::THREADS;
  ID_MAP<NODE_ID, bool> needs_one;
  for (const NODE_PTR node : Missing_barriers(entry, is_timed)) needs_one[node.Id()] = has_threads;
  ENTRY_COPY copy(entry);
  for (const NODE_PTR node : entry.Nodes()) {
    if (needs_one[node.Id()]) copy.Add_statement(OPCODE::HOST_BARRIER);
    if (has_threads || !node.Is(OPCODE::HOST_BARRIER)) copy.Copy(node);
  }
  if (has_threads && is_timed && !entry.Last().Is(OPCODE::HOST_BARRIER)) copy.Add_statement(OPCODE::HOST_BARRIER);
  return copy.Finish();
}

FUNC_SCOPE Legalise(const FUNC_SCOPE& entry, const TARGET& target, bool is_timed) {
  const FUNC_SCOPE guarded = Set_launch_conditions(Choose_index_widths(entry, target), target);
  return Place_events(Place_barriers(guarded, target, is_timed), target, is_timed);
}

}  // namespace air::codegen
