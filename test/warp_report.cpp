// airc_warp_report FILE.air DATA [SIZE...] prints a line for each kernel of a loop-level program for a GPU: its
// launch's number, its schedule, its worst bank conflict, and the share of its sectors that it uses. The sizes are
// those of the dimensions. See WARP_ACCESSES for DATA.
#include <fmt/format.h>

#include <set>

#include "air/base/lists.h"
#include "air/tensor/read.h"
#include "test/support/warp_accesses.h"

int main(int argc, char** argv) {
  using namespace air;
  if (argc < 3) return 2;
  const PROGRAM program = Read_air(argv[1]);
  const auto dims =
      Mapped(std::span(argv + 3, argv + argc), [](const char* word) { return int64_t{std::stoll(word)}; });
  if (dims.size() != program->Dims().size()) return 2;
  std::set<FUNC_ID> seen;
  int number = 0;
  for (const NODE_PTR node : program->Entry().Nodes(OPCODE::LAUNCH)) {
    const LAUNCH launch = node.As<LAUNCH>();
    if (seen.insert(launch.kernel->Id()).second) {
      const auto accesses = test::WARP_ACCESSES::Of(launch, dims, std::stoll(argv[2]));
      fmt::print("{} {} {} {:.3f}\n", number, launch.schedule.family, accesses.worst_conflict, accesses.Sector_use());
    }
    ++number;
  }
}
