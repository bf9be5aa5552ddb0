// The rules of a DAG, by the names that errors give them.
//
//   vocabulary     Kinds and phases are known, and each node names the devices that its kind needs.
//   acyclic        No node depends on itself.
//   phase          Each prefill and decode step has one Begin and one End, with all its nodes on a path between them.
//                  The only edges that leave it go from its End to a later Begin.
//   step-order     Each decode step begins after the one before, or the prefill, has ended.
//   data-edge      Each tensor has one writer, with an edge to each of its readers.
//   communication  Something waits for each communication, with an edge if it reads the result. Nothing reads around
//                  one, whether a partial sum or a tensor on other devices.
//   kv-read        A KVRead comes after a KVWrite of its cache, and after its own step's if there is one. A
//                  recurrent cache is read first instead, and each step that reads it also writes it.
//   kv-order       A path orders any two accesses to a cache, unless both read.
//
// And between ranks:
//
//   pairing   Each Send has an edge to one Recv, with the same two ends, type and size, and each Recv has one Send.
//   order     A path orders any two communications of a device. With each Send and its Recv taken as one, these orders
//             fit into a single one, so no rank waits for ever, even if sends are synchronous.
//   sp        No node of SP is in a decode step, and a share of the tokens is read only as such, or by a communication.
//   replica   No node but the gathering of outputs and the markers spans replicas, and no edge joins two.
#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "air/base/text.h"
#include "air/dag/vocabulary.h"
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

bool Share_a_device(const DEVICES& a, const DEVICES& b) { return std::ranges::find_first_of(a, b) != a.end(); }

// A Send is only its sender's, and a Recv its receiver's.
DEVICES Members(const GRAPH_NODE& node) {
  if (Is(node, LAUNCH_KIND::SEND)) return node.source;
  if (Is(node, LAUNCH_KIND::RECV)) return node.destination;
  DEVICES members = node.devices;
  members.insert(members.end(), node.source.begin(), node.source.end());
  members.insert(members.end(), node.destination.begin(), node.destination.end());
  Sort_unique(members);
  return members;
}

class VALIDATOR {
 public:
  explicit VALIDATOR(const GRAPH& graph)
      : _graph(graph), _nodes(graph.nodes), _topology(graph), _position(_nodes.size()) {
    for (size_t i = 0; i < _topology.order.size(); ++i) _position[_topology.order[i]] = i;
    _classes = Mapped(_nodes, [](const GRAPH_NODE& node) { return Class_of(node.kind); });
  }

  void Run() {
    Check_vocabulary();
    if (_topology.order.size() != _nodes.size()) Report_cycle();
    // The other rules speak of kinds and of order.
    if (!Has_faults()) {
      Number_nodes();
      Check_phases();
      Check_tensors();
      Check_bare_edges();
      Check_caches();
      Check_order(Check_pairs());
      Check_sp();
      Check_replicas();
    }
    if (_count > _faults.size()) _faults.push_back(fmt::format("and {} more", _count - _faults.size()));
    if (Has_faults()) Fail("the DAG is invalid:\n{}", Join(_faults, "\n"));
  }

 private:
  template <typename... ARGS>
  void Report(std::string_view rule, fmt::format_string<ARGS...> format, ARGS&&... args) {
    constexpr size_t MAX_FAULTS = 20;
    if (_count++ < MAX_FAULTS)
      _faults.push_back(fmt::format("rule {}: {}", rule, fmt::format(format, std::forward<ARGS>(args)...)));
  }
  bool Has_faults() const { return _count != 0; }

  std::string Name(size_t node) const { return _nodes[node].Describe(); }
  NODE_CLASS Class(size_t node) const { return _classes[node]; }
  bool Has_edge(size_t from, size_t to) const { return std::ranges::binary_search(_topology.predecessors[to], from); }

