// The rules that hold on any number of devices, by the names that errors give them. validate_ranks.cpp has the rest.
//
//   vocabulary     Kinds and phases are known, and each node names the devices that its kind needs.
//   acyclic        No node depends on itself.
//   phase          Each prefill and decode step has one Begin and one End, with all its nodes on a path between them.
//                  The only edges that leave it go from its End to a later Begin.
//   step-order     Each decode step begins after the one before, or the prefill, has ended.
//   data-edge      Each tensor has one writer, with an edge to each of its readers.
//   communication  Something waits for each communication, with an edge if it reads the result. Nothing reads around
//                  one, whether a partial sum or a tensor on other devices.
//   kv-read        A KVRead comes after a KVWrite of its cache, and after its own step's if there is one.
//   kv-order       A path orders any two accesses to a cache, unless both read.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "air/base/text.h"
#include "air/dag/inspection.h"
#include "air/decoder/interface.h"

namespace air::dag {
namespace {

// A run of a phase: -1 is the prefill, and the decode steps count from 0.
using RUN = int64_t;
constexpr RUN PREFILL_RUN = -1;
constexpr RUN NO_RUN = -2;

std::string Run_name(RUN run) {
  return run == NO_RUN ? "no phase" : run == PREFILL_RUN ? "the prefill" : fmt::format("decode step {}", run);
}

class VALIDATOR : INSPECTION {
 public:
  explicit VALIDATOR(const GRAPH& inspected) : INSPECTION(inspected), _nodes(inspected.nodes) {}

  void Run() {
    Check_vocabulary();
    if (topology.order.size() != _nodes.size()) Report_cycle();
    // The other rules speak of kinds and of order.
    if (!Has_faults()) {
      Number_nodes();
      Check_phases();
      Check_tensors();
      Check_bare_edges();
      Check_caches();
      Check_ranks(*this);
    }
    Conclude();
  }

 private:
  void Check_vocabulary() {
    for (size_t i = 0; i < _nodes.size(); ++i) {
      const GRAPH_NODE& node = _nodes[i];
      const NODE_CLASS group = Class(i);
      if (group == NODE_CLASS::UNKNOWN) Report("vocabulary", "{} is of an unknown kind", Name(i));
      if (Marker(node.phase, group).empty() && node.phase != FORWARD)
        Report("vocabulary", "{} has the phase {}, not prefill, decode or forward", Name(i), Quote(node.phase));
      if ((group == NODE_CLASS::BEGIN || group == NODE_CLASS::END) && Marker(node.phase, group) != node.kind)
        Report("phase", "{} stands in the phase {}", Name(i), Quote(node.phase));
      if ((group == NODE_CLASS::COMPUTE || group == NODE_CLASS::CACHE) && node.devices.empty())
        Report("vocabulary", "{} is bound to no device", Name(i));
      if (group == NODE_CLASS::COMMUNICATION && (node.source.empty() || node.destination.empty()))
        Report("vocabulary", "{} does not name its source and destination devices", Name(i));
    }
  }

  void Report_cycle() {
    std::vector<bool> is_ordered(_nodes.size());
    for (const size_t node : topology.order) is_ordered[node] = true;
    // Each node that is left has a predecessor that is left, so walking back must come round. A breadth-first search
    // from there finds a short way round.
    const auto left_before = [&](size_t node) {
      return *std::ranges::find_if(topology.predecessors[node], [&](size_t from) { return !is_ordered[from]; });
    };
    size_t start = static_cast<size_t>(std::find(is_ordered.begin(), is_ordered.end(), false) - is_ordered.begin());
    for (std::vector<bool> is_met(_nodes.size()); !is_met[start]; start = left_before(start)) is_met[start] = true;
    std::unordered_map<size_t, size_t> leads_to;
    std::vector queue = {start};
    for (size_t next = 0; !leads_to.contains(start); ++next) {
      for (const size_t from : topology.predecessors[queue[next]]) {
        if (leads_to.emplace(from, queue[next]).second) queue.push_back(from);
      }
    }
    std::vector<std::string> names = {Name(start)};
    bool overlaps_steps = false;
    for (size_t node = start; names.size() == 1 || node != start; names.push_back(Name(node))) {
      node = leads_to.at(node);
      overlaps_steps =
          overlaps_steps || (_nodes[node].step && _nodes[start].step && _nodes[node].step != _nodes[start].step);
    }
    constexpr ptrdiff_t KEPT = 4;
    if (std::ssize(names) > 2 * KEPT + 1) *names.erase(names.begin() + KEPT, names.end() - KEPT - 1) = "...";
    Report("acyclic", "there is a cycle{}: {}", overlaps_steps ? " that makes decode steps overlap" : "",
           Join(names, " -> "));
  }

