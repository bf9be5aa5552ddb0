// Replays the launches with a VERSION_TRACKER. It knows nothing of lifetimes or of how the plan was made: it sees only
// which bytes each launch writes, and which values each one reads.
#include <algorithm>
#include <map>
#include <set>

#include "air/base/text.h"
#include "air/dag/dag.h"
#include "air/dag/offsets.h"
#include "air/dag/overwrite.h"
#include "air/dag/version_tracker.h"
#include "air/ir/verify.h"

namespace air::dag {
namespace {

class REPLAY {
 public:
  REPLAY(const FUNC_SCOPE& dag, const std::vector<int64_t>& dims)
      : _dag(dag), _storages(Storages(dag)), _evaluate(dag, dims) {}

  void Run() {
    NODES read_at_end;
    for (const NODE_PTR node : _dag.Nodes()) {
      if (node.Is(OPCODE::RESULT) || node.Is(OPCODE::KEEP)) {
        read_at_end.push_back(node);
      } else if (node.Is(OPCODE::WORKSPACE)) {
        _workspace_bytes = _evaluate(node.As<WORKSPACE>().bytes);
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
    if (storage.Is(OPCODE::BUFFER)) Overwrite_neighbours(storage, node);
    for (const NODE_PTR input : launch.inputs) Read(input, node);
    Write(storage, node);
    // A kernel that reads its destination in any other order than it writes it meets its own writes.
    for (size_t i = 0; i < launch.inputs.size() && _has_bodies; ++i) {
      if (_storages[launch.inputs[i].Id()] == storage && !Can_overwrite(BODY(*launch.kernel), i, node.Type()))
        Read(launch.inputs[i], node);
    }
  }

  void Overwrite_neighbours(NODE_PTR buffer, NODE_PTR writer) {
    const int64_t start = _evaluate(buffer.Expr());
    const int64_t end = start + _evaluate(buffer.Type().Bytes());
    if (end <= start) return;
    if (start < 0 || start % ALIGNMENT != 0 || end > _workspace_bytes) {
      Fail("{} writes bytes {} to {}, which are misaligned or outside the workspace of {}", Describe(writer), start,
           end, _workspace_bytes);
    }
    for (auto held = _held.upper_bound(start); held != _held.end() && _evaluate(held->second.Expr()) < end;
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
    const NODES launches = _dag.Nodes(OPCODE::LAUNCH);
    return fmt::format("launch {} (which makes {})",
                       std::find(launches.begin(), launches.end(), node) - launches.begin(), Quote(node.Tensor_name()));
  }

  const FUNC_SCOPE& _dag;
  bool _has_bodies = Level_of(_dag) == LEVEL::DAG;
  ID_MAP<NODE_ID, NODE_PTR> _storages;
  OFFSETS _evaluate;
  int64_t _workspace_bytes = 0;
  VERSION_TRACKER _tracker;
  ID_MAP<NODE_ID, VALUE> _values;
  ID_MAP<NODE_ID, NODES> _writers;    // Of each storage, in order.
  std::map<int64_t, NODE_PTR> _held;  // The buffers whose bytes are intact, by where they end. They never overlap.
};

}  // namespace

void Check_versions(const FUNC_SCOPE& dag) {
  GLOB_SCOPE& glob = dag.Glob();
  std::set<std::vector<int64_t>> samples = {Dims_near(glob, 1), Dims_near(glob, TYPICAL_SIZE), Dims_near(glob, 509)};
  // One dimension large and the others small, and the reverse, since those reorder the buffers' sizes.
  for (size_t i = 0; i < std::min<size_t>(glob.Dims().size(), 4); ++i) {
    for (const auto& [most, one] : {std::pair{3, 251}, {251, 3}}) {
      std::vector<int64_t> dims = Dims_near(glob, most);
      dims[i] = Dims_near(glob, one)[i];
      samples.insert(dims);
    }
  }
  std::erase_if(samples, [&](const std::vector<int64_t>& dims) {
    return dims != Dims_near(glob, TYPICAL_SIZE) &&
           std::ranges::any_of(glob.Requirements(),
                               [&](const REQUIREMENT& fact) { return fact.nonnegative.Evaluate(dims) < 0; });
  });
  for (const std::vector<int64_t>& dims : samples) REPLAY(dag, dims).Run();
}

}  // namespace air::dag
