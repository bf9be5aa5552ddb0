#include <algorithm>
#include <set>

#include "air/dag/cost.h"
#include "air/dag/dag.h"
#include "air/dag/vocabulary.h"
#include "air/ir/verify.h"
#include "air/tensor/body.h"
#include "air/tensor/decoder_info.h"

namespace air::dag {
namespace {

class UNROLLER {
 public:
  UNROLLER(const FUNC_SCOPE& dag, const std::optional<std::vector<int64_t>>& dims)
      : _dag(dag), _dims(Level_of(dag) == LEVEL::DAG ? dims : std::nullopt), _storages(Storages(dag)) {
    _graph.inputs.emplace();
  }

  void Add_phase(const PHASE& phase, std::optional<int64_t> step) {
    _phase = phase.name;
    _step = step;
    _prefix = _phase == FORWARD ? "" : _phase + (step ? std::to_string(*step) : "") + ":";
    _writer = {};
    _inputs.clear();
    const bool is_marked = !Marker(_phase, NODE_CLASS::BEGIN).empty();
    const size_t begin = _graph.nodes.size();
    if (is_marked) Add({.id = {}, .kind = std::string(Marker(_phase, NODE_CLASS::BEGIN))});
    if (is_marked && _last_end) _graph.edges.emplace_back(*_last_end, begin);
    const size_t first_edge = _graph.edges.size();
    for (const NODE_PTR launch : _dag.Nodes(OPCODE::LAUNCH)) {
      if (!phase.begin || phase.Holds(launch)) Add_launch(launch);
    }
    if (!is_marked) return;

    const size_t end = Add({.id = {}, .kind = std::string(Marker(_phase, NODE_CLASS::END))});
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

  GRAPH Finish() { return std::move(_graph); }

 private:
  size_t Add(GRAPH_NODE node, const std::set<size_t>& predecessors = {}) {
    const size_t position = _graph.nodes.size();
    node.id = std::to_string(position);
    node.phase = _phase;
    node.step = _step;
    node.devices = {0};
    _graph.nodes.push_back(std::move(node));
    for (const size_t from : predecessors) _graph.edges.emplace_back(from, position);
    return position;
  }

  std::string Fresh_name(const std::string& wish) {
    std::string name = _prefix + wish;
    while (!_names.insert(name).second) name += fmt::format("#{}", _graph.nodes.size());
    return name;
  }

  void Read(GRAPH_NODE& node, std::set<size_t>& predecessors, size_t writer) const {
    if (predecessors.insert(writer).second) node.reads.push_back(_graph.nodes[writer].writes[0]);
  }

  void Add_launch(NODE_PTR node) {
    const LAUNCH launch = node.As<LAUNCH>();
    GRAPH_NODE entry{
        .id = {}, .kind = launch.kind, .roles = Roles(node), .tags = node.Tags(), .type = node.Type().Text()};
    if (launch.kind == "Attention") entry.roles.emplace_back("Softmax");
    std::erase(entry.roles, launch.kind);
    const NODE_PTR own = _storages[node.Id()];
    if (own.Is(OPCODE::STATE)) entry.cache = own.As<STATE>().name;

    std::set<size_t> predecessors;
    for (NODE_PTR input : launch.inputs) {
      while (input.Is(OPCODE::VIEW)) input = input.Operand(0);
      const NODE_PTR storage = _storages[input.Id()];
      const std::optional<size_t> writer = _writer[input.Id()];
      if (storage.Is(OPCODE::STATE) && storage != own) {
        GRAPH_NODE read{.id = {},
                        .kind = std::string(KV_READ),
                        .tags = entry.tags,
                        .cache = std::string(storage.As<STATE>().name),
                        .type = input.Type().Text()};
        read.writes = {Fresh_name(read.cache)};
        std::set<size_t> before;
        if (writer) Read(read, before, *writer);
        Read(entry, predecessors, Add(std::move(read), before));
        _state_readers[storage.Id()].push_back(node);
      } else if (writer) {
        Read(entry, predecessors, *writer);
      } else if (input.Is(OPCODE::PARAM)) {
        std::string& name = _inputs[input.Id()];
        if (name.empty()) name = _graph.inputs->emplace_back(Fresh_name(std::string(input.Sym().Name())));
        entry.reads.push_back(name);
      }
    }
    // A state is overwritten only once all who read it before have finished.
    for (const NODE_PTR reader : std::exchange(_state_readers[own.Id()], {})) {
      if (const auto position = _writer[reader.Id()]) predecessors.insert(*position);
    }
    if (_dims) {
      entry.flops = BODY(*launch.kernel).Work().Evaluate(*_dims);
      entry.bytes = Launch_bytes(node, *_dims);
    }
    entry.writes = {Fresh_name(node.Tensor_name())};
    _writer[node.Id()] = Add(std::move(entry), predecessors);
  }

  const FUNC_SCOPE& _dag;
  std::optional<std::vector<int64_t>> _dims;
  ID_MAP<NODE_ID, NODE_PTR> _storages;
  GRAPH _graph;
  std::set<std::string> _names;
  std::optional<size_t> _last_end;
  // Of the phase that is being added.
  std::string _phase;
  std::optional<int64_t> _step;
  std::string _prefix;
  ID_MAP<NODE_ID, std::optional<size_t>> _writer;
  ID_MAP<NODE_ID, NODES> _state_readers;
  std::map<NODE_ID, std::string> _inputs;
};

}  // namespace

GRAPH Unroll(const FUNC_SCOPE& dag, int decode_steps, const std::optional<std::vector<int64_t>>& dims) {
  UNROLLER unroller(dag, dims);
  const std::vector<PHASE> phases = Phases(dag);
  if (phases.empty()) unroller.Add_phase({FORWARD, {}, {}, {}}, std::nullopt);
  for (const PHASE& phase : phases) {
    if (phase.name != DECODER_INFO::DECODE) unroller.Add_phase(phase, std::nullopt);
    for (int step = 0; phase.name == DECODER_INFO::DECODE && step < decode_steps; ++step)
      unroller.Add_phase(phase, step);
  }
  return unroller.Finish();
}

}  // namespace air::dag
