#include "air/memory/lifetimes.h"

#include <algorithm>

#include "air/memory/order.h"

namespace air::dag {

std::vector<LIFETIME> Lifetimes(const FUNC_SCOPE& dag, OPCODE storage_opcode) {
  const auto storages = Storages(dag);
  const ORDER order(dag);
  const REPEATS repeats(dag);
  std::vector<LIFETIME> lives;
  ID_MAP<NODE_ID, std::optional<size_t>> position;
  for (const NODE_PTR node : dag.Nodes()) {
    if (!node.Is(OPCODE::LAUNCH) && !node.Is(OPCODE::KEEP) && !Is_control(node)) continue;
    for (const NODE_PTR operand : node.Operands()) {
      const NODE_PTR storage = storages[operand.Id()];
      if (!storage.Is(storage_opcode)) continue;
      std::optional<size_t>& index = position[storage.Id()];
      if (!index) {
        index = lives.size();
        lives.push_back({storage, node.Id(), node.Id()});
      }
      LIFETIME& life = lives[*index];
      life.is_kept = life.is_kept || node.Is(OPCODE::KEEP);
      const NODE_PTR last = node.Is(OPCODE::LAUNCH)   ? order.Last_beside(node)
                            : node.Is(OPCODE::REPEAT) ? repeats.End(node)
                                                      : node;
      life.last = life.is_kept ? dag.Last().Id() : std::max(life.last, last.Id());
    }
  }
  // What is needed both inside a repeat and outside it lasts through all of its rounds, as does what is declared
  // outside.
  for (LIFETIME& life : lives) {
    const NODE_PTR last = dag.Node(life.last);
    for (NODE_PTR repeat = repeats.Around(dag.Node(life.first)); repeat && life.storage.Id() < repeat.Id();
         repeat = repeats.Around(repeat))
      life.first = repeat.Id();
    const NODE_PTR first = dag.Node(life.first);
    for (NODE_PTR repeat = repeats.Around(last); repeat && !repeats.Holds(repeat, first);
         repeat = repeats.Around(repeat))
      life.last = repeats.End(repeat).Id();
    for (NODE_PTR repeat = repeats.Around(first); repeat && !repeats.Holds(repeat, last);
         repeat = repeats.Around(repeat))
      life.first = repeat.Id();
  }
  std::ranges::stable_sort(lives, {}, &LIFETIME::first);
  return lives;
}

// Schedules promise two things: an element's own loads come before its store, and a plain fold that a row shares is
// done before any of that row is stored. Products and attention read their operands in an order of their own.
bool Can_overwrite(const LAUNCH& launch, size_t operand, TYPE_PTR destination) {
  const BODY body(*launch.kernel);
  const NODE_PTR capture = body.Captures()[operand];
  if (capture.Dtype() != destination.Dtype()) return false;
  if (std::cmp_equal(launch.schedule.staged_input, operand + 1)) return destination.Is_plain();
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