  // A decode node that names no step is in that of its latest predecessor.
  void Number_nodes() {
    _run.assign(_nodes.size(), NO_RUN);
    for (const size_t node : topology.order) {
      if (_nodes[node].phase == decoding::PREFILL) _run[node] = PREFILL_RUN;
      if (_nodes[node].phase != decoding::DECODE) continue;
      RUN latest = PREFILL_RUN;
      for (const size_t from : topology.predecessors[node]) latest = std::max(latest, _run[from]);
      _run[node] = _nodes[node].step.value_or(std::max<RUN>(latest + (Class(node) == NODE_CLASS::BEGIN ? 1 : 0), 0));
    }
  }

  void Check_phases() {
    struct BOUNDS {
      size_t some_node;
      std::optional<size_t> begin = {}, end = {};
    };
    std::map<RUN, BOUNDS> runs;
    for (size_t node = 0; node < _nodes.size(); ++node) {
      if (_run[node] == NO_RUN) continue;
      BOUNDS& bounds = runs.try_emplace(_run[node], BOUNDS{node}).first->second;
      const NODE_CLASS group = Class(node);
      if (group == NODE_CLASS::BEGIN || group == NODE_CLASS::END) {
        const auto other = std::exchange(group == NODE_CLASS::BEGIN ? bounds.begin : bounds.end, node);
        if (other)
          Report("step-order", "{} and {} are both of {}, so neither waits for the other", Name(*other), Name(node),
                 Run_name(_run[node]));
      }
      // With no cycle, these two put every node on a path from the Begin to the End.
      const auto is_inside = [&](size_t other) { return _run[other] == _run[node]; };
      if (group != NODE_CLASS::BEGIN && std::ranges::none_of(topology.predecessors[node], is_inside))
        Report("phase", "{} does not wait for the Begin of {}", Name(node), Run_name(_run[node]));
      if (group != NODE_CLASS::END && std::ranges::none_of(topology.successors[node], is_inside))
        Report("phase", "the End of {} does not wait for {}", Run_name(_run[node]), Name(node));
    }
    for (const auto& [from, to] : graph.edges) {
      if (_run[from] == _run[to] ||
          (Class(from) == NODE_CLASS::END && Class(to) == NODE_CLASS::BEGIN && _run[from] < _run[to]))
        continue;
      Report("phase", "the cross-phase edge from {} ({}) to {} ({}) does not lead from an End to a later Begin",
             Name(from), Run_name(_run[from]), Name(to), Run_name(_run[to]));
    }
    std::optional<size_t> previous_end;
    for (const auto& [run, bounds] : runs) {
      if (!bounds.begin || !bounds.end)
        Report("phase", "{}, which holds {}, has no {}", Run_name(run), Name(bounds.some_node),
               bounds.begin ? "End" : "Begin");
      if (previous_end && bounds.begin && !Has_path(*previous_end, *bounds.begin))
        Report("step-order", "{} ({}) does not depend on {} ({})", Name(*bounds.begin), Run_name(run),
               Name(*previous_end), Run_name(_run[*previous_end]));
      previous_end = bounds.end;
    }
  }

