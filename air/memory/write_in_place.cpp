#include <algorithm>

#include "air/dag/dag.h"
#include "air/ir/launch_kind.h"
#include "air/ir/rewrite.h"
#include "air/memory/lifetimes.h"
#include "air/memory/order.h"

namespace air::dag {

FUNC_SCOPE Write_in_place(const FUNC_SCOPE& func) {
  const auto storages = Storages(func);
  const ORDER order(func);
  const REPEATS repeats(func);
  ID_MAP<NODE_ID, NODE_PTR> last_user;
  ID_MAP<NODE_ID, size_t> settled;  // From this node on, all of a storage's launches but the last have finished.
  for (const NODE_PTR node : func.Nodes()) {
    for (const NODE_PTR operand : node.Operands()) {
      const NODE_ID storage = storages[operand.Id()].Id();
      NODE_PTR& user = last_user[storage];
      if (user && user != node && user.Is(OPCODE::LAUNCH))
        settled[storage] = std::max(settled[storage], size_t{order.Last_beside(user).Id().Value()} + 1);
      if (!user || !user.Is(OPCODE::KEEP)) user = node;
    }
  }

  return Rewrite_with(func, [&](const MATCH& match, BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::LAUNCH)) return std::nullopt;
    LAUNCH launch = node.As<LAUNCH>();
    if (!launch.destination.Is(OPCODE::ALLOC) || match.Users(launch.destination) != 1 ||
        Kind_of(node) == LAUNCH_KIND::TRANSFER || Kind_of(node) == LAUNCH_KIND::ASSIGN)
      return std::nullopt;
    const auto is_free_to_take = [&](NODE_PTR input) {
      const NODE_PTR storage = storages[input.Id()];
      if (!storage.Is(OPCODE::ALLOC) || last_user[storage.Id()] != node || node.Id().Value() < settled[storage.Id()] ||
          storage.Type().Bytes() != node.Type().Bytes())
        return false;
      if (repeats.Around(storage) != repeats.Around(node)) return false;  // The next round needs it again.
      for (size_t i = 0; i < launch.inputs.size(); ++i) {
        if (storages[launch.inputs[i].Id()] == storage && !Can_overwrite(launch, i, node.Type())) return false;
      }
      return true;
    };
    const auto taken = std::ranges::find_if(launch.inputs, is_free_to_take);
    if (taken == launch.inputs.end()) return std::nullopt;
    launch.destination = match.Image(*taken);
    if (taken->Type() != node.Type()) launch.destination = build.Make(OPCODE::VIEW, node.Type(), {launch.destination});
    launch.inputs = match.Images(launch.inputs);
    return build.Launch(launch);
  });
}

}  // namespace air::dag
