// Replays the launches with a VERSION_TRACKER. It knows nothing of lifetimes or of how the plan was made: it sees only
// which bytes each launch writes, and which values each one reads. The replay is in ID order, which stands for every
// order that the streams allow as long as no two launches that may overlap meet in memory.
#include <algorithm>
#include <map>
#include <set>

#include "air/base/text.h"
#include "air/dag/dag.h"
#include "air/dag/version_tracker.h"
#include "air/ir/field_views.h"
#include "air/ir/launch_kind.h"
#include "air/ir/verify.h"
#include "air/memory/footprint.h"
#include "air/memory/lifetimes.h"
#include "air/memory/order.h"
#include "air/memory/updated_inputs.h"

namespace air::dag {
namespace {

class REPLAY {
 public:
  REPLAY(const FUNC_SCOPE& dag, const ORDER& order, const std::vector<int64_t>& dims)
      : _dag(dag), _order(order), _repeats(dag), _storages(Storages(dag)), _evaluate(dag, dims) {}

  void Run() {
    NODES read_at_end;
    for (const NODE_PTR node : _dag.Nodes()) {
      if (node.Is(OPCODE::RESULT) || node.Is(OPCODE::KEEP)) {
        read_at_end.push_back(node);
      } else if (Is_control(node)) {
        for (const NODE_PTR operand : node.Operands()) Read(operand, node);
        if (node.Is(OPCODE::END_REPEAT)) Start_next_round(node);
      } else if (node.Is(OPCODE::WORKSPACE)) {
        _workspace_bytes = _evaluate(node.As<WORKSPACE>().bytes);
        _reserved_bytes = node.As<WORKSPACE>().reserved;
      } else if (_storages[node.Id()] == node) {
        _values[node.Id()].tensor = _tracker.Register_tensor();
      } else {
        if (node.Is(OPCODE::LAUNCH)) Launch(node);
        TRACKED_TENSOR view = _tracker.Register_view(_values[node.Operand(0).Id()].tensor);
        const uint32_t version =
            node.Is(OPCODE::LAUNCH) ? _tracker.Get_version(view.Id()) : _values[node.Operand(0).Id()].version;
        _values[node.Id()] = {std::move(view), version};
      }
    }
    for (const NODE_PTR node : read_at_end) Read(node.Operand(0), node);
  }

 private:
  struct VALUE {
    TRACKED_TENSOR tensor;
    uint32_t version = 0;  // Of its storage, when the value was made.
  };

  void Launch(NODE_PTR node) {
    const LAUNCH launch = node.As<LAUNCH>();
    const NODE_PTR storage = _storages[node.Id()];
    if (launch.stream != 0 && Needs_first_stream(node)) Fail("{} must be on stream 0", Describe(node));
    for (const NODE_PTR other : _order.Beside(node)) {
      Check_apart(other, node);
      Check_apart(node, other);
    }
    if (storage.Is(OPCODE::BUFFER)) Overwrite_neighbours(storage, node);
    for (const NODE_PTR input : launch.inputs) {
      if (input != storage || storage.Is(OPCODE::STATE)) Read(input, node);  // A mutable may start blank.
    }
    Write(storage, node);
    // The caller may have given one buffer for both.
    if (const NODE_PTR input = Updated_input(_dag, storage); input && !Copied_input(_dag, node)) Write(input, node);
    // A kernel that reads its destination in any other order than it writes it meets its own writes.
    for (size_t i = 0; i < launch.inputs.size() && _has_bodies; ++i) {
      if (_storages[launch.inputs[i].Id()] == storage && !Can_overwrite(launch, i, node.Type()))
        Read(launch.inputs[i], node);
    }
  }

  // What a repeat reads from before it must still be there at its end, and so must all that it assigns. A mutable that
  // starts blank must also outlast the launches before its first assignment.
  void Start_next_round(NODE_PTR end) {
    const NODE_PTR repeat = _repeats.Around(end);
    NODES round;
    ID_MAP<NODE_ID, NODE_PTR> assigned;
    for (size_t id = repeat.Id().Value(); id < end.Id().Value(); ++id) {
      const NODE_PTR node = _dag.Node(NODE_ID(id));
      if (node == repeat || node.Is(OPCODE::LAUNCH) || node.Is(OPCODE::MEASURE)) round.push_back(node);
      if (Kind_of(node) == LAUNCH_KIND::ASSIGN) assigned[_storages[node.Id()].Id()] = node;
    }
    for (const NODE_PTR node : round) {
      for (const NODE_PTR operand : node.Operands()) {
        const NODE_PTR storage = _storages[operand.Id()];
        const NODE_PTR latest = assigned[storage.Id()];
        if (storage.Id() < repeat.Id()) Read(latest ? latest : operand, node);
        if (operand != storage || node.Operand_count() < 2 || !std::ranges::count(node.Operands(1), storage) ||
            !storage.Is(OPCODE::BUFFER) || (repeat.Id() < storage.Id() && _repeats.Around(storage) != repeat))
          continue;
        for (const NODE_PTR other : round) {
          if (other.Is(OPCODE::LAUNCH) && _storages[other.Id()] != storage &&
              Share_bytes(_storages[other.Id()], storage))
            Fail("stale read: {} overwrites the earlier rounds' work of {}", Describe(other), Describe(node));
        }
      }
    }
  }

