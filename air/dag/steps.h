#pragma once

#include "air/dag/graph.h"
#include "air/ir/views.h"

namespace air::dag {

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

// A phase without a `begin` is the whole function.
std::vector<STEP> Steps(const FUNC_SCOPE& dag, const PHASE& phase, const ID_MAP<NODE_ID, NODE_PTR>& storages,
                        const std::optional<std::vector<int64_t>>& dims);

}  // namespace air::dag
