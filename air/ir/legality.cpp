#include "air/ir/legality.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "air/ir/expr_tab.h"
#include "air/ir/loop_views.h"
#include "air/ir/verify.h"
#include "air/ir/verify_node.h"
#include "air/ir/views.h"

namespace air {
namespace {

constexpr std::string_view HOST_KEY = "airc_host";

[[noreturn]] void Reject(NODE_PTR node, std::string_view complaint) {
  throw INVALID_NODE(fmt::format("%{} ({}): {}", node.Id().Value(), node.Meta().name, complaint), {}, node.Id());
}

void Verify_conditions(const FUNC_SCOPE& entry, HOST host) {
  ID_MAP<FUNC_ID, std::optional<bool>> is_parallel;
  for (const NODE_PTR node : entry.Nodes(OPCODE::LAUNCH)) {
    const LAUNCH launch = node.As<LAUNCH>();
    if (!Is_exchange(node) && node.Type().Elements().Range().min <= 0 && launch.guard.empty())
      Reject(node, "its result may be empty, so it needs a guard");
    std::optional<bool>& parallel = is_parallel[launch.kernel->Id()];
    if (!parallel) parallel = !launch.kernel->Nodes(OPCODE::THREAD).empty();
    if (launch.is_single != (host == HOST::THREADS && !*parallel))
      Reject(node, "it is `single` exactly if a CPU runs it and its kernel has no `thread`");
  }
}

// A vector clock says, for each stream, the latest node of that stream that is sure to have finished.
void Verify_events(const FUNC_SCOPE& entry) {
  using CLOCK = std::array<size_t, LAUNCH::MAX_STREAMS>;
  std::array<CLOCK, LAUNCH::MAX_STREAMS> clocks = {};
  std::map<int64_t, CLOCK> events;
  std::vector<std::pair<size_t, size_t>> launches;  // The stream and the time of each.
  size_t time = 0;
  size_t start = clocks[0][0] = ++time;  // The caller's earlier work.
  const auto end_phase = [&](NODE_PTR node) {
    for (size_t stream = 1; stream < clocks.size(); ++stream) {
      if (clocks[0][stream] < clocks[stream][stream]) Reject(node, "stream 0 has not waited for the others by here");
    }
    start = clocks[0][0] = ++time;
    events.clear();
  };
  for (const NODE_PTR node : entry.Nodes()) {
    if (node.Is(OPCODE::END_PHASE)) end_phase(node);
    if (node.Is(OPCODE::RECORD_EVENT) || node.Is(OPCODE::WAIT_EVENT)) {
      const auto [stream, event] = node.As<STREAM_EVENT>();
      if (stream < 0 || stream >= LAUNCH::MAX_STREAMS || event < 0 || event >= static_cast<int64_t>(entry.Size()))
        Reject(node, "its stream or its event is out of range");
      CLOCK& clock = clocks[static_cast<size_t>(stream)];
      if (node.Is(OPCODE::RECORD_EVENT)) events[event] = clock;
      if (!events.contains(event)) Reject(node, "its phase has not recorded the event");
      for (size_t i = 0; i < clock.size(); ++i) clock[i] = std::max(clock[i], events[event][i]);
    }
    if (!node.Is(OPCODE::LAUNCH)) continue;
    const LAUNCH launch = node.As<LAUNCH>();
    const auto stream = static_cast<size_t>(launch.stream);
    if (clocks[stream][0] < start) Reject(node, "its stream has not waited for stream 0");
    for (const int64_t other : launch.waits) {
      const auto [its_stream, its_time] = launches[static_cast<size_t>(other)];
      if (clocks[stream][its_stream] < its_time) Reject(node, fmt::format("no event has it wait for launch {}", other));
    }
    launches.emplace_back(stream, clocks[stream][stream] = ++time);
  }
  end_phase(entry.Last());
}

}  // namespace

std::optional<HOST> Recorded_host(GLOB_SCOPE& glob) {
  const char* name = glob.Entry_sym().Attr(HOST_KEY);
  if (name == nullptr) return std::nullopt;
  if (name == std::string_view("threads")) return HOST::THREADS;
  Expect(name == std::string_view("streams"), "airc_host is \"threads\" or \"streams\"");
  return HOST::STREAMS;
}

void Record_host(GLOB_SCOPE& glob, std::optional<HOST> host) {
  if (!host) return glob.Entry_sym().Erase_attr(HOST_KEY);
  glob.Entry_sym().Set_attr(HOST_KEY, host == HOST::THREADS ? "threads" : "streams");
}

bool Fits_32_bits(EXPR expr) {
  // Half of the range, so that a loop's counter can pass its end by a step.
  constexpr double LIMIT = 1 << 30;
  EXPR_TAB& tab = expr.Tab();
  double reach = 0;
  for (const TERM& term : tab.Terms(expr)) {
    double size = std::abs(static_cast<double>(term.coefficient));
    for (const ATOM_ID factor : tab.Factors(term)) {
      const ATOM& atom = tab.Atom(factor);
      const bool is_leaf = atom.kind == ATOM_KIND::VAR || atom.kind == ATOM_KIND::DIM;
      if (!is_leaf && !(Fits_32_bits(tab.Left(atom)) && Fits_32_bits(tab.Right(atom)))) return false;
      const RANGE range = tab.Range(atom);
      size *= static_cast<double>(std::max({range.max, -range.min, int64_t{1}}));
    }
    reach += size;
  }
  return reach < LIMIT;
}

bool May_be_narrow(NODE_PTR index) {
  return Fits_32_bits(index.Var()) && (!index.Is(OPCODE::FOR) || std::ranges::all_of(index.All_exprs(), Fits_32_bits));
}

NODES Missing_barriers(const FUNC_SCOPE& entry, bool is_timed) {
  // Which threads may have touched memory since the last barrier. Only thread 0 can follow itself without one.
  enum class USERS : uint8_t { NONE, FIRST, ALL };
  USERS pending = USERS::NONE;
  bool has_launched = false;
  NODES missing;
  const auto use = [&](NODE_PTR node, USERS users) {
    if (pending == USERS::ALL || (pending == USERS::FIRST && users != USERS::FIRST)) missing.push_back(node);
    pending = users;
  };
  const REPEATS repeats(entry);
  for (const NODE_PTR node : entry.Nodes()) {
    if (node.Is(OPCODE::HOST_BARRIER)) pending = USERS::NONE;
    // Any earlier phase may have run, or none.
    if (node.Is(OPCODE::BEGIN_PHASE) || node.Is(OPCODE::END_PHASE)) pending = has_launched ? USERS::ALL : USERS::NONE;
    // Every thread reads a measure or a repeat's condition for itself, and it leaves the repeat from there.
    if (Is_control(node))
      use(node, (node.Is(OPCODE::END_REPEAT) ? repeats.Around(node) : node).Operand_count() ? USERS::ALL : USERS::NONE);
    if (node.Is(OPCODE::LAUNCH) && (is_timed || node.Type().Elements() != 0)) {
      use(node, node.As<LAUNCH>().is_single ? USERS::FIRST : USERS::ALL);
      has_launched = true;
    }
  }
  return missing;
}

void Verify_host_sequence(const FUNC_SCOPE& entry) {
  const std::optional<HOST> host = Recorded_host(entry.Glob());
  if (!host) return;
  Expect(Level_of(entry) == LEVEL::LOOP, "only a loop-level program has airc_host");
  for (const NODE_PTR node : entry.Nodes()) {
    const bool is_event = node.Is(OPCODE::RECORD_EVENT) || node.Is(OPCODE::WAIT_EVENT);
    if (host == HOST::THREADS ? is_event : node.Is(OPCODE::HOST_BARRIER)) Reject(node, "it is for another airc_host");
  }
  Verify_conditions(entry, *host);
  if (host == HOST::STREAMS) return Verify_events(entry);
  const NODES missing = Missing_barriers(entry);
  if (!missing.empty()) Reject(missing[0], "other threads may still be at work, so it needs a host_barrier before it");
}

}  // namespace air
