#include "codegen/legalise/kernel_copy.h"
#include "codegen/legalise/legalise.h"

namespace air::codegen {

FUNC_SCOPE Place_barriers(const FUNC_SCOPE& entry, const TARGET& target, bool is_timed) {
  const bool has_threads = Host_of(target) == HOST::THREADS;
  ID_MAP<NODE_ID, bool> needs_one;
  for (const NODE_PTR node : Missing_barriers(entry, is_timed)) needs_one[node.Id()] = has_threads;
  ENTRY_COPY copy(entry);
  for (const NODE_PTR node : entry.Nodes()) {
    // The hook that follows a section is told of its end by the first thread.
    const bool ends_section = has_threads && is_timed && node.Is(OPCODE::BEGIN_SECTION);
    if (needs_one[node.Id()] || ends_section) copy.Add_statement(OPCODE::HOST_BARRIER);
    if (has_threads || !node.Is(OPCODE::HOST_BARRIER)) copy.Copy(node);
  }
  if (has_threads && is_timed && !entry.Last().Is(OPCODE::HOST_BARRIER)) copy.Add_statement(OPCODE::HOST_BARRIER);
  return copy.Finish();
}

}  // namespace air::codegen
