#include "air/memory/overwrite.h"

#include <algorithm>

namespace air::dag {

// Schedules promise two things: an element's own loads come before its store, and a plain fold that a row shares is
// done before any of that row is stored. Products and attention read their operands in an order of their own.
bool Can_overwrite(const BODY& body, size_t operand, TYPE_PTR destination) {
  const NODE_PTR capture = body.Captures()[operand];
  if (capture.Dtype() != destination.Dtype()) return false;
  // A serial scatter means to read what it has written.
  if (body.Value().Is(OPCODE::PLACE) && body.Serial_axes() > 0)
    return capture == body.Value().As<PLACE>().target.Operand(0);
  const NODES& axes = body.Axes();
  const NODES folds = body.Folds();

  ID_MAP<NODE_ID, bool> is_folded;
  for (const NODE_PTR fold : folds) {
    for (const NODE_PTR node : Subtree(fold)) {
      if (node == capture && (fold.Is(OPCODE::DOT) || fold.Is(OPCODE::ATTEND) || fold.Is(OPCODE::RANKED))) return false;
      is_folded[node.Id()] = true;
    }
  }
  EXPRS own;
  for (const NODE_PTR axis : axes) own.push_back(axis.Var());

  return std::ranges::all_of(body.Loads(), [&](NODE_PTR node) {
    const LOAD load = node.As<LOAD>();
    if (load.tensor != capture) return true;
    if (body.Value().Is(OPCODE::PLACE)) return node == body.Value().As<PLACE>().target && !is_folded[node.Id()];
    if (!is_folded[node.Id()]) return load.Offset() == destination.Offset(own);
    if (capture.Type() != destination.Storage_type()) return false;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (load.index[i] != own[i] && (body.Free(axes[i]) & body.Free(folds)) != 0) return false;
    }
    return true;
  });
}

}  // namespace air::dag
