// Lays the devices' launches out as one graph by playing them through: each device goes on until it must wait for
// others. So nodes are listed in an order that can run, and a program whose ranks would deadlock is found out.
#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "air/dag/cost.h"
#include "air/dag/dag.h"
#include "air/dag/graph.h"
#include "air/dag/vocabulary.h"
#include "air/decoder/interface.h"
#include "air/ir/launch_kind.h"
#include "air/ir/verify.h"
#include "air/ir/views.h"
#include "air/memory/footprint.h"

namespace air::dag {
namespace {

// What a launch is in the graph, on whichever device and in whichever step it runs.
struct STEP {
  static constexpr std::string_view SHARED_OUTPUT = "shared_logits";  // A name that no step has.
  struct INPUT {
    NODE_PTR value;  // Without its views.
    NODE_PTR storage;
    std::string name = {};        // Of a param, or of the KVRead that it is read through.
    std::string cache_type = {};  // If there is such a KVRead.
  };

  NODE_PTR launch;
  NODE_PTR storage;
  GRAPH_NODE node;
  std::string name;  // No two in a phase are the same.
  std::vector<INPUT> inputs;
  std::optional<EXCHANGE> exchange;
  std::optional<int64_t> output_bytes = {};  // If it writes an output.
};

// SP cuts a first axis that is one of the dimensions. Other sizes that follow from those, such as a count of panels,
// are no shares.
bool Has_share_of_tokens(NODE_PTR launch, int64_t parts) {
  GLOB_SCOPE& glob = launch.Glob();
  if (launch.Rank() == 0) return false;
  const EXPR size = launch.Shape()[0];
  for (const DIM_ID dim : size.Dims()) {
    for (int64_t place = 0; place < parts; ++place) {
      if (size == (glob.Dim(dim) + place) / parts) return true;
    }
  }
  return false;
}

// A node says its device itself, so the type need not.
std::string Type_text(NODE_PTR value, const MESH& mesh) {
  return (mesh.Shards() == 1 ? value.Type() : value.Glob().Tensor_type(value.Dtype(), value.Shape())).Text();
}

STEP Step(NODE_PTR node, const MESH& mesh, const ID_MAP<NODE_ID, NODE_PTR>& storages) {
  const LAUNCH launch = node.As<LAUNCH>();
  const NODE_PTR own = storages[node.Id()];
  STEP step{node,
            own,
            {.id = {}, .kind = launch.kind, .tags = node.Tags(), .type = Type_text(node, mesh)},
            node.Tensor_name(),
            {},
            EXCHANGE::Of(node)};
  GRAPH_NODE& entry = step.node;
  entry.is_distributed = node.Type().Tensor_attrs().is_distributed;
  if (step.exchange) {
    entry.strategy = Name_of(step.exchange->strategy);
  } else {
    entry.roles = Roles(node);
    if (mesh[STRATEGY::SP] > 1 && Has_share_of_tokens(node, mesh[STRATEGY::SP])) entry.strategy = Name_of(STRATEGY::SP);
  }
  if (Kind_of(node) == LAUNCH_KIND::ATTENTION) entry.roles.emplace_back(Name_of(LAUNCH_KIND::SOFTMAX));
  std::erase(entry.roles, launch.kind);
  if (own.Is(OPCODE::STATE)) entry.cache = own.As<STATE>().name;
  for (NODE_PTR input : launch.inputs) {
    while (input.Is(OPCODE::VIEW)) input = input.Operand(0);
    const NODE_PTR storage = storages[input.Id()];
    if (storage.Is(OPCODE::WEIGHT)) continue;
    STEP::INPUT& read = step.inputs.emplace_back(STEP::INPUT{input, storage});
    if (input.Is(OPCODE::PARAM)) read.name = input.Sym().Name();
    if (!storage.Is(OPCODE::STATE) || storage == own) continue;
    read.name = storage.As<STATE>().name;
    read.cache_type = Type_text(input, mesh);
  }
  return step;
}

// A phase without a `begin` is the whole function.
std::vector<STEP> Steps(const FUNC_SCOPE& dag, const PHASE& phase, const ID_MAP<NODE_ID, NODE_PTR>& storages,
                        const std::optional<std::vector<int64_t>>& dims) {
  const MESH mesh = MESH::Of(dag.Glob());
  std::vector<STEP> steps;
  std::unordered_set<std::string> names = {std::string(STEP::SHARED_OUTPUT)};
  for (const NODE_PTR param : dag.Nodes(OPCODE::PARAM)) names.emplace(param.Sym().Name());
  const auto make_unique = [&](std::string& name) {
    while (!names.insert(name).second) name += fmt::format("#{}", steps.size());
  };
  const size_t end = phase.begin ? phase.end.Value() : dag.Last().Id().Value() + size_t{1};
  for (size_t id = phase.begin ? phase.begin.Value() : 0; id < end; ++id) {
    const NODE_PTR node = dag.Node(NODE_ID(id));
    if (!node.Is(OPCODE::LAUNCH)) continue;
    STEP& step = steps.emplace_back(Step(node, mesh, storages));
    for (STEP::INPUT& input : step.inputs) {
      if (!input.cache_type.empty()) make_unique(input.name);
    }
    make_unique(step.name);
    if (step.storage.Is(OPCODE::OUTPUT)) step.output_bytes = dims ? node.Type().Bytes().Evaluate(*dims) : 0;
    if (!dims) continue;
    step.node.flops = step.exchange ? 0 : Launch_flops(node, *dims);
    step.node.bytes = Launch_bytes(node, *dims);
  }
  return steps;
}

using POSITIONS = std::set<size_t>;

// A device's way through one run of a phase.
struct CURSOR {
  bool Is_done() const { return next == steps.size(); }
  const STEP& Step() const { return steps[next]; }

