#pragma once

#include "air/opt/strip_mine.h"

namespace air::opt {

// Strips that compute nothing twice. Each node of a chain adds some rows in each round, and keeps as many of the latest
// in a ring as its readers still need.
struct LINE_BUFFERS {
  // A node has `step * round + lead` rows along the axis after a round, within its size.
  struct LINES {
    int64_t Done(int64_t round) const { return std::clamp<int64_t>(step * round + lead, 0, size); }

    size_t axis;
    int64_t size, step, lead, ring;
  };

  std::map<NODE_ID, LINES> lines;
  int64_t first_round = 0, end_round = 0;  // The last node starts in round 0.
};

// It remembers what each span of a node reads, since a search asks about the same nodes many times.
class LINE_PLANNER {
 public:
  // All of the chain's sizes must be fixed.
  LINE_BUFFERS Plan(const CHAIN& chain);

 private:
  using BOX = std::vector<RANGE>;  // The ends are exclusive.
  const std::vector<BOX>& Reads(NODE_PTR node, size_t axis, int64_t from, int64_t to);
  LINE_BUFFERS::LINES Lines_for(NODE_PTR node, const NODES& readers, const LINE_BUFFERS& plan);

  std::map<std::tuple<FUNC_ID, size_t, int64_t, int64_t>, std::vector<BOX>> _reads;
};

FUNC_SCOPE Run_with_line_buffers(const FUNC_SCOPE& func, const CHAIN& chain);

}  // namespace air::opt
