#pragma once

#include "air/grad/cotangent.h"
#include "air/grad/rules.h"

namespace air::grad {

// One backward pass: from the cotangents of some of a function's nodes to those of its sources.
class REVERSE_SWEEP {
 public:
  // Told a source's gradient once nothing later in the pass reads the source. It is null if the seeds do not reach it.
  using ON_GRADIENT = std::function<void(NODE_PTR source, NODE_PTR gradient)>;

  // `func` must be in normal form, and `forward` its copy.
  REVERSE_SWEEP(const FUNC_SCOPE& func, FORWARD forward, TENSOR_BUILDER& build, const NODES& sources);

  void Seed(NODE_PTR node, NODE_PTR cotangent);
  void Run(const ON_GRADIENT& on_gradient);
  // After the run, of any node outside the repeats. It may be null.
  NODE_PTR Cotangent(NODE_PTR node) const { return _cotangents[_roots[node.Id()].Id()].Sum(); }

 private:
  // A mutable and the scatters into it share one.
  COTANGENT& Slot(NODE_PTR node) { return _cotangents[_roots[node.Id()].Id()]; }
  // The operand that a load in the node's image reads, or null if that has no cotangent.
  NODE_PTR Active_operand(NODE_PTR node, NODE_PTR load) const;

  // Deals with a node, or with the whole repeat that it ends. Gives the ID of the first node of those.
  size_t Step(size_t id);
  void Reverse_repeat(NODE_PTR repeat);
  void Transpose(NODE_PTR node, NODE_PTR cotangent);
  void Transpose_elements(NODE_PTR node, NODE_PTR root, NODE_PTR cotangent);
  void Transpose_extreme(NODE_PTR node, NODE_PTR fold, NODE_PTR cotangent);
  void Transpose_dot(NODE_PTR node, NODE_PTR dot, NODE_PTR cotangent);
  void Transpose_places(NODE_PTR node);
  void Transpose_loads(NODE_PTR node, const NODES& loads, NODE_PTR root,
                       const std::function<ADJOINT(BODY_BUILDER&, SPLICE&, const EXPRS& guard)>& seed);

  const FUNC_SCOPE& _func;
  FORWARD _forward;
  TENSOR_BUILDER& _build;
  ACTIVITY _activity;
  REPEATS _repeats;
  MATCH _uses;
  ID_MAP<NODE_ID, bool> _is_source, _is_weight;
  ID_MAP<NODE_ID, NODE_PTR> _roots;
  ID_MAP<NODE_ID, COTANGENT> _cotangents;
};

}  // namespace air::grad
