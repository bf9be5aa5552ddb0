#pragma once

#include <optional>
#include <string>
#include <vector>

#include "air/ir/mesh.h"
#include "air/ir/scope.h"

// A run of a dag, laid out with every dependency as an edge. doc/dag.md states the vocabulary and the rules.
namespace air::dag {

constexpr int GRAPH_FORMAT_VERSION = 1;

using DEVICES = std::vector<int64_t>;

struct GRAPH_NODE {
  // "KVRead 12 in /model/layers.0/self_attn"
  std::string Describe() const;

  std::string id;
  std::string kind;
  std::vector<std::string> roles = {};  // Other kinds that are fused into it.
  std::string phase = {};
  std::optional<int64_t> step = {};  // Of decoding, from 0.
  DEVICES devices = {};
  std::vector<std::string> tags = {};
  std::string cache = {};  // What a KVWrite or a KVRead touches.
  DEVICES source = {};     // These two are a communication's.
  DEVICES destination = {};
  std::vector<std::string> reads = {};
  std::vector<std::string> writes = {};
  std::string type = {};  // Of what it writes.
  int64_t flops = 0;
  int64_t bytes = 0;  // For a communication, of the whole tensor.
  // Of a communication: the axis of the mesh that it runs along, or "output". "sp" also marks a node that computes only
  // its share of the tokens.
  std::string strategy = {};
  std::string partial = {};     // The kind of collective that must complete what it writes.
  bool is_distributed = false;  // It writes a part of a tensor.
};

struct DEVICE_MEMORY {
  int64_t weights = 0;
  int64_t cache = 0;
  int64_t workspace = 0;
};

struct GRAPH {
  std::vector<GRAPH_NODE> nodes;
  std::vector<std::pair<size_t, size_t>> edges;  // Between positions in `nodes`.
  // The tensors that are there from the start. If unset, so is any that no node writes.
  std::optional<std::vector<std::string>> inputs;
  MESH mesh = {};
  std::vector<DEVICE_MEMORY> memory = {};  // Of each device, if known.
};

// A node for each launch on each device, with the decode phase repeated. The ranks that meet in a collective share one
// node. A KVRead stands before each launch that reads a state. With `dims`, and kernels that are still bodies, nodes
// have their FLOPs and bytes.
GRAPH Unroll(const FUNC_SCOPE& dag, int decode_steps, const std::optional<std::vector<int64_t>>& dims = {});

// Fails unless the graph keeps every rule. The error has a line for each fault, which names the rule and the nodes.
void Validate(const GRAPH& graph);

// Of a valid graph: the chain that takes longest, if a node's time is its FLOPs plus five times its bytes.
std::vector<size_t> Critical_path(const GRAPH& graph);

// The bytes that a device sends in a communication, by the algorithm that sends fewest.
int64_t Bytes_sent(const GRAPH_NODE& node, int64_t device);

std::string Graph_json(const GRAPH& graph);
// With `folds`, each run of layers that repeat an earlier one is a single node.
std::string Graph_dot(const GRAPH& graph, bool folds = false);
GRAPH Parse_graph_json(std::string_view text);

}  // namespace air::dag
