#include <algorithm>

#include "air/base/lists.h"
#include "air/grad/rules.h"
#include "air/ir/section.h"
#include "air/opt/passes.h"
#include "air/tensor/body.h"
#include "air/tensor/builder.h"
#include "air/tensor/scalar.h"

namespace air::opt {
namespace {

// The tensors that a backward pass through this node reads: some of its operands, and perhaps the node itself.
// None unless its type has requires_grad.
NODES Backward_reads(NODE_PTR node) {
  if (!node.Type().Tensor_attrs().requires_grad) return {};
  if (node.Is(OPCODE::SOFTMAX)) return {node};
  if (node.Is(OPCODE::LAYER_NORM)) return {node.Operand(0)};
  if (!node.Meta().Has(PROP_BODY)) return {};

  const BODY body(node.Func());
  const auto operand = [&](NODE_PTR capture) { return node.Operand(body.Position(capture)); };
  NODES tensors;
  const auto add = [&](NODE_PTR tensor) {
    if (std::find(tensors.begin(), tensors.end(), tensor) == tensors.end()) tensors.push_back(tensor);
  };
  ID_MAP<NODE_ID, bool> has_grad;
  for (const NODE_PTR scalar : Subtree(body.Value())) {
    if (scalar.Is(OPCODE::CAPTURE)) {
      has_grad[scalar.Id()] = operand(scalar).Type().Tensor_attrs().requires_grad;
      continue;
    }
    NODES reads;
    for (size_t i = 0; i < scalar.Operand_count() && Is_float(scalar.Dtype()); ++i) {
      if (!has_grad[scalar.Operand(i).Id()]) continue;
      has_grad[scalar.Id()] = true;
      reads = Joined(reads, grad::Derivative_reads(scalar, i));
    }
    // A value inside the body is not stored, so it is computed again from the operands that it needs.
    for (const NODE_PTR read : reads) {
      if (read == body.Value()) add(node);
      for (const NODE_PTR part : read == body.Value() ? NODES{} : Subtree(read)) {
        if (part.Is(OPCODE::CAPTURE)) add(operand(part));
      }
    }
  }
  return tensors;
}

}  // namespace

FUNC_SCOPE Keep_for_backward(const FUNC_SCOPE& func) {
  FUNC_SCOPE kept = Rewrite(func, [](const MATCH&, BUILDER&) { return std::optional<NODE_PTR>(); });
  if (Has_sections(kept)) return kept;  // Its backward pass is there, and says itself what it reads.
  const auto is_constant = Constant_nodes(kept);
  ID_MAP<NODE_ID, bool> is_kept;
  for (const NODE_PTR keep : kept.Nodes(OPCODE::KEEP)) is_kept[keep.Operand(0).Id()] = true;
  BUILDER build(kept);
  for (const NODE_PTR node : kept.Nodes()) {
    for (const NODE_PTR value : Backward_reads(node)) {
      // Weights are never written.
      if (is_constant[value.Id()] || std::exchange(is_kept[value.Id()], true)) continue;
      build.Bind(value.Origin());
      build.Make(OPCODE::KEEP, func.Glob().None_type(), {value}, build.Fields().Str(value.Tensor_name()));
    }
  }
  return kept;
}

}  // namespace air::opt
