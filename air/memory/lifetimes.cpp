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
  // What is needed both inside a repeat and outside it lasts through all of its rounds.
  for (LIFETIME& life : lives) {
    const NODE_PTR first = dag.Node(life.first);
    const NODE_PTR last = dag.Node(life.last);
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

}  // namespace air::dag
