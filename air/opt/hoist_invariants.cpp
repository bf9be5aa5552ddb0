#include <algorithm>

#include "air/base/lists.h"
#include "air/ir/field_views.h"
#include "air/ir/rewrite.h"
#include "air/ir/verify.h"
#include "air/opt/rewrites.h"

namespace air::opt {

FUNC_SCOPE Hoist_invariants(const FUNC_SCOPE& func) {
  const REPEATS repeats(func);
  const auto is_constant = Constant_nodes(func);
  ID_MAP<NODE_ID, NODE_PTR> writers;
  for (const NODE_PTR scatter : func.Nodes(OPCODE::SCATTER))
    writers[Scatter_base(scatter.Func(), scatter.Operands()).Id()] = scatter;

  ID_MAP<NODE_ID, NODE_PTR> before;  // The repeat that a node moves out of.
  ID_MAP<NODE_ID, NODES> hoisted;
  for (const NODE_PTR node : func.Nodes()) {
    // With fixed sizes and no index from data, it is safe to compute even if no round runs.
    const bool may_move =
        is_constant[node.Id()] || (node.Meta().Has(PROP_EXPR) && node.Meta().Has(PROP_BODY) && Is_static(node.Func()) &&
                                   node.Func().Nodes(OPCODE::CHECK).empty());
    for (NODE_PTR repeat = repeats.Around(node); may_move && repeat; repeat = repeats.Around(repeat)) {
      const auto is_invariant = [&](NODE_PTR operand) {
        const NODE_PTR writer = writers[operand.Id()];
        const bool is_outside =
            operand.Id() < repeat.Id() || (before[operand.Id()] && before[operand.Id()].Id() <= repeat.Id());
        return is_outside && !(writer && repeats.Holds(repeat, writer));
      };
      const bool is_branch = repeat.As<CONTROL>().rounds.Range().max <= 1;
      if ((is_branch && !is_constant[node.Id()]) || !std::ranges::all_of(node.Operands(), is_invariant)) break;
      before[node.Id()] = repeat;
    }
    if (before[node.Id()]) hoisted[before[node.Id()].Id()].push_back(node);
  }

  FUNC_SCOPE moved = Empty_like(func);
  BUILDER build(moved);
  ID_MAP<NODE_ID, NODE_PTR> images;
  for (const NODE_PTR node : func.Nodes()) {
    for (const NODE_PTR old : before[node.Id()] ? NODES() : Joined(hoisted[node.Id()], {node})) {
      build.Bind(old);
      const NODE_PTR image =
          build.Copy(old, Mapped(old.Operands(), [&](NODE_PTR operand) { return images[operand.Id()]; }), {});
      images[old.Id()] = image;
    }
  }
  return moved;
}

}  // namespace air::opt
