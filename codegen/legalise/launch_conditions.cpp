#include "air/ir/launch_kind.h"
#include "codegen/legalise/kernel_copy.h"
#include "codegen/legalise/legalise.h"

namespace air::codegen {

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

}  // namespace air::codegen