  // Searches only the nodes that stand between the two in the order.
  bool Has_path(size_t from, size_t to) const {
    if (Has_edge(from, to)) return true;
    std::unordered_set<size_t> seen;
    for (std::vector pending = {from}; !pending.empty();) {
      const size_t node = pending.back();
      pending.pop_back();
      for (const size_t next : _topology.successors[node]) {
        if (next == to) return true;
        if (_position[next] < _position[to] && seen.insert(next).second) pending.push_back(next);
      }
    }
    return false;
  }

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
    for (const size_t node : _topology.order) is_ordered[node] = true;
    // Each node that is left has a predecessor that is left, so walking back must come round. A breadth-first search
    // from there finds a short way round.
    const auto left_before = [&](size_t node) {
      return *std::ranges::find_if(_topology.predecessors[node], [&](size_t from) { return !is_ordered[from]; });
    };
    size_t start = static_cast<size_t>(std::find(is_ordered.begin(), is_ordered.end(), false) - is_ordered.begin());
    for (std::vector<bool> is_met(_nodes.size()); !is_met[start]; start = left_before(start)) is_met[start] = true;
    std::unordered_map<size_t, size_t> leads_to;
    std::vector queue = {start};
    for (size_t next = 0; !leads_to.contains(start); ++next) {
      for (const size_t from : _topology.predecessors[queue[next]]) {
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
    for (const size_t node : _topology.order) {
      if (_nodes[node].phase == decoding::PREFILL) _run[node] = PREFILL_RUN;
      if (_nodes[node].phase != decoding::DECODE) continue;
      RUN latest = PREFILL_RUN;
      for (const size_t from : _topology.predecessors[node]) latest = std::max(latest, _run[from]);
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
      if (group != NODE_CLASS::BEGIN && std::ranges::none_of(_topology.predecessors[node], is_inside))
        Report("phase", "{} does not wait for the Begin of {}", Name(node), Run_name(_run[node]));
      if (group != NODE_CLASS::END && std::ranges::none_of(_topology.successors[node], is_inside))
        Report("phase", "the End of {} does not wait for {}", Run_name(_run[node]), Name(node));
    }
    for (const auto& [from, to] : _graph.edges) {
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
      if (!_nodes[node].partial.empty() && std::ranges::none_of(_topology.successors[node], completes))
        Report("communication", "no {} completes what {} computes", Printable(_nodes[node].partial), Name(node));
      if (Class(node) != NODE_CLASS::COMMUNICATION) continue;
      if (_topology.successors[node].empty()) Report("communication", "nothing waits for {}", Name(node));
      for (const std::string& tensor : _nodes[node].reads) {
        if (Is(_nodes[node], LAUNCH_KIND::ALL_REDUCE)) reducers.emplace(tensor, node);
      }
    }
    std::unordered_set<std::string_view> inputs;
    if (_graph.inputs) inputs.insert(_graph.inputs->begin(), _graph.inputs->end());
    for (size_t node = 0; node < _nodes.size(); ++node) {
      for (const std::string& tensor : _nodes[node].reads) {
        if (const auto reducer = reducers.find(tensor);
            reducer != reducers.end() && !Is(_nodes[node], LAUNCH_KIND::ALL_REDUCE))
          Report("communication", "{} reads the partial sum {}, and so bypasses {}", Name(node), Quote(tensor),
                 Name(reducer->second));
        if (const auto writer = writers.find(tensor); writer != writers.end()) {
          Check_read(writer->second, node, tensor);
        } else if (_graph.inputs && !inputs.contains(tensor)) {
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
    for (const auto& [from, to] : _graph.edges) {
      if (!is_bare(from) || !is_bare(to)) continue;
      if (!Share_a_device(_nodes[from].devices, _nodes[to].devices))
        Report("communication", "{} feeds {} on other devices, with no communication between", Name(from), Name(to));
      for (const size_t other : _topology.successors[from]) {
        if (Is(_nodes[other], LAUNCH_KIND::ALL_REDUCE) && !Has_path(other, to) && !Has_path(to, other))
          Report("communication", "{} takes the partial sum of {}, and so bypasses {}", Name(to), Name(from),
                 Name(other));
      }
    }
  }

  void Check_caches() {
    // Each device has its own cache of a name. A node that names none shares one with the others of its tag.
    std::map<std::pair<std::string_view, int64_t>, std::vector<size_t>> accesses;
    for (const size_t node : _topology.order) {
      if (Class(node) != NODE_CLASS::CACHE) continue;
      const GRAPH_NODE& own = _nodes[node];
      for (const int64_t device : own.devices)
        accesses[{own.cache.empty() && !own.tags.empty() ? own.tags[0] : own.cache, device}].push_back(node);
    }
    for (auto& [cache, nodes] : accesses) {
      std::stable_sort(nodes.begin(), nodes.end(), [&](size_t a, size_t b) { return _run[a] < _run[b]; });
      Check_cache(Quote(cache.first), decoding::Is_recurrent(cache.first), nodes);
    }
  }

  void Check_cache(const std::string& cache, bool is_recurrent, const std::vector<size_t>& nodes) {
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
          !is_recurrent && own != first_writes.end() && (!write || _run[*write] != _run[node]) ? own->second : write;
      if (is_recurrent && own == first_writes.end()) {
        Report("kv-read", "{} reads the recurrent cache {}, but {} has no KVWrite of it", Name(node), cache,
               Run_name(_run[node]));
      } else if (!needed && !is_recurrent) {
        Report("kv-read", "{} reads the cache {}, but depends on no KVWrite of it", Name(node), cache);
      } else if (needed && !precedes(*needed, node)) {
        Report("kv-read", "{} reads the cache {}, but does not depend on {}", Name(node), cache, Name(*needed));
      }
      reads.push_back(node);
    }
  }

  // Returns, for each Recv, its Send; and for any other node, itself.
  std::vector<size_t> Check_pairs() {
    std::vector<size_t> meetings(_nodes.size());
    std::iota(meetings.begin(), meetings.end(), 0);
    // Messages between two ranks arrive in the order in which they were sent.
    std::map<std::pair<DEVICES, DEVICES>, std::array<std::vector<size_t>, 2>> channels;
    for (const size_t node : _topology.order) {
      const GRAPH_NODE& own = _nodes[node];
      if (Is_point_to_point(Kind_named(own.kind)))
        channels[{own.source, own.destination}][Is(own, LAUNCH_KIND::RECV) ? 1 : 0].push_back(node);
    }
    for (const auto& channel : channels) {
      const auto& [sends, recvs] = channel.second;
      for (size_t i = 0; i < std::max(sends.size(), recvs.size()); ++i) {
        if (i >= sends.size() || i >= recvs.size()) {
          const bool is_send = i < sends.size();
          Report("pairing", "{} has no {}", Name(is_send ? sends[i] : recvs[i]), is_send ? "Recv" : "Send");
          continue;
        }
        const GRAPH_NODE& send = _nodes[sends[i]];
        const GRAPH_NODE& recv = _nodes[recvs[i]];
        meetings[recvs[i]] = sends[i];
        if (!Has_edge(sends[i], recvs[i])) Report("pairing", "{} has no edge from {}", Name(recvs[i]), Name(sends[i]));
        if (send.type != recv.type || send.bytes != recv.bytes) {
          Report("pairing", "{} sends {} of {} bytes, but {} takes {} of {}", Name(sends[i]), Quote(send.type),
                 send.bytes, Name(recvs[i]), Quote(recv.type), recv.bytes);
        }
      }
    }
    return meetings;
  }

  void Check_order(const std::vector<size_t>& meetings) {
    std::map<int64_t, size_t> latest;
    for (const size_t node : _topology.order) {
      // A Begin waits for all that came before, as the rule of phases has shown.
      if (Class(node) == NODE_CLASS::BEGIN) latest.clear();
      if (Class(node) != NODE_CLASS::COMMUNICATION) continue;
      size_t checked = node;
      for (const int64_t device : Members(_nodes[node])) {
        const size_t before = std::exchange(latest.try_emplace(device, node).first->second, node);
        if (before != node && std::exchange(checked, before) != before && !Has_path(before, node))
          Report("order", "device {} may meet {} and {} in either order", device, Name(before), Name(node));
      }
    }

    std::vector<std::pair<size_t, size_t>> edges;
    for (const auto& [from, to] : _graph.edges) {
      if (meetings[from] != meetings[to]) edges.emplace_back(meetings[from], meetings[to]);
    }
    std::vector<bool> can_run(_nodes.size());
    for (const size_t node : TOPOLOGY(_nodes.size(), edges).order) can_run[node] = true;
    for (const size_t node : _topology.order) {
      if (can_run[meetings[node]]) continue;
      Report("order", "the ranks meet communication in different orders, so {} would wait for ever", Name(node));
      break;
    }
  }

  void Check_sp() {
    const auto is_sp = [&](size_t node) { return _nodes[node].strategy == Name_of(STRATEGY::SP); };
    for (size_t node = 0; node < _nodes.size(); ++node) {
      if (!is_sp(node)) continue;
      if (_nodes[node].phase == decoding::DECODE) Report("sp", "{} is of SP, but stands in a decode step", Name(node));
      if (Class(node) != NODE_CLASS::COMPUTE) continue;
      for (const size_t next : _topology.successors[node]) {
        if (!is_sp(next) && Class(next) != NODE_CLASS::COMMUNICATION &&
            std::ranges::find_first_of(_nodes[next].reads, _nodes[node].writes) != _nodes[next].reads.end()) {
          Report("sp", "{} needs all tokens, but reads the share of {}: it bypasses the AllGather", Name(next),
                 Name(node));
        }
      }
    }
  }

  void Check_replicas() {
    if (_graph.mesh[STRATEGY::DP] == 1) return;
    std::vector<std::optional<int64_t>> replicas(_nodes.size());
    const auto is_marker = [&](size_t node) {
      return Class(node) == NODE_CLASS::BEGIN || Class(node) == NODE_CLASS::END;
    };
    for (size_t node = 0; node < _nodes.size(); ++node) {
      const GRAPH_NODE& own = _nodes[node];
      if (is_marker(node) || (Is(own, LAUNCH_KIND::GATHER) && own.strategy == OUTPUT_STRATEGY)) continue;
      for (const DEVICES* devices : {&own.devices, &own.source, &own.destination}) {
        for (const int64_t device : *devices) {
          const int64_t replica = device / _graph.mesh.Shards();
          if (std::exchange(replicas[node], replica).value_or(replica) != replica)
            Report("replica", "{} spans replicas", Name(node));
        }
      }
    }
    for (const auto& [from, to] : _graph.edges) {
      if (replicas[to] && !is_marker(from) && replicas[from] != replicas[to])
        Report("replica", "the edge from {} to {} couples replicas", Name(from), Name(to));
    }
  }

  const GRAPH& _graph;
  const std::vector<GRAPH_NODE>& _nodes;
  TOPOLOGY _topology;
  std::vector<size_t> _position;  // In the topology's order.
  std::vector<NODE_CLASS> _classes;
  std::vector<RUN> _run;
  std::vector<std::string> _faults;
  size_t _count = 0;
};

}  // namespace

void Validate(const GRAPH& graph) { VALIDATOR(graph).Run(); }

}  // namespace air::dag
