// For each phase that uses several streams:
//
//   fork: the other streams wait for all that the caller has queued on stream 0
//   for each launch: wait for the events of its `waits`; launch; record an event if a later launch waits for it
//   join: stream 0 waits for the others, so that the caller's later work comes after theirs
#include <algorithm>
#include <map>
#include <set>

#include "codegen/legalise/kernel_copy.h"
#include "codegen/legalise/legalise.h"

namespace air::codegen {
namespace {

// Forks and joins wait at once for what they record, so they can all use one event.
constexpr int64_t PASSING_EVENT = 0;

// `number` counts the launches of the whole function.
void Copy_phase(ENTRY_COPY& copy, const NODES& nodes, int64_t& number, bool uses_streams) {
  std::set<int64_t> branches;
  std::map<int64_t, int64_t> last_waiter;
  const int64_t first = number;
  int64_t end = first;
  for (const NODE_PTR node : nodes) {
    if (!node.Is(OPCODE::LAUNCH) || !uses_streams) continue;
    const LAUNCH launch = node.As<LAUNCH>();
    if (launch.stream != 0) branches.insert(launch.stream);
    for (const int64_t other : launch.waits) last_waiter[other] = end;
    ++end;
  }
  std::map<int64_t, int64_t> event_of;
  std::vector<int64_t> needed_until = {end};  // Of each event. A wait is for the record before it, so they are reused.
  for (const NODE_PTR node : nodes) {
    if (!node.Is(OPCODE::LAUNCH)) {
      copy.Copy(node);
      continue;
    }
    LAUNCH launch = node.As<LAUNCH>();
    const int64_t own = number++;
    if (branches.empty()) {
      launch.stream = 0;
      launch.waits.clear();
      copy.Copy(node, launch);
      continue;
    }
    if (own == first) {
      copy.Add_statement(OPCODE::RECORD_EVENT, {0, PASSING_EVENT});
      for (const int64_t stream : branches) copy.Add_statement(OPCODE::WAIT_EVENT, {stream, PASSING_EVENT});
    }
    for (const int64_t other : launch.waits)
      copy.Add_statement(OPCODE::WAIT_EVENT, {launch.stream, event_of.at(other)});
    copy.Copy(node);
    if (last_waiter.contains(own)) {
      auto event = std::ranges::find_if(needed_until, [&](int64_t until) { return until <= own; });
      if (event == needed_until.end()) event = needed_until.emplace(event);
      *event = last_waiter[own];
      copy.Add_statement(OPCODE::RECORD_EVENT, {launch.stream, event_of[own] = event - needed_until.begin()});
    }
    if (number < end) continue;
    for (const int64_t stream : branches) {
      copy.Add_statement(OPCODE::RECORD_EVENT, {stream, PASSING_EVENT});
      copy.Add_statement(OPCODE::WAIT_EVENT, {0, PASSING_EVENT});
    }
  }
}

}  // namespace

FUNC_SCOPE Place_events(const FUNC_SCOPE& entry, const TARGET& target, bool is_timed) {
  ENTRY_COPY copy(entry);
  NODES phase;
  int64_t number = 0;
  for (const NODE_PTR node : entry.Nodes()) {
    if (!node.Is(OPCODE::RECORD_EVENT) && !node.Is(OPCODE::WAIT_EVENT)) phase.push_back(node);
    if (node.Is(OPCODE::END_PHASE) || node == entry.Last())
      Copy_phase(copy, std::exchange(phase, {}), number, Host_of(target) == HOST::STREAMS && !is_timed);
  }
  return copy.Finish();
}

}  // namespace air::codegen
