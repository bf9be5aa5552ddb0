#include "air/onnx/bounds.h"

#include <algorithm>

#include "air/ir/expr_facts.h"
#include "air/ir/field_views.h"
#include "air/tensor/builder.h"

namespace air::onnx {
namespace {

bool Has_unbounded_size(NODE_PTR node) {
  return node.Type().Is(TYPE_KIND::TENSOR) && std::ranges::any_of(node.Shape(), Is_unbounded);
}

bool Is_unbounded_map(NODE_PTR node) { return node.Is(OPCODE::MAP) && Has_unbounded_size(node); }

}  // namespace

void Infer_bounds(GLOB_SCOPE& glob) {
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (const REQUIREMENT& fact : glob.Requirements()) {
      const std::vector<DIM_ID> dims(fact.nonnegative.Dims().begin(), fact.nonnegative.Dims().end());
      for (const DIM_ID dim : dims) {
        const EXPR limit = Is_unbounded(glob.Dim(dim)) ? Limit_from(fact.nonnegative, dim) : EXPR();
        if (!limit || Is_unbounded(limit)) continue;
        Tighten_bound(glob.Dim(dim), limit);
        has_changed |= !Is_unbounded(glob.Dim(dim));
      }
    }
  }
}

FUNC_SCOPE Inline_unbounded(const FUNC_SCOPE& func) {
  return Rewrite(func, [](const MATCH& match, TENSOR_BUILDER& build) -> std::optional<NODE_PTR> {
    const NODE_PTR node = match.Node();
    if (!node.Is(OPCODE::MAP) || Has_unbounded_size(node) || std::ranges::none_of(node.Operands(), Is_unbounded_map))
      return std::nullopt;
    constexpr int MAX_INLINED = 256;
    int inlined = 0;
    return build.Compute(node.Shape(), [&](BODY_BUILDER& body, const EXPRS& index) {
      const SPLICE::LOADER load = [&](NODE_PTR operand, const EXPRS& at, const EXPRS& guard) {
        return Is_unbounded_map(operand) && ++inlined <= MAX_INLINED ? SPLICE(body, operand, load).Element(at, guard)
                                                                     : body.Load(match.Image(operand), at, guard);
      };
      return SPLICE(body, node, load).Element(index);
    });
  });
}

NODE_PTR Unbounded_control(const FUNC_SCOPE& func) {
  GLOB_SCOPE& glob = func.Glob();
  const NODES nodes = glob.Given_dims().size() == glob.Dims().size() ? NODES() : func.Nodes();
  const auto tensor = std::ranges::find_if(nodes, Has_unbounded_size);
  if (tensor == nodes.end()) return {};
  const auto first_open = [&](EXPR size) {
    return *std::ranges::find_if(size.Dims(), [&](DIM_ID dim) { return Is_unbounded(glob.Dim(dim)); });
  };
  const EXPRS shape = tensor->Shape();
  DIM_ID blamed = first_open(*std::ranges::find_if(shape, Is_unbounded));
  // A bound on an earlier dimension may give one to this one too.
  for (auto fact = glob.Requirements().rbegin(); fact != glob.Requirements().rend(); ++fact) {
    const EXPR limit = Limit_from(fact->nonnegative, blamed);
    if (limit && Is_unbounded(limit)) blamed = std::min(blamed, first_open(limit));
  }
  const auto control = std::ranges::find_if(
      nodes, [&](NODE_PTR node) { return Is_control(node) && node.As<CONTROL>().dim == glob.Dim(blamed); });
  if (control == nodes.end()) Fail("{} has no bound", tensor->Type().Text());
  return *control;
}

}  // namespace air::onnx
