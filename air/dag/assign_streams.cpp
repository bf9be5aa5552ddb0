// A launch goes on with the stream of something that it needs, if nothing else has. Otherwise it starts a branch, on a
// stream that would be idle by then.
#include <set>

#include "air/base/diagnostic.h"
#include "air/dag/dag.h"
#include "air/ir/rewrite.h"
#include "air/ir/section.h"
#include "air/memory/order.h"

namespace air::dag {
namespace {

// No launch runs beside one that is further back than this, since all that may overlap need memory of their own.
constexpr int64_t MAX_LEAD = 8;

using PREDECESSORS = std::set<int64_t, std::greater<>>;

class STREAM_CHOICE {
 public:
  explicit STREAM_CHOICE(const FUNC_SCOPE& dag) : _storages(Storages(dag)) {}

  void Begin_phase() { _order.Begin_phase(); }

  LAUNCH Choose(NODE_PTR node, bool may_branch) {
    LAUNCH launch = node.As<LAUNCH>();
    const PREDECESSORS needs = Needs(node);
    launch.stream = may_branch ? Stream_for(needs) : 0;
    launch.waits.clear();
    std::vector<int64_t> known;
    if (const auto latest = _order.Latest(launch.stream, _order.Count())) known.push_back(*latest);
    for (const int64_t needed : needs) {
      if (_order.Has_finished(needed, _order.After(known))) continue;
      known.push_back(needed);
      launch.waits.push_back(needed);
    }
    for (const NODE_PTR input : launch.inputs) Uses(input).readers.push_back(_order.Count());
    Uses(node) = {_order.Count(), {}};
    _order.Add(node, launch.stream, launch.waits);
    return launch;
  }

 private:
  struct USES {
    std::optional<int64_t> writer;
    std::vector<int64_t> readers;  // Since that write.
  };
  USES& Uses(NODE_PTR value) { return _uses[_storages[value.Id()].Id()]; }

  PREDECESSORS Needs(NODE_PTR node) {
    PREDECESSORS needs(Uses(node).readers.begin(), Uses(node).readers.end());
    for (const NODE_PTR operand : node.Operands()) {
      if (const auto writer = Uses(operand).writer) needs.insert(*writer);
    }
    for (int64_t stream = 0; stream < LAUNCH::MAX_STREAMS; ++stream) {
      if (const auto old = _order.Latest(stream, _order.Count() - MAX_LEAD)) needs.insert(*old);
    }
    return needs;
  }

  int64_t Stream_for(const PREDECESSORS& needs) const {
    const ORDER::CLOCK start = _order.After(std::vector(needs.begin(), needs.end()));
    std::optional<int64_t> idle;
    for (int64_t stream = 0; stream < LAUNCH::MAX_STREAMS; ++stream) {
      const auto latest = _order.Latest(stream, _order.Count());
      if (latest && !_order.Has_finished(*latest, start)) continue;
      if (stream == 0 || (latest && needs.contains(*latest))) return stream;
      if (!idle) idle = stream;
    }
    return idle.value_or(needs.empty() ? 0 : _order.Stream(*needs.begin()));
  }

  ID_MAP<NODE_ID, NODE_PTR> _storages;
  ID_MAP<NODE_ID, USES> _uses;
  ORDER _order;
};

}  // namespace

FUNC_SCOPE Assign_streams(const FUNC_SCOPE& func) {
  if (!func.Nodes(OPCODE::WORKSPACE).empty()) Fail("streams are assigned before memory is planned");
  // The host follows such a run, so there is one order.
  const bool has_measures = func.Glob().Given_dims().size() != func.Glob().Dims().size();
  if (has_measures || Has_control(func) || Has_sections(func)) return Compact(func);
  STREAM_CHOICE choice(func);
  return Rewrite_with(func, [&](const MATCH& match, BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (node.Is(OPCODE::BEGIN_PHASE)) choice.Begin_phase();
    if (!node.Is(OPCODE::LAUNCH)) return std::nullopt;
    LAUNCH launch = choice.Choose(node, !Needs_first_stream(node));
    launch.destination = match.Image(launch.destination);
    launch.inputs = match.Images(launch.inputs);
    return build.Launch(launch);
  });
}

}  // namespace air::dag