  std::span<const STEP> steps;
  size_t next = 0;
  std::unordered_map<uint32_t, size_t> writers = {};  // By a launch's ID.
  std::map<NODE_ID, std::vector<size_t>> state_readers = {};
  std::optional<size_t> communication = {};  // The latest.
  std::optional<size_t> output = {};
};

class UNROLLER {
 public:
  UNROLLER(const FUNC_SCOPE& dag, const std::optional<std::vector<int64_t>>& dims)
      : _mesh(MESH::Of(dag.Glob())), _phases(Phases(dag)), _all(static_cast<size_t>(_mesh.Ranks())) {
    if (_phases.empty()) _phases.push_back({FORWARD, {}, {}, {}});
    const auto storages = Storages(dag);
    for (const PHASE& phase : _phases)
      _steps.push_back(Steps(dag, phase, storages, Level_of(dag) == LEVEL::DAG ? dims : std::nullopt));
    std::iota(_all.begin(), _all.end(), 0);
    _graph.inputs.emplace();
    _graph.mesh = _mesh;
  }

  GRAPH Run(int decode_steps) {
    size_t room = 0;
    for (size_t i = 0; i < _phases.size(); ++i) {
      const auto runs = _phases[i].name == decoding::DECODE ? static_cast<size_t>(decode_steps) : 1;
      room += runs * _steps[i].size() * std::max<size_t>(_phases[i].shards.size(), 1) *
              static_cast<size_t>(_mesh[STRATEGY::DP]);
    }
    _graph.nodes.reserve(room + room / 4);  // The rest is for KVReads and markers.
    std::set<std::string_view> added;
    for (const PHASE& phase : _phases) {
      if (!added.insert(phase.name).second) continue;
      if (phase.name != decoding::DECODE) Add_phase(phase.name, std::nullopt);
      for (int step = 0; phase.name == decoding::DECODE && step < decode_steps; ++step) Add_phase(phase.name, step);
    }
    return std::move(_graph);
  }

