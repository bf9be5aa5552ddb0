#pragma once

#include <map>

#include "air/tensor/region.h"

namespace air::dag {

std::string_view Role_of(NODE_PTR node);

// What one shard does with a node. Its spans are constant, or else the whole of an axis of symbolic size.
struct NEED {
  REGION region;             // The part of its value that the shard has.
  ITERATION iteration = {};  // The part of its body that the shard computes.
  bool is_received = false;  // It comes from another shard instead.
  bool is_sent = false;      // It goes to the next stage.
};
using NEEDS = ID_MAP<NODE_ID, std::optional<NEED>>;

// Works backwards from the outputs that a shard must produce to the regions that it must have. Only the nodes with a
// role are cut by choice; the heads, columns and cache that a shard holds follow from what those read.
class NEED_FINDER {
 public:
  // Fails if the mesh does not suit the model.
  NEED_FINDER(const FUNC_SCOPE& func, const MESH& mesh);

  NEEDS For(int64_t shard);
  // At multiples of what a node's role cuts a size.
  int64_t Unit(NODE_PTR node, int64_t size) const;

 private:
  SPAN Part(NODE_PTR node, int64_t size, STRATEGY strategy, int64_t shard) const;
  void Choose_iteration(NODE_PTR node, NEED& need, int64_t shard) const;
  const std::vector<REGION>& Reads(NODE_PTR node, const ITERATION& iteration);

  const FUNC_SCOPE& _func;
  MESH _mesh;
  int64_t _layers = 0;
  ID_MAP<NODE_ID, int64_t> _layer;
  // Layers repeat, so few bodies are ever analysed.
  std::map<std::pair<FUNC_ID, std::vector<EXPR_ID>>, std::vector<REGION>> _reads;
};

}  // namespace air::dag
