#pragma once

#include <map>

#include "air/ir/views.h"

namespace air::dag {

// Positions [from, to) along an axis. An axis of symbolic size is always whole, and has `to` at -1.
struct SPAN {
  auto operator<=>(const SPAN&) const = default;

  int64_t from = 0;
  int64_t to = -1;
};
using BOX = std::vector<SPAN>;

std::string_view Role_of(NODE_PTR node);
BOX Whole(const EXPRS& shape);

// What one shard does with a node.
struct NEED {
  BOX box;                         // The part of its value that the shard has.
  BOX axes = {};                   // The points of its body that the shard computes.
  std::optional<SPAN> depth = {};  // The part of its product's depth, if not all.
  bool is_received = false;        // It comes from another shard instead.
  bool is_sent = false;            // It goes to the next stage.
};
using NEEDS = ID_MAP<NODE_ID, std::optional<NEED>>;

// Works back from what a shard must give to what it must have, as intervals. Only the nodes with a role are cut by
// choice; the heads, columns and cache that a shard holds follow from what those read.
class NEED_FINDER {
 public:
  // Fails if the mesh does not suit the model.
  NEED_FINDER(const FUNC_SCOPE& func, const MESH& mesh);

  NEEDS For(int64_t shard);
  // At multiples of what a node's role cuts a size.
  int64_t Unit(NODE_PTR node, int64_t size) const;

 private:
  SPAN Part(NODE_PTR node, int64_t size, STRATEGY strategy, int64_t shard) const;
  void Choose_points(NODE_PTR node, NEED& need, int64_t shard) const;
  const std::vector<BOX>& Reads(NODE_PTR node, const NEED& need);

  const FUNC_SCOPE& _func;
  MESH _mesh;
  int64_t _layers = 0;
  ID_MAP<NODE_ID, int64_t> _layer;
  // Layers repeat, so few bodies are ever analysed.
  std::map<std::tuple<FUNC_ID, BOX, std::optional<SPAN>>, std::vector<BOX>> _reads;
};

}  // namespace air::dag
