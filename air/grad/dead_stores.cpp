#include "air/grad/dead_stores.h"

#include "air/ir/rewrite.h"
#include "air/ir/verify.h"

namespace air::grad {

FUNC_SCOPE Remove_dead_stores(const FUNC_SCOPE& func) {
  const REPEATS repeats(func);
  ID_MAP<NODE_ID, NODE_PTR> roots;
  ID_MAP<NODE_ID, NODES> repeated;  // Of a mutable: the scatters whose work a later round may read.
  NODES pending;
  for (const NODE_PTR node : func.Nodes()) {
    const bool is_store = node.Is(OPCODE::SCATTER);
    const NODE_PTR root = is_store ? roots[Scatter_base(node.Func(), node.Operands()).Id()] : node;
    roots[node.Id()] = root;
    const NODE_PTR repeat = repeats.Around(node);
    if (is_store && repeat && (root.Id() < repeat.Id() || root.Operand_count() == 0))
      repeated[root.Id()].push_back(node);
    if (is_store ? root.Is(OPCODE::STATE) : node.Meta().Has(PROP_ROOT)) pending.push_back(node);
  }
  ID_MAP<NODE_ID, bool> is_live;
  ID_MAP<NODE_ID, bool> is_overwritten;
  while (!pending.empty()) {
    const NODE_PTR node = pending.back();
    pending.pop_back();
    if (std::exchange(is_live[node.Id()], true)) continue;
    if (node.Is(OPCODE::SCATTER)) is_overwritten[roots[node.Id()].Id()] = true;
    for (const NODES& needed : {node.Operands(), repeated[node.Id()]})
      pending.insert(pending.end(), needed.begin(), needed.end());
  }

  return Rewrite_with(func, [&](const MATCH& match, BUILDER&) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (node.Is(OPCODE::SCATTER) && !is_live[node.Id()]) return match.Image(Scatter_base(node.Func(), node.Operands()));
    const NODE_PTR copied = node.Is(OPCODE::MUTABLE) && node.Operand_count() == 1 ? node.Operand(0) : NODE_PTR();
    const bool is_needless = copied && copied.Is(OPCODE::MUTABLE) && !is_overwritten[copied.Id()] &&
                             !is_overwritten[node.Id()] && repeats.Around(copied) == repeats.Around(node);
    return is_needless ? std::optional(match.Image(copied)) : std::nullopt;
  });
}

}  // namespace air::grad