 private:
  CURSOR& Cursor(int64_t device) { return _cursors[static_cast<size_t>(device)]; }

  void Add_phase(std::string_view name, std::optional<int64_t> step) {
    _phase = name;
    _step = step;
    _prefix = _phase == FORWARD ? "" : _phase + (step ? std::to_string(*step) : "") + ":";
    _inputs.clear();
    _cursors.assign(_all.size(), {});
    for (size_t i = 0; i < _phases.size(); ++i) {
      for (const int64_t device : _all) {
        if (_phases[i].name == name && _phases[i].Runs_on(device % _mesh.Shards())) Cursor(device).steps = _steps[i];
      }
    }
    const bool is_marked = !Marker(_phase, NODE_CLASS::BEGIN).empty();
    const size_t begin = _graph.nodes.size();
    if (is_marked) Add({.id = {}, .kind = std::string(Marker(_phase, NODE_CLASS::BEGIN))}, _all);
    if (is_marked && _last_end) _graph.edges.emplace_back(*_last_end, begin);
    const size_t first_edge = _graph.edges.size();
    Play();
    Share_outputs();
    if (!is_marked) return;

    const size_t end = Add({.id = {}, .kind = std::string(Marker(_phase, NODE_CLASS::END))}, _all);
    std::vector<bool> is_led(end - begin);
    std::vector<bool> is_followed(end - begin);
    for (size_t edge = first_edge; edge < _graph.edges.size(); ++edge)
      is_followed[_graph.edges[edge].first - begin] = is_led[_graph.edges[edge].second - begin] = true;
    for (size_t node = begin + 1; node < end; ++node) {
      if (!is_led[node - begin]) _graph.edges.emplace_back(begin, node);
      if (!is_followed[node - begin]) _graph.edges.emplace_back(node, end);
    }
    if (end == begin + 1) _graph.edges.emplace_back(begin, end);
    _last_end = end;
  }

  void Play() {
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (const int64_t device : _all) {
        while (!Cursor(device).Is_done() && Advance(device)) has_moved = true;
      }
    }
    for (const int64_t device : _all) {
      if (Cursor(device).Is_done()) continue;
      Fail("the DAG is invalid:\nrule order: device {} would wait for ever in {} of the {} phase", device,
           Cursor(device).Step().node.kind + " of " + Cursor(device).Step().name, _phase);
    }
  }

  bool Advance(int64_t device) {
    const STEP& step = Cursor(device).Step();
    if (!step.exchange) {
      Add_launch(step.node, {device});
      return true;
    }
    const LAUNCH_KIND kind = Kind_of(step.launch);
    const STRATEGY strategy = step.exchange->strategy;
    const int64_t stride = _mesh.Stride(strategy);
    const int64_t place = _mesh.Place(device, strategy);
    // A Send waits for its Recv, as a synchronous one does.
    DEVICES members;
    const bool is_pair = Is_point_to_point(kind);
    const int64_t first = kind == LAUNCH_KIND::SEND ? place : kind == LAUNCH_KIND::RECV ? place - 1 : 0;
    for (int64_t i = first; i < (is_pair ? first + 2 : _mesh[strategy]); ++i) {
      const int64_t member = device + (i - place) * stride;
      if (i < 0 || i >= _mesh[strategy] || Cursor(member).Is_done()) return false;
      const std::optional<EXCHANGE>& met = Cursor(member).Step().exchange;
      const LAUNCH_KIND expected = !is_pair ? kind : members.empty() ? LAUNCH_KIND::SEND : LAUNCH_KIND::RECV;
      if (!met || met->id != step.exchange->id || met->strategy != strategy || Kind_named(met->kind) != expected)
        return false;
      members.push_back(member);
    }
    if (is_pair) {
      Add_pair(members[0], members[1]);
    } else {
      Add_collective(members);
    }
    return true;
  }

