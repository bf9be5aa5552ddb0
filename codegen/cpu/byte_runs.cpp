#include "codegen/cpu/byte_runs.h"

#include <algorithm>

#include "air/base/lists.h"
#include "codegen/loop/access.h"

namespace air::codegen::cpu {
namespace {

bool Suits_lanes(const BODY& body, const NODES& roots, NODE_PTR axis) {
  ID_MAP<NODE_ID, bool> is_seen;
  for (NODES pending = roots; !pending.empty();) {
    const NODE_PTR node = pending.back();
    pending.pop_back();
    if (std::exchange(is_seen[node.Id()], true) || !body.Depends(node, axis) || node.Meta().Has(PROP_FOLD)) continue;
    if (!Has_lanes(node.Dtype()) || Is_float(node.Dtype())) return false;
    if (node.Is(OPCODE::LOAD)) {
      if (!Is_contiguous(body, node, {axis})) return false;
      continue;
    }
    const bool has_form = node.Is(OPCODE::CAST) || node.Is(OPCODE::PLACE) || node.Is(OPCODE::SELECT) ||
                          (node.Dtype() == DTYPE::I32 && Has_vector_arithmetic(node));
    if (!has_form) return false;
    pending = Joined(pending, node.Operands());
  }
  return true;
}

// The guard of all the loads and tests in a value, if they share one that does not depend on the axis.
EXPRS Shared_guard(const BODY& body, NODE_PTR value, NODE_PTR axis) {
  EXPRS shared;
  for (const NODE_PTR node : Subtree(value)) {
    const EXPRS own = node.Is(OPCODE::LOAD) ? node.As<LOAD>().guard : node.Is(OPCODE::WITHIN) ? node.Exprs() : EXPRS();
    const auto varies = [&](EXPR part) { return (body.Free(part) & body.Free(axis)) != 0; };
    if (own.empty()) continue;
    if (std::ranges::any_of(own, varies) || (!shared.empty() && !std::ranges::is_permutation(own, shared))) return {};
    shared = own;
  }
  return shared;
}

}  // namespace

void Run_along(LOOP_BUILDER& loop, const BODY& body, const NODES& roots, NODE_PTR axis, EXPR count,
               const LOOP_BUILDER::BLOCK& block) {
  if (loop.Lanes() > 1 && Suits_lanes(body, roots, axis)) return loop.Vectorised(count, block);
  loop.Serial(count, block);
}

void Stage_run(LOOP_BUILDER& loop, const BODY& body, const LOWERING& at, NODE_PTR source, NODE_PTR axis, SPAN span,
               NODE_PTR to, EXPR offset) {
  const auto copy = [&](LOWERING own) {
    own.Hoist(source);
    Run_along(loop, body, {source}, axis, span.size, [&](EXPR i) {
      loop.Write(to, offset + i, Cast(own.At({axis}, span.from + i).Value(source), to.Dtype()));
    });
  };
  const EXPRS guard = Shared_guard(body, source, axis);
  if (guard.empty()) return copy(at);
  LOWERING inside = at;
  LOWERING outside = at;
  const SCALAR holds = Within_guard(loop, Mapped(guard, [&](EXPR part) { return inside.Index(part); }));
  for (const EXPR part : guard) inside.Assume(part, true);
  outside.Assume(guard[0], false);
  loop.If(holds, [&] { copy(inside); });
  loop.If(Not(holds), [&] { copy(outside); });
}

NODE_PTR Sole_load(const BODY& body, NODE_PTR source) {
  const NODES loads = Filtered(Subtree(source), [](NODE_PTR node) { return node.Is(OPCODE::LOAD); });
  if (loads.size() != 1 || body.Value().Is(OPCODE::PLACE)) return {};
  const NODE_PTR tensor = loads[0].Operand(0);
  const bool is_sole = std::ranges::count(body.Loads(), tensor, [](NODE_PTR load) { return load.Operand(0); }) == 1;
  const bool is_shared = std::ranges::any_of(body.Func().Nodes(), [&](NODE_PTR node) {
    return std::ranges::count(node.Operands(), loads[0]) != 0 && (body.Free(node) & ~body.Free(body.Axes())) == 0;
  });
  const bool fits =
      tensor.Type().Is_plain() && tensor.Dtype() == body.Value().Dtype() && tensor.Type().Elements() == body.Points();
  return is_sole && !is_shared && fits ? loads[0] : NODE_PTR();
}

}  // namespace air::codegen::cpu
