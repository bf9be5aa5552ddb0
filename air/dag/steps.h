#pragma once

#include "air/dag/graph.h"
#include "air/ir/views.h"

namespace air::dag {

// What a launch is in the graph, on whichever device and in whichever step it runs.
struct STEP {
  struct INPUT {
    NODE_PTR value;  // Without its views.
    NODE_PTR storage;
    std::string cache_type = {};  // If it is read through a KVRead.
  };

  NODE_PTR launch;
  NODE_PTR storage;
  GRAPH_NODE node;
  std::string name;
  std::vector<INPUT> inputs;
  std::optional<EXCHANGE> exchange;
  std::optional<int64_t> output_bytes = {};  // If it writes an output.
};

// A phase without a `begin` is the whole function.
std::vector<STEP> Steps(const FUNC_SCOPE& dag, const PHASE& phase, const ID_MAP<NODE_ID, NODE_PTR>& storages,
                        const std::optional<std::vector<int64_t>>& dims);

}  // namespace air::dag