  void Check_tensors() {
    std::unordered_map<std::string_view, size_t> writers;
    std::unordered_map<std::string_view, size_t> reducers;
    writers.reserve(_nodes.size());
    for (size_t node = 0; node < _nodes.size(); ++node) {
      for (const std::string& tensor : _nodes[node].writes) {
        const size_t first = writers.emplace(tensor, node).first->second;
        if (first != node) Report("data-edge", "{} and {} both write {}", Name(first), Name(node), Quote(tensor));
      }
      const auto completes = [&](size_t next) { return _nodes[next].kind == _nodes[node].partial; };
      if (!_nodes[node].partial.empty() && std::ranges::none_of(topology.successors[node], completes))
        Report("communication", "no {} completes what {} computes", Printable(_nodes[node].partial), Name(node));
      if (Class(node) != NODE_CLASS::COMMUNICATION) continue;
      if (topology.successors[node].empty()) Report("communication", "nothing waits for {}", Name(node));
      for (const std::string& tensor : _nodes[node].reads) {
        if (Is(_nodes[node], LAUNCH_KIND::ALL_REDUCE)) reducers.emplace(tensor, node);
      }
    }
    std::unordered_set<std::string_view> inputs;
    if (graph.inputs) inputs.insert(graph.inputs->begin(), graph.inputs->end());
    for (size_t node = 0; node < _nodes.size(); ++node) {
      for (const std::string& tensor : _nodes[node].reads) {
        if (const auto reducer = reducers.find(tensor);
            reducer != reducers.end() && !Is(_nodes[node], LAUNCH_KIND::ALL_REDUCE))
          Report("communication", "{} reads the partial sum {}, and so bypasses {}", Name(node), Quote(tensor),
                 Name(reducer->second));
        if (const auto writer = writers.find(tensor); writer != writers.end()) {
          Check_read(writer->second, node, tensor);
        } else if (graph.inputs && !inputs.contains(tensor)) {
          Report("data-edge", "{} reads {}, which nothing writes", Name(node), Quote(tensor));
        }
      }
    }
  }

  void Check_read(size_t writer, size_t reader, const std::string& tensor) {
    const bool was_sent = Class(writer) == NODE_CLASS::COMMUNICATION;
    if (!Has_edge(writer, reader)) {
      Report(was_sent ? "communication" : "data-edge", "{} reads {}, but has no edge from {}, which writes it",
             Name(reader), Quote(tensor), Name(writer));
    }
    const DEVICES& held_on = was_sent ? _nodes[writer].destination : _nodes[writer].devices;
    const GRAPH_NODE& own = _nodes[reader];
    const DEVICES& read_on = Is(own, LAUNCH_KIND::RECV)                   ? own.destination
                             : Class(reader) == NODE_CLASS::COMMUNICATION ? own.source
                                                                          : own.devices;
    if (!_nodes[writer].partial.empty() && own.kind != _nodes[writer].partial) {
      Report("communication", "{} reads {}, of which {} computes only a part: it bypasses the {}", Name(reader),
             Quote(tensor), Name(writer), Printable(_nodes[writer].partial));
    }
    if (!Share_a_device(held_on, read_on)) {
      Report("communication",
             "{} on devices [{}] reads {}, which {} leaves on [{}]: it bypasses the communication between them",
             Name(reader), Join(read_on), Quote(tensor), Name(writer), Join(held_on));
    }
  }

  // Where neither end names a tensor, an edge between two computations is taken to carry the first one's result.
  void Check_bare_edges() {
    const auto is_bare = [&](size_t node) {
      return (Class(node) == NODE_CLASS::COMPUTE || Class(node) == NODE_CLASS::CACHE) && _nodes[node].reads.empty() &&
             _nodes[node].writes.empty();
    };
    for (const auto& [from, to] : graph.edges) {
      if (!is_bare(from) || !is_bare(to)) continue;
      if (!Share_a_device(_nodes[from].devices, _nodes[to].devices))
        Report("communication", "{} feeds {} on other devices, with no communication between", Name(from), Name(to));
      for (const size_t other : topology.successors[from]) {
        if (Is(_nodes[other], LAUNCH_KIND::ALL_REDUCE) && !Has_path(other, to) && !Has_path(to, other))
          Report("communication", "{} takes the partial sum of {}, and so bypasses {}", Name(to), Name(from),
                 Name(other));
      }
    }
  }