  void Add_pair(int64_t from, int64_t to) {
    const auto between = [&](GRAPH_NODE node) {
      node.source = {from};
      node.destination = {to};
      return node;
    };
    const size_t send = Add_launch(between(Cursor(from).Step().node), {from});
    GRAPH_NODE recv = between(Cursor(to).Step().node);
    POSITIONS predecessors;
    Read(recv, predecessors, send);
    Add_launch(std::move(recv), {to}, predecessors);
  }

  void Add_collective(const DEVICES& members) {
    GRAPH_NODE node = Cursor(members[0]).Step().node;
    for (const int64_t member : members) {
      const GRAPH_NODE& own = Cursor(member).Step().node;
      if (own.type != node.type) {
        Fail("the DAG is invalid:\nrule pairing: device {} brings {} to an {}, and device {} brings {}", members[0],
             node.type, node.kind, member, own.type);
      }
    }
    node.source = Is(node, LAUNCH_KIND::SCATTER) ? DEVICES{members[0]} : members;
    node.destination = Is(node, LAUNCH_KIND::GATHER) ? DEVICES{members[0]} : members;
    // A share of the tokens is whole in itself.
    const bool completes = !Is(node, LAUNCH_KIND::SCATTER) && node.strategy != Name_of(STRATEGY::SP);
    for (const int64_t member : members) {
      const std::vector<STEP::INPUT>& inputs = Cursor(member).Step().inputs;
      if (!completes || inputs.empty()) continue;
      const auto writer = Cursor(member).writers.find(inputs[0].value.Id().Value());
      if (writer != Cursor(member).writers.end()) _graph.nodes[writer->second].partial = node.kind;
    }
    Add_launch(std::move(node), members);
  }

  // As codegen/prelude/decoder/ranks.c does it.
  void Share_outputs() {
    if (_mesh.Ranks() == _mesh.Stride(STRATEGY::EP)) return;
    const LAUNCH_KIND kind = _mesh[STRATEGY::DP] > 1 ? LAUNCH_KIND::GATHER : LAUNCH_KIND::SCATTER;
    GRAPH_NODE node{.id = {}, .kind = std::string(Name_of(kind)), .destination = _all};
    node.strategy = OUTPUT_STRATEGY;
    POSITIONS predecessors;
    for (int64_t end = _mesh.Shards(); end <= _mesh.Ranks(); end += _mesh.Shards()) {
      const int64_t owner = end - _mesh.Stride(STRATEGY::PP);
      const std::optional<size_t> output = Cursor(owner).output;
      if (!output) return;
      node.source.push_back(owner);
      Read(node, predecessors, *output);
      node.tags = _graph.nodes[*output].tags;
      node.type = _graph.nodes[*output].type;
      node.bytes = _output_bytes;
    }
    for (const CURSOR& cursor : _cursors) {
      if (cursor.communication) predecessors.insert(*cursor.communication);
    }
    node.writes = {_prefix + std::string(STEP::SHARED_OUTPUT)};
    Add(std::move(node), _all, predecessors);
  }

  size_t Add(GRAPH_NODE node, const DEVICES& devices, const POSITIONS& predecessors = {}) {
    const size_t position = _graph.nodes.size();
    node.id = std::to_string(position);
    node.phase = _phase;
    node.step = _step;
    node.devices = devices;
    _graph.nodes.push_back(std::move(node));
    for (const size_t from : predecessors) _graph.edges.emplace_back(from, position);
    return position;
  }

  std::string Tensor_name(const std::string& name, int64_t device) const {
    return _all.size() == 1 ? _prefix + name : fmt::format("{}{}@{}", _prefix, name, device);
  }

  void Read(GRAPH_NODE& node, POSITIONS& predecessors, size_t writer) const {
    if (predecessors.insert(writer).second) node.reads.push_back(_graph.nodes[writer].writes[0]);
  }

