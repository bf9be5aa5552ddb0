#pragma once

#include <optional>
#include <string>
#include <vector>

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
  int64_t bytes = 0;
};

struct GRAPH {
  std::vector<GRAPH_NODE> nodes;
  std::vector<std::pair<size_t, size_t>> edges;  // Between positions in `nodes`.
  // The tensors that are there from the start. If unset, so is any that no node writes.
  std::optional<std::vector<std::string>> inputs;
};

// A node for each launch, with the decode phase repeated. A KVRead stands before each launch that reads a state. With
// `dims`, and kernels that are still bodies, nodes have their FLOPs and bytes.
GRAPH Unroll(const FUNC_SCOPE& dag, int decode_steps, const std::optional<std::vector<int64_t>>& dims = {});

// Fails unless the graph keeps every rule. The error has a line for each fault, which names the rule and the nodes.
void Validate(const GRAPH& graph);

// Of a valid graph: the chain that takes longest, if a node's time is its FLOPs plus five times its bytes.
std::vector<size_t> Critical_path(const GRAPH& graph);

std::string Graph_json(const GRAPH& graph);
std::string Graph_dot(const GRAPH& graph);
GRAPH Parse_graph_json(std::string_view text);

}  // namespace air::dag
