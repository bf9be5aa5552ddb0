#include "air/memory/order.h"

#include <algorithm>

namespace air::dag {

ORDER::ORDER(const FUNC_SCOPE& dag) {
  for (const NODE_PTR node : dag.Nodes()) {
    if (node.Is(OPCODE::BEGIN_PHASE)) Begin_phase();
    if (!node.Is(OPCODE::LAUNCH)) continue;
    const LAUNCH launch = node.As<LAUNCH>();
    Add(node, launch.stream, launch.waits);
  }
}

void ORDER::Add(NODE_PTR launch, int64_t stream, std::span<const int64_t> waits) {
  std::vector<int64_t> before(waits.begin(), waits.end());
  if (const auto latest = Latest(stream, Count())) before.push_back(*latest);
  _numbers[launch.Id()] = Count();
  _streams[static_cast<size_t>(stream)].push_back(Count());
  _launches.push_back({launch, stream, After(before)});
}

std::optional<int64_t> ORDER::Latest(int64_t stream, int64_t end) const {
  const std::vector<int64_t>& own = _streams[static_cast<size_t>(stream)];
  const auto next = std::ranges::lower_bound(own, end);
  return next == own.begin() || next[-1] < _first_of_phase ? std::nullopt : std::optional(next[-1]);
}

ORDER::CLOCK ORDER::After(std::span<const int64_t> launches) const {
  CLOCK clock;
  clock.fill(_first_of_phase);
  for (const int64_t launch : launches) {
    CLOCK end = At(launch).start;
    end[static_cast<size_t>(Stream(launch))] = launch + 1;
    for (size_t stream = 0; stream < clock.size(); ++stream) clock[stream] = std::max(clock[stream], end[stream]);
  }
  return clock;
}

NODES ORDER::Beside(NODE_PTR launch) const {
  const int64_t number = Number(launch);
  NODES beside;
  for (size_t stream = 0; stream < _streams.size(); ++stream) {
    const std::vector<int64_t>& own = _streams[stream];
    for (auto other = std::ranges::lower_bound(own, At(number).start[stream]); other != own.end() && *other < number;
         ++other)
      beside.push_back(Node(*other));
  }
  return beside;
}

NODE_PTR ORDER::Last_beside(NODE_PTR launch) const {
  const int64_t number = Number(launch);
  int64_t last = number;
  for (const std::vector<int64_t>& stream : _streams) {
    const auto after =
        std::ranges::partition_point(stream, [&](int64_t other) { return !Has_finished(number, At(other).start); });
    if (after != stream.begin()) last = std::max(last, after[-1]);
  }
  return Node(last);
}

bool Needs_first_stream(NODE_PTR launch) {
  const SCHEDULE schedule = launch.As<LAUNCH>().schedule;
  return Is_exchange(launch) || schedule.scratch != 0 || schedule.family == SCHEDULE::BLAS_FAMILY;
}

}  // namespace air::dag