  void Read_inputs(GRAPH_NODE& node, POSITIONS& predecessors, int64_t device) {
    CURSOR& cursor = Cursor(device);
    for (const STEP::INPUT& input : cursor.Step().inputs) {
      const auto writer = cursor.writers.find(input.value.Id().Value());
      // A streaming model starts from what its last run left, which no node of this graph writes.
      if (!input.cache_type.empty() && (writer != cursor.writers.end() || _phase != FORWARD)) {
        GRAPH_NODE read{.id = {},
                        .kind = std::string(KV_READ),
                        .tags = node.tags,
                        .cache = std::string(input.storage.As<STATE>().name),
                        .type = input.cache_type};
        read.writes = {Tensor_name(input.name, device)};
        POSITIONS before;
        if (writer != cursor.writers.end()) Read(read, before, writer->second);
        Read(node, predecessors, Add(std::move(read), {device}, before));
      } else if (writer != cursor.writers.end()) {
        Read(node, predecessors, writer->second);
      } else if (input.value.Is(OPCODE::PARAM)) {
        std::string& name = _inputs[input.value.Id()];
        if (name.empty()) name = _graph.inputs->emplace_back(_prefix + input.name);
        node.reads.push_back(name);
      }
    }
  }

  // One node for the next step of each of the devices.
  size_t Add_launch(GRAPH_NODE node, const DEVICES& devices, POSITIONS predecessors = {}) {
    for (const int64_t device : devices) Read_inputs(node, predecessors, device);
    for (const int64_t device : devices) {
      CURSOR& cursor = Cursor(device);
      if (cursor.Step().exchange && cursor.communication) predecessors.insert(*cursor.communication);
      // A state is overwritten only once all who read it before have finished.
      if (const auto readers = cursor.state_readers.extract(cursor.Step().storage.Id()))
        predecessors.insert(readers.mapped().begin(), readers.mapped().end());
    }
    node.writes = {Tensor_name(Cursor(devices[0]).Step().name, devices[0])};
    const size_t position = Add(std::move(node), devices, predecessors);
    for (const int64_t device : devices) {
      CURSOR& cursor = Cursor(device);
      const STEP& step = cursor.steps[cursor.next++];
      cursor.writers[step.launch.Id().Value()] = position;
      if (step.exchange) cursor.communication = position;
      if (step.output_bytes) std::tie(cursor.output, _output_bytes) = std::pair(position, *step.output_bytes);
      for (const STEP::INPUT& input : step.inputs) {
        if (!input.cache_type.empty()) cursor.state_readers[input.storage.Id()].push_back(position);
      }
    }
    return position;
  }

  MESH _mesh;
  std::vector<PHASE> _phases;
  std::vector<std::vector<STEP>> _steps;  // Of each phase.
  DEVICES _all;
  GRAPH _graph;

  std::optional<size_t> _last_end;
  // Of the run that is being added.
  std::string _phase;
  std::optional<int64_t> _step;
  std::string _prefix;
  std::vector<CURSOR> _cursors;
  std::map<NODE_ID, std::string> _inputs;
  int64_t _output_bytes = 0;
};

}  // namespace

GRAPH Unroll(const FUNC_SCOPE& dag, int decode_steps, const std::optional<std::vector<int64_t>>& dims) {
  GRAPH graph = UNROLLER(dag, dims).Run(decode_steps);
  if (!dims || dag.Nodes(OPCODE::WORKSPACE).empty()) return graph;
  const int64_t workspace = Workspace_bytes(dag, Largest_dims(dag, *dims), 1);
  for (int64_t shard = 0; shard < graph.mesh.Shards(); ++shard)
    graph.memory.push_back({Weight_bytes(dag, shard), State_bytes(dag, shard), workspace});
  for (size_t shard = 0; std::ssize(graph.memory) < graph.mesh.Ranks(); ++shard)
    graph.memory.push_back(DEVICE_MEMORY(graph.memory[shard]));
  return graph;
}

}  // namespace air::dag