  void Check_caches() {
    // Each device has its own cache of a name. A node that names none shares one with the others of its tag.
    std::map<std::pair<std::string_view, int64_t>, std::vector<size_t>> accesses;
    for (const size_t node : topology.order) {
      if (Class(node) != NODE_CLASS::CACHE) continue;
      const GRAPH_NODE& own = _nodes[node];
      for (const int64_t device : own.devices)
        accesses[{own.cache.empty() && !own.tags.empty() ? own.tags[0] : own.cache, device}].push_back(node);
    }
    for (auto& [cache, nodes] : accesses) {
      std::stable_sort(nodes.begin(), nodes.end(), [&](size_t a, size_t b) { return _run[a] < _run[b]; });
      Check_cache(Quote(cache.first), nodes);
    }
  }

  void Check_cache(const std::string& cache, const std::vector<size_t>& nodes) {
    // Where the rules above hold, the markers order all that is in different runs.
    const bool markers_order = !Has_faults();
    const auto precedes = [&](size_t a, size_t b) {
      return (markers_order && _run[a] != NO_RUN && _run[a] < _run[b]) || Has_path(a, b);
    };
    const auto unordered = [&](size_t a, size_t b) {
      Report("kv-order", "{} and {} both use the cache {}, in no order", Name(a), Name(b), cache);
    };
    std::map<RUN, size_t> first_writes;
    for (const size_t node : nodes) {
      if (Is(_nodes[node], LAUNCH_KIND::KV_WRITE)) first_writes.emplace(_run[node], node);
    }
    std::optional<size_t> write;
    std::vector<size_t> reads;  // Since that write.
    for (const size_t node : nodes) {
      if (Is(_nodes[node], LAUNCH_KIND::KV_WRITE)) {
        if (write) reads.push_back(*write);
        for (const size_t earlier : std::exchange(reads, {})) {
          if (!precedes(earlier, node)) unordered(earlier, node);
        }
        write = node;
        continue;
      }
      const auto own = first_writes.find(_run[node]);
      const std::optional<size_t> needed =
          own != first_writes.end() && (!write || _run[*write] != _run[node]) ? own->second : write;
      if (!needed) {
        Report("kv-read", "{} reads the cache {}, but depends on no KVWrite of it", Name(node), cache);
      } else if (!precedes(*needed, node)) {
        Report("kv-read", "{} reads the cache {}, but does not depend on {}", Name(node), cache, Name(*needed));
      }
      reads.push_back(node);
    }
  }

  const std::vector<GRAPH_NODE>& _nodes;
  std::vector<RUN> _run;
};

}  // namespace

void Validate(const GRAPH& graph) { VALIDATOR(graph).Run(); }

INSPECTION::INSPECTION(const GRAPH& inspected)
    : graph(inspected), topology(inspected), _position(inspected.nodes.size()) {
  for (size_t i = 0; i < topology.order.size(); ++i) _position[topology.order[i]] = i;
  for (const GRAPH_NODE& node : graph.nodes) _classes.push_back(Class_of(node.kind));
}

void INSPECTION::Conclude() {
  if (_count > _faults.size()) _faults.push_back(fmt::format("and {} more", _count - _faults.size()));
  if (_count != 0) Fail("the DAG is invalid:\n{}", Join(_faults, "\n"));
}

// Searches only the nodes that stand between the two in the order.
bool INSPECTION::Has_path(size_t from, size_t to) const {
  if (Has_edge(from, to)) return true;
  std::unordered_set<size_t> seen;
  for (std::vector pending = {from}; !pending.empty();) {
    const size_t node = pending.back();
    pending.pop_back();
    for (const size_t next : topology.successors[node]) {
      if (next == to) return true;
      if (_position[next] < _position[to] && seen.insert(next).second) pending.push_back(next);
    }
  }
  return false;
}

bool Share_a_device(const DEVICES& a, const DEVICES& b) { return std::ranges::find_first_of(a, b) != a.end(); }

}  // namespace air::dag