  int64_t Start(NODE_PTR buffer) const { return _evaluate(buffer.As<ALLOCATION>().offset); }

  bool Share_bytes(NODE_PTR a, NODE_PTR b) const {
    if (!a.Is(OPCODE::BUFFER) || !b.Is(OPCODE::BUFFER)) return a == b;
    const auto end = [&](NODE_PTR buffer) { return Start(buffer) + _evaluate(buffer.Type().Bytes()); };
    return std::max(Start(a), Start(b)) < std::min(end(a), end(b));
  }

  void Check_apart(NODE_PTR writer, NODE_PTR other) const {
    for (const NODE_PTR operand : other.Operands()) {
      if (!Share_bytes(_storages[writer.Id()], _storages[operand.Id()])) continue;
      Fail("race: {} writes memory that {} uses, and neither waits for the other", Describe(writer), Describe(other));
    }
  }

  void Overwrite_neighbours(NODE_PTR buffer, NODE_PTR writer) {
    const int64_t start = Start(buffer);
    const int64_t end = start + _evaluate(buffer.Type().Bytes());
    if (end <= start) return;
    if (start < _reserved_bytes || start % ALIGNMENT != 0 || end > _workspace_bytes) {
      Fail("{} writes bytes {} to {}, which are misaligned or outside the workspace of {}", Describe(writer), start,
           end, _workspace_bytes);
    }
    for (auto held = _held.upper_bound(start); held != _held.end() && Start(held->second) < end;
         held = _held.erase(held)) {
      if (held->second != buffer) Write(held->second, writer);
    }
    _held[end] = buffer;
  }

  void Write(NODE_PTR storage, NODE_PTR writer) {
    _tracker.Bump_version(_values[storage.Id()].tensor.Id());
    _writers[storage.Id()].push_back(writer);
  }

  void Read(NODE_PTR value, NODE_PTR reader) const {
    const VALUE& seen = _values[value.Id()];
    const NODE_PTR storage = _storages[value.Id()];
    const bool is_given = storage.Is(OPCODE::PARAM) || storage.Is(OPCODE::WEIGHT) || storage.Is(OPCODE::STATE);
    if (seen.version == 0 && !is_given)
      Fail("{} reads {}, which nothing has written", Describe(reader), Quote(value.Tensor_name()));
    const uint32_t version = _tracker.Get_version(seen.tensor.Id());
    if (version == seen.version) return;
    Fail("stale read: {} needs {} at version {}, but {} has overwritten it, and it is at version {}", Describe(reader),
         Quote(value.Tensor_name()), seen.version, Describe(_writers[storage.Id()][seen.version]), version);
  }

  std::string Describe(NODE_PTR node) const {
    if (node.Is(OPCODE::RESULT)) return "the output " + Quote(node.Sym().Name());
    if (node.Is(OPCODE::KEEP)) return "the backward pass";
    if (Is_control(node)) return fmt::format("the {} of {}", node.Meta().name, node.As<CONTROL>().dim.Text());
    return fmt::format("launch {} (which makes {})", _order.Number(node), Quote(node.Tensor_name()));
  }

  const FUNC_SCOPE& _dag;
  const ORDER& _order;
  REPEATS _repeats;
  bool _has_bodies = Level_of(_dag) == LEVEL::DAG;
  ID_MAP<NODE_ID, NODE_PTR> _storages;
  OFFSETS _evaluate;
  int64_t _workspace_bytes = 0;
  int64_t _reserved_bytes = 0;
  VERSION_TRACKER _tracker;
  ID_MAP<NODE_ID, VALUE> _values;
  ID_MAP<NODE_ID, NODES> _writers;    // Of each storage, in order.
  std::map<int64_t, NODE_PTR> _held;  // The buffers whose bytes are intact, by where they end. They never overlap.
};

}  // namespace

void Check_versions(const FUNC_SCOPE& dag) {
  GLOB_SCOPE& glob = dag.Glob();
  std::set<std::vector<int64_t>> samples = {Dims_near(glob, 1), Dims_near(glob, 509)};
  // One dimension large and the others small, and the reverse, since those reorder the buffers' sizes.
  for (size_t i = 0; i < std::min<size_t>(glob.Given_dims().size(), 4); ++i) {
    for (const auto& [most, one] : {std::pair{3, 251}, {251, 3}}) {
      std::vector<int64_t> dims = Dims_near(glob, most);
      dims[i] = Dims_near(glob, one)[i];
      samples.insert(glob.With_bounds(dims));
    }
  }
  std::erase_if(samples, [&](const std::vector<int64_t>& dims) { return !Accepts(glob, dims); });
  samples.insert(Typical_dims(glob));
  const ORDER order(dag);
  for (const std::vector<int64_t>& dims : samples) REPLAY(dag, order, dims).Run();
}

}  // namespace air::dag
